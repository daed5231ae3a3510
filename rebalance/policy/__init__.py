"""The policy: its schema, and reading, validating and writing it."""
