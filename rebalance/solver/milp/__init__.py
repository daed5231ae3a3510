"""The mixed-integer models, one for each kind of finding. docs/planning.md writes them out."""
