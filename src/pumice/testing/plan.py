"""From programs to batches: listing their cases, drawing a sample, and cutting it up."""

import hashlib
import heapq
import io
import math
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol, Self

import zstandard

from pumice.testing.monitor import Check
from pumice.testing.process import Host, Process
from pumice.testing.results import Activity, Event, Inputs

# A program that takes longer to list its cases is started seldom.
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
        """Of its command and the files that it names, if it is no script."""

    @property
    def trees(self) -> Sequence[Path]:
        """The directories under which its own files are likely to be."""

    def cases(self, process: Process) -> Iterable[str]:
        """`process` is ready to be started. A mapping's values come back as a batch's details."""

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
    records_inputs: bool = False
    covers: bool = False
    is_exact: bool = False
    details: Mapping[str, Any] = field(default_factory=dict)

    def process(self, host: Host) -> Process:
        return Process(
            self.target, host, self.check, self.records_inputs, self.covers, self.is_exact
        )

    def run(self, host: Host, emit: Callable[[Event], None]) -> None:
        """A run that resumes must not skip a case whose coverage was lost. So results are then held
        back until their process has ended."""
        held: list[Event] = []

        def hold(event: Event) -> None:
            held.append(event)
            if isinstance(event, Activity) or not (self.covers and self.records_inputs):
                release()

        def release() -> None:
            while held:
                emit(held.pop(0))

        self.program.run(self, host, hold)
        release()

    @property
    def too_long(self) -> str:
        return f"it took more than {self.timeout:g} seconds"


@dataclass(frozen=True)
class Listing:
    """A program's cases. There may be millions, so they are kept compressed."""

    target: str
    count: int
    seconds: float  # which is also what each start of the program costs
    packed: bytes
    inputs: Inputs
    details: Mapping[str, Any]

    @classmethod
    def of(cls, program: Program, target: str, host: Host, records_inputs: bool = False) -> Self:
        """Never from a cache, since a program may draw its cases from anything."""
        start, count = time.monotonic(), 0
        packer, parts = zstandard.ZstdCompressor().compressobj(), bytearray()
        with Process(target, host, records_inputs=records_inputs) as process:
            for name in (cases := program.cases(process)):
                count += 1
                parts += packer.compress(os.fsencode(name) + b"\n")
            seconds, packed = time.monotonic() - start, bytes(parts + packer.flush())
            details = cases if isinstance(cases, Mapping) else {}
            return cls(target, count, seconds, packed, process.inputs(), details)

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
    selections: Sequence[Selection],
    jobs: int,
    timeout: float,
    check: Check | None = None,
    records_inputs: bool = False,
    covers: bool = False,
    is_exact: bool = False,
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
        whole = Batch(
            each.program,
            each.target,
            (),
            timeout,
            each.listing.target,
            check,
            records_inputs,
            covers,
            is_exact,
        )
        for names in (each.names[i : i + size] for i in range(0, count, size)):
            known = each.listing.details
            details = {name: known[name] for name in names if name in known}
            batches.append(replace(whole, names=names, details=details))
    return batches
