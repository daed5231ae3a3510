"""What other projects say about pods and nodes through labels, conditions and paths."""
