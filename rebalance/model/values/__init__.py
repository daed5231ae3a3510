"""Quantities, durations, selectors and versions, and how each is read and written as text."""
