"""How far compressed data may grow, so that a compression bomb is an error."""

from pumice.errors import Error

_FREE = 256 << 20
_RATIO = 200
LARGEST_BUNDLE = 2 << 30  # since it is unpacked in memory
LARGEST_MEMBER = 8 << 30  # of a wheel, which is unpacked to a temporary file


class Allowance:
    """What is left for one file, with all that is nested in it."""

    def __init__(self, file_size: int) -> None:
        self._left = _FREE + _RATIO * file_size

    def spend(self, size: int, largest: int, what: str) -> None:
        self._left -= size
        if size > largest:
            raise Error(f"{what} unpacks to {size} bytes, and the limit is {largest >> 30} GiB")
        if self._left < 0:
            raise Error(
                f"{what} unpacks to {size} bytes, and the limit for a file is {_FREE >> 20} MiB "
                f"plus {_RATIO} times its size"
            )
