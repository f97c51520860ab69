"""The one exception that Pumice raises on purpose."""


class Error(Exception):
    """A failure with a message for the user: what happened, where, and what to do next."""
