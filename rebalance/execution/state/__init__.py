"""What one run leaves for the next, and the stop switch."""
