"""From an address in a process's code to its source line, by way of the loader's list."""

import struct
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import parse_qs, unquote

from pumice.driver.state.process import Call
from pumice.native.abi import PAGE

_DEBUG, _LINK = struct.Struct("<8xQ"), struct.Struct("<QQ8xQ")
_MOST_OBJECTS, _LARGEST_OBJECT = 1 << 16, 1 << 29


class Locations:
    """A loaded code object has no DWARF. ROCr lists for debuggers where each came from."""

    def __init__(self, call: Call) -> None:
        self._call = call

    def bases(self) -> list[int]:
        with suppress(OSError):
            return [bias for bias, _ in self._loaded()]
        return []

    def code_object(self, base: int) -> bytes:
        with suppress(OSError, KeyError, ValueError):
            for bias, name in self._loaded():
                if bias == base:
                    return self._fetch(self._string(name))
        return b""

    def _loaded(self) -> Iterator[tuple[int, int]]:
        read = self._call.connection.read
        for head in tuple(self._call.process.debug_lists):
            (link,) = _DEBUG.unpack(read(head, _DEBUG.size))
            for _ in range(_MOST_OBJECTS):
                if not link:
                    break
                bias, name, link = _LINK.unpack(read(link, _LINK.size))
                if bias:
                    yield bias, name

    def _string(self, address: int) -> str:
        text = self._call.connection.read(address, PAGE - address % PAGE)
        if 0 not in text:
            text += self._call.connection.read(address + len(text), PAGE)
        return text.partition(b"\0")[0].decode()

    def _fetch(self, uri: str) -> bytes:
        """Such as file:///a.out#offset=4096&size=9000, or memory://PID#offset=0x7f00&size=9000."""
        place, _, fragment = uri.partition("#")
        fields = {name: int(values[0], 0) for name, values in parse_qs(fragment).items()}
        offset, size = fields.get("offset", 0), min(fields.get("size", 1 << 62), _LARGEST_OBJECT)
        if place.startswith("memory://"):
            return self._call.connection.read(offset, min(fields["size"], size))
        path = unquote(place.removeprefix("file://"), errors="surrogateescape")
        with Path(f"/proc/{self._call.process.pid}/root{path}").open("rb") as file:
            file.seek(offset)
            return file.read(size)
