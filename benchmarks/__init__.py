"""Speed and memory, measured on seeded clusters: `make bench`."""
