"""The goals that judge nodes by how loaded they are."""
