"""From a binary whose GPU code was split off to that code, sought as ROCm's loader seeks it."""

import glob
import os
from collections.abc import Iterator, Mapping
from pathlib import Path

import msgpack

from pumice.binary.bundle import SPLIT_SECTION, Entry, mapped
from pumice.binary.elf import Elf
from pumice.binary.expansion import Allowance
from pumice.binary.kpack.archive import Archive, Item, well_formed
from pumice.binary.names import located, printable
from pumice.errors import Error

_PLACEHOLDER = "@GFXARCH@"
_LARGEST_REFERENCE, _MOST_PATHS = 64 << 10, 64


class NoArchiveError(Error):
    """The code is in none of the places that the binary names."""


def _reference(host: Elf) -> tuple[str, list[str]]:
    """The binary's name in the archives, and where those lie."""
    unpacker = msgpack.Unpacker(max_buffer_size=_LARGEST_REFERENCE)
    unpacker.feed(host.named(SPLIT_SECTION)[0].data[:_LARGEST_REFERENCE])
    with well_formed(f"its section {SPLIT_SECTION}"):
        reference = unpacker.unpack()
        paths = [each for each in reference["kpack_search_paths"] if "\0" not in each]
        return str(reference["kernel_name"]), list(map(str, paths[:_MOST_PATHS]))


def _archives(binary: Path, paths: list[str], environment: Mapping[str, str]) -> list[Path]:
    only, first = (environment.get(f"ROCM_KPACK_{each}", "") for each in ("PATH", "PATH_PREFIX"))
    found = [Path(each) for each in (only or first).split(":") if each]
    for path in [] if only else paths:
        pattern = glob.escape(str(binary.resolve().parent / path)).replace(_PLACEHOLDER, "*", 1)
        found += sorted(map(Path, glob.glob(pattern)))  # noqa: PTH207
    return list(filter(os.path.isfile, found))


def _items(
    host: Elf, binary: Path | None, environment: Mapping[str, str]
) -> Iterator[tuple[Path, Archive, list[Item]]]:
    """A target's code comes from the first archive that has any."""
    if not host.named(SPLIT_SECTION):
        return
    name, paths = _reference(host)
    seen: set[str] = set()
    for path in _archives(binary, paths, environment) if binary else ():
        with located(path), path.open("rb") as file:
            archive = Archive(mapped(file))
        items = [
            each for each in archive.items if each.binary == name and each.target_id not in seen
        ]
        seen |= {each.target_id for each in items}
        yield path, archive, items
    if not seen:
        places = environment.get("ROCM_KPACK_PATH") or " or ".join(paths)
        raise NoArchiveError(
            printable(
                f"its GPU code was split off into {places:.500}, "
                + ("where there is none for it" if binary else "so it must be read from its file")
            )
        )


def split_entries(host: Elf, binary: Path | None) -> Iterator[Entry]:
    """Nothing unless it has been split. `binary` is where it lies."""
    for path, archive, items in _items(host, binary, os.environ):
        with located(path):
            allowance = Allowance(path.stat().st_size)
            yield from (archive.read(item, allowance) for item in items)


def split_targets(host: Elf, binary: Path, environment: Mapping[str, str] = os.environ) -> set[str]:
    """From the archives' tables alone."""
    return {each.target_id for *_, items in _items(host, binary, environment) for each in items}
