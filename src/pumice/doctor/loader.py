"""Which files the dynamic loader would load, worked out without running any of them.

`ldd` would map the libraries, and they are the suspects.
"""

import re
import struct
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePath

from pumice.binary.bundle import mapped
from pumice.binary.elf import Elf
from pumice.binary.linking import Linking, read_linking
from pumice.doctor.host import Host
from pumice.errors import Error

_DEFAULT = (
    *("/lib/x86_64-linux-gnu", "/usr/lib/x86_64-linux-gnu"),
    *("/lib64", "/usr/lib64", "/lib", "/usr/lib"),
)
_CACHE_MAGIC = b"glibc-ld.so.cache1.1"
_CACHE_HEADER, _CACHE_ENTRY = struct.Struct("<20xI24x"), struct.Struct("<4xII12x")
# HIP and OpenCL may open comgr by name, instead of linking it.
_OPENED_LATER = re.compile(rb"libamd_comgr\.so\.\d+(?=\0)")
_OPENERS = ("libamdhip64", "libhiprtc.", "libamdocl64")


@dataclass(frozen=True)
class Binary:
    path: str  # as it was found
    real_path: str
    elf: Elf
    linking: Linking

    @property
    def name(self) -> str:
        return PurePath(self.real_path).name

    @property
    def stem(self) -> str:
        """The name with no version, nor the hash that a wheel's builder adds."""
        return re.sub(r"(-[0-9a-f]{8})?\.so.*", "", self.linking.soname or self.name)

    def search(self, pattern: bytes) -> str:
        """The first group of the first match in the file."""
        match = re.search(pattern, self.elf.data)
        return match[1].decode(errors="replace") if match else ""


@dataclass
class Process:
    """The files that end up in one address space."""

    binaries: list[Binary] = field(default_factory=list)
    missing: dict[str, Binary] = field(default_factory=dict)  # a name, and who needs it

    def named(self, stem: str) -> list[Binary]:
        return [each for each in self.binaries if each.stem == stem]


class Loader:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._opened: dict[str, Binary | None] = {}

    def open(self, path: str) -> Binary | None:
        """None for what the loader would pass over."""
        if path not in self._opened:
            self._opened[path] = None
            with suppress(OSError, Error):
                if self._host.file(path).is_file():
                    with self._host.file(path).open("rb") as file:
                        elf = Elf(mapped(file))
                    real_path = self._host.resolve(path)
                    self._opened[path] = Binary(path, real_path, elf, read_linking(elf))
        return self._opened[path]

    @cached_property
    def _cache(self) -> list[tuple[str, str]]:
        """The names and paths in ld.so.cache."""
        data = self._host.read_bytes("/etc/ld.so.cache")
        data = data[max(0, data.find(_CACHE_MAGIC)) :]

        def text(offset: int) -> str:
            return data[offset : data.index(0, offset)].decode(errors="replace")

        with suppress(struct.error, ValueError):
            (count,) = _CACHE_HEADER.unpack_from(data)
            entries = data[_CACHE_HEADER.size :][: count * _CACHE_ENTRY.size]
            return [(text(name), text(path)) for name, path in _CACHE_ENTRY.iter_unpack(entries)]
        return []

    def _paths(self, name: str, chain: Sequence[Binary]) -> Iterator[str]:
        """In ld.so's order. The chain runs from the file that asks back to the program."""
        if "/" in name:
            yield name
            return
        runpath = chain[0].linking.runpath if chain else ""
        directories = [
            directory
            for each in chain
            if not runpath and not each.linking.runpath
            for directory in _expand(each.linking.rpath, each, each is chain[-1])
        ]
        if library_path := self._host.environment.get("LD_LIBRARY_PATH"):
            directories += [each or "." for each in re.split("[:;]", library_path)]
        directories += _expand(runpath, chain[0], len(chain) == 1) if runpath else []
        yield from (f"{directory}/{name}" for directory in directories)
        yield from (path for each, path in self._cache if each == name)
        yield from (f"{directory}/{name}" for directory in _DEFAULT)

    def find(self, name: str, chain: Sequence[Binary] = ()) -> Binary | None:
        found = filter(None, map(self.open, self._paths(name, chain)))
        usable = (each for each in found if not chain or each.elf.machine == chain[0].elf.machine)
        return next(usable, None)

    def find_any(self, stem: str, more: Sequence[str] = ()) -> Binary | None:
        """A library of whatever version, on the loader's path or in `more` directories."""
        host, pattern = self._host, f"{stem}.so*"
        first, last = host.directories("LD_LIBRARY_PATH"), (*_DEFAULT, *more)
        paths = [path for each in first for path in host.glob(each, pattern)]
        paths += [path for name, path in self._cache if name.startswith(f"{stem}.so")]
        paths += [path for each in last for path in host.glob(each, pattern)]
        return next(filter(None, map(self.open, paths)), None)

    def load(self, first: Binary) -> Process:
        process, names = Process([first]), {first.linking.soname}
        preloaded = self._host.environment.get("LD_PRELOAD", "").replace(":", " ").split()
        pending = deque((name, [first]) for name in (*preloaded, *_wanted(first)))
        while pending:
            name, chain = pending.popleft()
            if name in names:
                continue
            names.add(name)
            if not (found := self.find(name, chain)):
                if name not in preloaded:  # which only costs a warning
                    process.missing[name] = chain[0]
            elif all(found.real_path != each.real_path for each in process.binaries):
                names.add(found.linking.soname)
                process.binaries.append(found)
                pending.extend((each, [found, *chain]) for each in _wanted(found))
        return process


def _wanted(binary: Binary) -> list[str]:
    needed = list(binary.linking.needed)
    if binary.name.startswith(_OPENERS) and not any("comgr" in name for name in needed):
        needed += {name.decode() for name in _OPENED_LATER.findall(binary.elf.data)[:1]}
    return needed


def _expand(path_list: str, owner: Binary, is_program: bool) -> list[str]:
    """$ORIGIN follows the links to a program, and not those to a library."""
    origin = str(PurePath(owner.real_path if is_program else owner.path).parent)
    expanded = path_list.replace("${ORIGIN}", origin).replace("$ORIGIN", origin)
    return [each for each in expanded.split(":") if each]
