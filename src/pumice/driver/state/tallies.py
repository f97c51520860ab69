"""The tallies of all processes, and the code objects that they are about."""

import os
import struct
import threading
from collections import Counter, defaultdict
from collections.abc import Iterator
from ctypes import sizeof
from pathlib import Path
from typing import NamedTuple

from pumice.cache import digest
from pumice.driver import counts
from pumice.errors import on_os_error
from pumice.native import abi
from pumice.native.tallies import BlockTally, Traffic, TrafficTally, UnitTally

_BLOCK = struct.Struct(f"<{len(BlockTally._fields_)}Q")
_TRAFFIC = struct.Struct(f"<{len(Traffic._fields_)}Q{sizeof(TrafficTally) - sizeof(Traffic)}x")


class _Unit(NamedTuple):
    code: bytes  # its code object's digest
    context: counts.Context
    entry: int
    entry_block: int
    blocks: tuple[tuple[int, int], ...]  # where each starts and ends
    ops: tuple[int, ...]  # their addresses, if there is traffic to count

    @property
    def size(self) -> int:
        return len(self.blocks) * _BLOCK.size + len(self.ops) * _TRAFFIC.size


class Tallies:
    def __init__(self, directory: Path, is_profile: bool) -> None:
        self.is_profile = is_profile
        self.searched: set[tuple[object, ...]] = set()  # programs and libraries
        self._directory = directory
        self._lock = threading.Lock()
        self._codes: set[bytes] = set()
        self._numbers: dict[_Unit, int] = {}
        self._files: dict[int, list[int]] = defaultdict(list)  # by process
        # By a unit's number and context. Its counts are one long integer, which adds them at once.
        self._sums: Counter[tuple[int, counts.Context]] = Counter()
        self._launches: Counter[tuple[int, counts.Context]] = Counter()

    def has_code(self, data: bytes) -> bool:
        return digest(data) in self._codes

    def add_code(self, data: bytes) -> bytes:
        name = digest(data)
        with self._lock, on_os_error(f"cannot write {self._path(name)}"):
            if name not in self._codes:
                self._path(name).write_bytes(data)
                self._codes.add(name)
        return name

    def _path(self, code: bytes) -> Path:
        return self._directory / f"code-{code.hex()}"

    def number(self, code: bytes, context: counts.Context, entry: int, encoded: bytes) -> int:
        """What waves are to call a unit, given its header, ops and blocks. It is never zero."""
        header = abi.UnitHeader.from_buffer_copy(encoded)
        ops = (abi.Op * header.op_count).from_buffer_copy(encoded, sizeof(header))
        blocks = abi.Block * header.block_count
        extents = tuple(
            (entry + ops[each.first].offset, entry + ops[each.first + each.count - 1].end)
            for each in blocks.from_buffer_copy(encoded, sizeof(header) + sizeof(ops))
        )
        addresses = tuple(entry + op.offset for op in ops) if self.is_profile else ()
        unit = _Unit(code, context, entry, header.entry_block, extents, addresses)
        with self._lock:
            return self._numbers.setdefault(unit, len(self._numbers) + 1)

    def new_file(self, process: int, size: int) -> int:
        file = os.memfd_create("pumice-tallies")
        with self._lock:
            self._files[process].append(file)
        os.ftruncate(file, size)
        return file

    def collect(self, process: int) -> None:
        """What the process counts from now on is lost."""
        with self._lock:
            files = self._files.pop(process, [])
            units = dict(enumerate(self._numbers, 1)) if files else {}
            callers: dict[int, tuple[_Unit, tuple[int, ...]]] = {}
            for tally, data in (each for file in files for each in _records(file, units)):
                key, unit = tally.key, units[tally.key.unit]
                context = unit.context
                if self.is_profile:
                    caller, calls = callers.get(key.caller, (None, ()))
                    is_near = caller and caller.code == unit.code
                    calls = (caller.entry + key.call, *calls) if caller and is_near else ()
                    callers[tally.self] = unit, calls
                    kernel = key.kernel_object - key.entry + unit.entry
                    shape = key.workgroup_size, key.lds_size
                    context = counts.Context(*context[:2], kernel, *shape, calls)
                self._sums[key.unit, context] += int.from_bytes(data, "little")
                self._launches[key.unit, context] += tally.launches
        for file in files:
            os.close(file)

    def write(self, path: Path) -> None:
        """As `counts.read_counts` reads it. The file appears whole."""
        for process in list(self._files):
            self.collect(process)
        draft = path.with_suffix(".draft")
        with self._lock, draft.open("wb") as file:
            units = dict(enumerate(self._numbers, 1))
            found: dict[bytes, list[counts.Unit]] = {code: [] for code in sorted(self._codes)}
            for (number, context), total in self._sums.items():
                unit, launches = units[number], self._launches[number, context]
                found[unit.code].append(_counted(unit, context, launches, total))
            for code, counted in found.items():
                counts.Code(code, self._path(code).read_bytes(), counted).write(file)
        draft.replace(path)


def _records(file: int, units: dict[int, _Unit]) -> Iterator[tuple[UnitTally, bytes]]:
    at, size = 0, sizeof(UnitTally)
    while True:
        tally = UnitTally.from_buffer_copy(os.pread(file, size, at).ljust(size, b"\0"))
        if not (unit := units.get(tally.key.unit)):
            return
        yield tally, os.pread(file, unit.size, at + size)
        at += size + unit.size


def _counted(unit: _Unit, context: counts.Context, launches: int, total: int) -> counts.Unit:
    data, split = total.to_bytes(unit.size, "little"), len(unit.blocks) * _BLOCK.size
    rows = zip(unit.blocks, _BLOCK.iter_unpack(data[:split]), strict=True)
    blocks = [counts.Block(*extent, *row) for extent, row in rows]
    traffic = zip(unit.ops, _TRAFFIC.iter_unpack(data[split:]), strict=True)
    return counts.Unit(
        context,
        launches,
        blocks[unit.entry_block].waves,
        [block for block in blocks if block.waves or block.lanes],
        {address: row for address, row in traffic if any(row)},
    )
