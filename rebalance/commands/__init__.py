"""The commands that do more than plan, execute or report."""
