"""Faults that end a command. The CLI prints the message and maps the type to an exit status."""


class RebalanceError(Exception):
    """Something failed; the message says what, for a person. Exit status 1."""


class InputError(RebalanceError):
    """Bad usage or input, exit status 2. The message names the file, the place and the cause."""


class ClusterError(RebalanceError):
    """The cluster could not be reached, or refused a request. Exit status 1."""
