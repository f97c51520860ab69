"""Where the cache has the first tier's code, which both the driver and its workers put there."""

from functools import cache
from typing import Any

from pumice.cache import digest
from pumice.translate.requests import Host, Source


def unit_key(source: Source, code_digest: bytes) -> tuple[Any, ...]:
    """For an `abi.UnitHeader` with what follows it, and the keys of its handlers."""
    return "threaded", source._replace(code=code_digest)


def handler_key(handler: int, host: Host) -> tuple[Any, ...]:
    return "handler", _digest_of(host), handler


@cache
def _digest_of(host: Host) -> bytes:
    return digest(repr(host).encode())
