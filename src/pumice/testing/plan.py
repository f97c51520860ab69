"""From programs to batches: listing their cases, drawing a sample, and cutting it up."""

import hashlib
import heapq
import io
import math
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass
from typing import Protocol, Self

import zstandard

from pumice.cache import Cache, cache_directory
from pumice.testing.process import Check, Host
from pumice.testing.results import Event

_LISTING_FORMAT = "listing 1"
# A program that takes longer to list its cases has them cached, and is started seldom.
_SLOW_SECONDS = 5.0
_LARGEST_BATCH, _LARGEST_SLOW_BATCH = 1_000, 50_000
_BATCHES_PER_JOB = 3  # so that the jobs end together although cases differ


class Program(Protocol):
    """A kind of test program. It is pickled on its way to a cluster."""

    @property
    def name(self) -> str: ...

    @property
    def is_exclusive(self) -> bool:
        """Whether it runs cases side by side itself, and so only one of it may run at a time."""

    @property
    def fingerprint(self) -> str | None:
        """What changes when its cases do, if that can be told."""

    def cases(self, target: str, host: Host) -> Iterator[str]: ...

    def run(self, batch: "Batch", host: Host, emit: Callable[[Event], None]) -> None:
        """Emit one result for each of the batch's cases."""


@dataclass(frozen=True)
class Batch:
    program: Program
    target: str
    names: Sequence[str]
    timeout: float
    listed_on: str  # on another target, the program need not have the same cases
    check: Check | None = None


@dataclass(frozen=True)
class Listing:
    """A program's cases. There may be millions, so they are kept compressed."""

    target: str
    count: int
    seconds: float  # which is also what each start of the program costs
    packed: bytes
    is_cached: bool = False

    @classmethod
    def of(cls, program: Program, target: str, host: Host) -> Self:
        cache = Cache(cache_directory(), [], lambda _: None)  # the run itself will warn
        key = program.fingerprint and (_LISTING_FORMAT, program.fingerprint, target)
        if key and (kept := cache.get(key)):
            return cls(*kept)
        start, count = time.monotonic(), 0
        packer, parts = zstandard.ZstdCompressor().compressobj(), bytearray()
        for name in program.cases(target, host):
            count += 1
            parts += packer.compress(os.fsencode(name) + b"\n")
        listing = cls(target, count, time.monotonic() - start, bytes(parts + packer.flush()))
        if key and count and listing.is_slow:
            cache.put(key, (*astuple(listing)[:-1], True))
        return listing

    @property
    def is_slow(self) -> bool:
        return self.seconds > _SLOW_SECONDS

    def __iter__(self) -> Iterator[str]:
        with zstandard.ZstdDecompressor().stream_reader(self.packed) as stream:
            for line in io.BufferedReader(stream):
                yield os.fsdecode(line[:-1])


@dataclass(frozen=True)
class Selection:
    """The cases of one program that are to run on one target."""

    program: Program
    target: str
    names: Sequence[str]
    listing: Listing


def select(
    listings: Mapping[Program, Listing], target: str, size: int | None = None, seed: str = ""
) -> list[Selection]:
    """All cases, or a uniform sample of all the programs' together.

    The sample is the cases with the lowest hashes, so a larger one holds a smaller one.
    """

    def rank(case: tuple[Program, str]) -> bytes:
        return hashlib.sha256(os.fsencode(f"{seed}\n{case[0].name}\n{case[1]}")).digest()

    cases: Iterable[tuple[Program, str]]
    cases = ((program, name) for program, listing in listings.items() for name in listing)
    if size is not None:
        drawn = heapq.nsmallest(size, enumerate(cases), key=lambda each: rank(each[1]))
        cases = (case for _, case in sorted(drawn))
    names: dict[Program, list[str]] = {}
    for program, name in cases:
        names.setdefault(program, []).append(sys.intern(name))
    return [Selection(program, target, each, listings[program]) for program, each in names.items()]


def cut(
    selections: Sequence[Selection], jobs: int, timeout: float, check: Check | None = None
) -> list[Batch]:
    """As few batches as keep the jobs busy. Neighbours stay together, since they share kernels."""
    total = sum(len(each.names) for each in selections)
    batches = []
    for each in selections:
        count, is_slow = len(each.names), each.listing.is_slow
        wanted = jobs if is_slow or jobs == 1 else jobs * _BATCHES_PER_JOB
        fewest = math.ceil(count / (_LARGEST_SLOW_BATCH if is_slow else _LARGEST_BATCH))
        pieces = 1 if each.program.is_exclusive else max(fewest, wanted * count // total)
        size = math.ceil(count / pieces)
        batches += [
            Batch(
                each.program,
                each.target,
                each.names[i : i + size],
                timeout,
                each.listing.target,
                check,
            )
            for i in range(0, count, size)
        ]
    return batches
