"""The snapshot: decoding Kubernetes objects, and reading, saving and redacting them."""
