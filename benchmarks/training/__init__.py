"""A replay of a trace of training jobs, with and without runs. docs/benchmarks.md has the rules."""
