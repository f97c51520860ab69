"""A .kpack file: code objects, and a MessagePack table of the binaries that they came from."""

import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import NamedTuple

import msgpack
import zstandard

from pumice.binary.bundle import Entry
from pumice.binary.elf import DamagedError, cut, unpack
from pumice.binary.expansion import LARGEST_BUNDLE, Allowance
from pumice.errors import Error

KPACK_MAGIC = b"KPAK"
_HEADER, _WORD = struct.Struct("<4sIQ"), struct.Struct("<I")
_PLAIN, _ZSTD = "none", "zstd-per-kernel"
_LARGEST_TABLE, _MOST_FRAMES = 64 << 20, 1 << 20
_NUMBER = re.compile(r"#\d+\Z")  # of a bundle within its binary
_WHAT = "a kpack archive"


class Item(NamedTuple):
    binary: str  # such as lib/librocfft.so
    target_id: str
    ordinal: int
    size: int


@contextmanager
def well_formed(what: str) -> Iterator[None]:
    """While MessagePack is read, which may hold anything in any place."""
    try:
        yield
    except (
        msgpack.UnpackException,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        OverflowError,
    ):
        raise DamagedError(f"{what} is not valid") from None


class Archive:
    def __init__(self, data: memoryview) -> None:
        self._data = data
        magic, version, start = unpack(_HEADER, data, 0, _WHAT)
        if magic != KPACK_MAGIC:
            raise Error(f"it is not {_WHAT}")
        if version != 1:
            raise Error(f"{_WHAT} has version {version}, which Pumice cannot read")
        if len(data) - start > _LARGEST_TABLE:
            raise Error(f"the table of {_WHAT} exceeds the limit of {_LARGEST_TABLE >> 20} MiB")
        with well_formed(f"the table of {_WHAT}"):
            self._table = msgpack.unpackb(data[start:])
            self.items = [
                Item(
                    _NUMBER.sub("", bundle),
                    str(target_id),
                    int(each["ordinal"]),
                    int(each["original_size"]),
                )
                for bundle, targets in self._table["toc"].items()
                for target_id, each in targets.items()
            ]
        self._scheme = self._table.get("compression_scheme", _PLAIN)
        if self._scheme not in (_PLAIN, _ZSTD):
            raise Error(
                f"{_WHAT} is compressed with {self._scheme!r:.40}, which Pumice cannot read"
            )

    @cached_property
    def _stored(self) -> dict[int, memoryview]:
        """By ordinal."""
        if self._scheme == _PLAIN:
            places = [(each["offset"], each["size"]) for each in self._table["blobs"]]
        else:
            places, end = [], self._table["zstd_offset"] + _WORD.size
            (count,) = unpack(_WORD, self._data, end - _WORD.size, _WHAT)
            for _ in range(min(count, _MOST_FRAMES)):
                (size,) = unpack(_WORD, self._data, end, _WHAT)
                places.append((end + _WORD.size, size))
                end += _WORD.size + size
        return dict(enumerate(cut(self._data, *place, _WHAT) for place in places))

    def read(self, item: Item, allowance: Allowance) -> Entry:
        what = f"the code for {item.target_id:.40} in {_WHAT}"
        with well_formed(f"the table of {_WHAT}"):
            data = self._stored[item.ordinal]
        allowance.spend(size := max(item.size, 0), LARGEST_BUNDLE, what)
        if self._scheme == _ZSTD:
            try:
                data = memoryview(zstandard.ZstdDecompressor().stream_reader(data).read(size + 1))
            except zstandard.ZstdError as error:
                raise DamagedError(f"{what} does not unpack ({error})") from None
        if len(data) != item.size:
            raise DamagedError(f"{what} does not have the size that its table says")
        return Entry(item.target_id, data)
