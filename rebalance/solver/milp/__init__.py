"""The mixed-integer models, one for each kind of finding. docs/solver.md writes them out."""
