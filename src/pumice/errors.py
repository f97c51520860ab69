"""What Pumice raises on purpose."""

from collections.abc import Iterator
from contextlib import contextmanager


class Error(Exception):
    """A failure with a message for the user: what happened, where, and what to do next."""


class KernelError(Error, RuntimeError):
    """Work that was launched has failed. PyTorch's users expect a RuntimeError for that."""


@contextmanager
def on_os_error(failure: str) -> Iterator[None]:
    """An OSError becomes an Error that says `failure`, and then the system's reason."""
    try:
        yield
    except OSError as error:
        raise Error(f"{failure}: {error.strerror}") from None
