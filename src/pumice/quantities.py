"""Sizes and durations, as users write them in options and variables.

Both raise ValueError. humanfriendly takes a while to import, and most runs give it nothing to read.
"""

import re

# humanfriendly itself looks only at a unit's first letter.
_SIZE = re.compile(
    r"\s*[\d.]+\s*([kmgtp]i?b?|b|((kilo|mega|giga|tera|peta|kibi|mebi|gibi|tebi|pebi)?bytes?))?\s*",
    re.IGNORECASE,
)


def parse_size(text: str, *, binary: bool) -> int:
    """In bytes. Gi and GiB are always powers of two; `binary` says whether G and GB are."""
    import humanfriendly

    if not _SIZE.fullmatch(text):
        raise ValueError(text)
    try:
        return int(humanfriendly.parse_size(re.sub(r"(?i)i\s*$", "iB", text), binary))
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
