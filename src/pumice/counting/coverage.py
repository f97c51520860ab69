"""How many threads ran each line, function and branch, and the lcov file that says so."""

import json
import os
import zlib
from binascii import a2b_base64, b2a_base64
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import accumulate, groupby
from pathlib import Path
from typing import Any, Self

from pumice.binary.dwarf import File
from pumice.binary.names import printable
from pumice.cache import Cache, cache_directory
from pumice.counting.sources import SourceFinder
from pumice.driver.counts import Block, Code, read_counts
from pumice.errors import on_os_error

START = b"TN:\nSF:"  # of its files
_MAKERS = "counting/line_map.py counting/steps.py binary/lines.py binary/dwarf.py isa/decoder.py"
_Counts = Counter[tuple[Any, ...]]  # by file and line, and then as the field says


@dataclass
class Coverage:
    lines: _Counts = field(default_factory=Counter)
    functions: _Counts = field(default_factory=Counter)  # by symbol
    branches: _Counts = field(default_factory=Counter)  # by kind, number and side
    texts: dict[str, str] = field(default_factory=dict)  # of the sources that are in no file

    @classmethod
    def of(cls, counts: Iterable[Path], command: Sequence[str]) -> Self:
        coverage, finder = cls(), SourceFinder(command)
        for code in (each for path in counts for each in read_counts(path)):
            coverage._add_code(code, finder)
        return coverage

    def _add_code(self, code: Code, finder: SourceFinder) -> None:
        files, lines, functions, branches = _line_map(code)
        found = {each[0]: finder.find(File(*each)) for each in files}
        self.texts |= {each.path: each.text for each in found.values() if each.text}
        blocks = [block for unit in code.units for block in unit.blocks]
        threads_at, diverted = _threads_by_address(blocks), Counter[int]()
        for block in blocks:
            diverted[block.end] += block.diverted

        def first(addresses: Iterable[int]) -> int:
            return next(filter(None, map(threads_at, addresses)), 0)

        for file, line, _, choices in lines:
            self.lines[found[file].path, line] += max(map(first, choices))
        for file, line, symbol, addresses in functions:
            self.functions[found[file].path, line, symbol] += first(addresses)
        for file, *place, end in (each for each in branches if each[0] in found):
            for side, count in enumerate((threads_at(end - 1) - diverted[end], diverted[end])):
                self.branches[found[file].path, *place, side] += count

    def packed(self) -> str:
        """For another process, or for the file of `pumice test --resume`."""
        rows = [list(each.items()) for each in (self.lines, self.functions, self.branches)]
        return b2a_base64(zlib.compress(json.dumps([*rows, self.texts]).encode())).decode()

    def add(self, packed: str) -> None:
        *rows, texts = json.loads(zlib.decompress(a2b_base64(packed)))
        for counts, each in zip((self.lines, self.functions, self.branches), rows, strict=True):
            counts.update({tuple(key): count for key, count in each})
        self.texts |= texts

    def write(self, path: Path) -> list[str]:
        """Gives what the user should know. Sources that are in no file get one beside `path`."""
        home = path.absolute().with_name(f"{path.name}.sources")
        by_file: dict[str, list[_Counts]] = defaultdict(lambda: [Counter() for _ in range(3)])
        for kind, counts in enumerate((self.lines, self.functions, self.branches)):
            for (file, *key), count in sorted(counts.items()):
                by_file[str(home / file) if file in self.texts else file][kind][*key,] = count
        with on_os_error(f"cannot write {path}"):
            for name, text in self.texts.items():
                home.mkdir(exist_ok=True)
                (home / name).write_bytes(os.fsencode(text))
            records = (_record(file, *counts) for file, counts in by_file.items())
            path.write_bytes(os.fsencode("".join(f"{row}\n" for each in records for row in each)))
        if not by_file:
            cause = "no kernel with lines was loaded; build them with -g"
            return [f"pumice: warning: {path} is empty, as {cause}"]
        if missing := [file for file in by_file if not os.path.exists(file)]:  # noqa: PTH110
            others = f" and {len(missing) - 1} more" * (len(missing) > 1)
            return [
                f"pumice: warning: cannot find {printable(missing[0])}{others}, which {path} names"
            ]
        return []


@cache
def _cache() -> Cache:
    makers = (Path(__file__).parents[1] / name for name in _MAKERS.split())
    return Cache(cache_directory(), makers, lambda warning: None)  # the driver has given it


def _line_map(code: Code) -> Any:
    if (found := _cache().get(code.digest)) is None:
        from pumice.counting.line_map import line_map

        _cache().put(code.digest, found := line_map(code.data))
    return found


def _threads_by_address(blocks: list[Block]) -> Callable[[int], int]:
    """Units may overlap."""
    changes = Counter({0: 0})
    for block in blocks:
        changes[block.start] += block.lanes
        changes[block.end] -= block.lanes
    addresses = sorted(changes)
    sums = list(accumulate(map(changes.__getitem__, addresses)))
    return lambda address: sums[bisect_right(addresses, address) - 1]


def _record(file: str, lines: _Counts, functions: _Counts, branches: _Counts) -> Iterator[str]:
    """lcov refuses a line and its branches if only one of them ran."""
    yield "TN:"
    yield "SF:" + file.replace("\n", "\\n")
    yield from (f"FN:{line},{printable(symbol)}" for line, symbol in functions)
    yield from (f"FNDA:{count},{printable(symbol)}" for (_, symbol), count in functions.items())
    yield from _summary("FN", functions.values())
    sides: list[int] = []
    for line, group in groupby(branches.items(), key=lambda each: each[0][0]):
        counts = [count for _, count in group]
        if (line,) in lines and any(counts) == bool(lines[line,]):
            sides += counts
            for n, count in enumerate(counts):
                yield f"BRDA:{line},{n // 2},{n % 2},{count if count or counts[n ^ 1] else '-'}"
    yield from _summary("BR", sides)
    yield from (f"DA:{line},{count}" for (line,), count in lines.items())
    yield from _summary("L", lines.values())
    yield "end_of_record"


def _summary(prefix: str, counts: Iterable[int]) -> list[str]:
    hits = [count > 0 for count in counts]
    return [f"{prefix}F:{len(hits)}", f"{prefix}H:{sum(hits)}"]
