"""What controllers and the API server's admission make of an eviction: the replacement, or none."""
