"""The lists and watches that turn a live cluster into snapshots."""
