"""What there is to improve, a file a goal."""
