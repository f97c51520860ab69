"""A file's GPU code, gathered by target."""

import fnmatch
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from pumice.binary import metadata
from pumice.binary.contents import Piece, pieces_of
from pumice.binary.names import located
from pumice.errors import Error

if TYPE_CHECKING:
    from pumice.inspection.kernels import Kernel, Listing

MOST_LISTED = 500  # kernels, unless some are asked for


@dataclass
class TargetCode:
    target_id: str
    objects: int = 0
    size: int = 0
    kernel_count: int = 0
    formats: set[str] = field(default_factory=set)
    compilers: set[str] = field(default_factory=set)
    members: set[str] = field(default_factory=set)
    kernels: list["Kernel"] = field(default_factory=list)
    functions: list["Listing"] = field(default_factory=list)


@dataclass(frozen=True)
class Survey:
    path: Path
    targets: list[TargetCode]
    lists_kernels: bool


def _order(target_id: str) -> tuple[int, str]:
    """gfx906 comes before gfx1030."""
    return len(target_id.partition(":")[0]), target_id


def _matcher(pattern: str) -> re.Pattern[str]:
    """A signature has stars and brackets of its own, so a pattern is also tried as plain text."""
    return re.compile(f"{re.escape(pattern)}|\\A{fnmatch.translate(pattern)}")


def _of_target(pieces: Iterator[Piece], target: str | None) -> Iterator[Piece]:
    others = set()
    for piece in pieces:
        if target in (None, piece.target_id, piece.target_id.partition(":")[0]):
            others.add("")
            yield piece
        else:
            others.add(piece.target_id)
    if others and "" not in others:
        raise Error(f"it has code for {', '.join(sorted(others, key=_order))}, not for {target}")


def survey(
    path: Path, pattern: str | None = None, target: str | None = None, disassemble: bool = False
) -> Survey:
    """Counting a library's kernels takes a moment, and reading them all takes minutes."""
    targets: dict[str, TargetCode] = {}
    waiting: list[Piece] = []
    is_asked, total = pattern is not None or disassemble, 0
    reader = None

    def read(piece: Piece) -> None:
        from pumice.inspection.kernels import Reader  # which imports the translator

        nonlocal reader
        reader = reader or Reader(_matcher(pattern or ""), disassemble)
        with located(piece.member):
            kernels, functions = reader.read(piece)
        targets[piece.target_id].kernels += kernels
        targets[piece.target_id].functions += functions

    with located(path):
        for piece in _of_target(pieces_of(path), target):
            code = targets.setdefault(piece.target_id, TargetCode(piece.target_id))
            with located(piece.member):
                total += _count(code, piece)
            if is_asked:
                read(piece)
            elif total <= MOST_LISTED:
                waiting.append(piece)
        if total <= MOST_LISTED:
            for piece in waiting:
                read(piece)
        has_matches = any(each.kernels or each.functions for each in targets.values())
        if pattern is not None and not has_matches:
            raise Error(f"none of its {total} kernels matches {pattern!r}")
    ordered = [targets[name] for name in sorted(targets, key=_order)]
    return Survey(path, ordered, is_asked or total <= MOST_LISTED)


def _count(code: TargetCode, piece: Piece) -> int:
    code.objects += 1
    code.size += piece.size
    code.formats.add(piece.format)
    code.members |= {piece.member} - {""}
    if not piece.elf:
        return 0
    code.compilers |= metadata.compilers(piece.elf)
    count = metadata.count_kernels(piece.elf)
    code.kernel_count += count
    return count
