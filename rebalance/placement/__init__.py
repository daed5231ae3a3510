"""Where every pod and device is, as arrays over the nodes. Each change can be undone."""
