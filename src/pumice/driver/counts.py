"""What a run's waves have counted, as the driver hands it to coverage and the profile."""

import marshal
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple


class Block(NamedTuple):
    """`native/abi/tallies.h` explains the counts."""

    start: int
    end: int
    waves: int
    lanes: int
    diverted: int
    splits: int


class Context(NamedTuple):
    """How waves came to a unit. Only a profile says more than the first two."""

    target: str
    wave_size: int
    kernel: int = 0  # the address of its descriptor
    workgroup_size: int = 0
    lds_size: int = 0
    calls: tuple[int, ...] = ()  # their addresses, the innermost first


class Unit(NamedTuple):
    context: Context
    launches: int  # that started here
    waves: int  # that came in at its entry, in a profile
    blocks: list[Block]  # those that ran
    traffic: dict[int, tuple[int, ...]]  # the fields of a `Traffic`, by instruction


class Code(NamedTuple):
    """Addresses are those in the code object."""

    digest: bytes
    data: bytes
    units: list[Unit]

    def write(self, file: BinaryIO) -> None:
        units = [
            (tuple(context), launches, waves, list(map(tuple, blocks)), traffic)
            for context, launches, waves, blocks, traffic in self.units
        ]
        marshal.dump((self.digest, self.data, units), file)


def read_counts(path: Path) -> Iterator[Code]:
    with path.open("rb") as file:
        while file.peek(1):
            digest, data, plain = marshal.load(file)
            units = [
                Unit(Context(*context), launches, waves, list(map(Block._make, blocks)), traffic)
                for context, launches, waves, blocks, traffic in plain
            ]
            yield Code(digest, data, units)
