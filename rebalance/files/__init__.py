"""Reading and writing files, and the plain values in them. It knows nothing of clusters."""
