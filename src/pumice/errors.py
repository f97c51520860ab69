"""What Pumice raises on purpose."""


class Error(Exception):
    """A failure with a message for the user: what happened, where, and what to do next."""


class KernelError(Error):
    """Work that was launched has failed."""
