"""The goals that judge each pod by itself."""
