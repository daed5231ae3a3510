"""Says why a plan leaves something unfixed, and what would fix it."""
