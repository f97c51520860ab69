"""Sizes and durations, as users write them in options and variables.

Both raise ValueError. humanfriendly takes a while to import, and most runs give it nothing to read.
"""


def parse_size(text: str, *, binary: bool) -> int:
    """In bytes. GiB is always a power of two; `binary` says whether G and GB are."""
    import humanfriendly

    try:
        return int(humanfriendly.parse_size(text, binary))
    except (humanfriendly.InvalidSize, OverflowError):
        raise ValueError(text) from None


def parse_duration(text: str) -> float:
    """In seconds, which is also what a bare number counts."""
    try:
        return float(text)
    except ValueError:
        import humanfriendly

    try:
        return float(humanfriendly.parse_timespan(text))
    except (humanfriendly.InvalidTimespan, OverflowError):
        raise ValueError(text) from None
