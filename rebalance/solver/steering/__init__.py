"""Chooses each move's target and the fences that send its replacement there."""
