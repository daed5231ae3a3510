"""Which resources are GPUs, whether they are shared, and how strong they are."""
