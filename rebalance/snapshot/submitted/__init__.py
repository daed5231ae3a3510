"""The kinds that people submit, and the pods that their controllers would make of them."""
