"""What waits and why: the demand that `pending` serves, and the verdicts that reports give."""
