"""Clang's offload bundles: a code object for each target, alone or inside a host program."""

import io
import struct
import zlib
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

import zstandard

from pumice.errors import Error

_MAGIC, _COMPRESSED_MAGIC = b"__CLANG_OFFLOAD_BUNDLE__", b"CCOB"
_COMPRESSED_HEADER_SIZES = {1: 20, 2: 24, 3: 32}
_TRIPLE = "amdgcn-amd-amdhsa-"


class Entry(NamedTuple):
    target_id: str  # such as gfx90a:xnack-
    code_object: bytes

    @property
    def target(self) -> str:
        return self.target_id.partition(":")[0]


def is_bundle(data: bytes) -> bool:
    return data.startswith((_MAGIC, _COMPRESSED_MAGIC))


def read_bundles(data: bytes) -> Iterator[Entry]:
    """A program has a bundle for each of its source files, with padding between them."""
    position = 0
    try:
        while starts := [
            start for magic in (_MAGIC, _COMPRESSED_MAGIC)
            if (start := data.find(magic, position, position + (1 << 16))) >= 0
        ]:  # fmt: skip
            start = min(starts)
            if data.startswith(_MAGIC, start):
                entries, position = _plain(data, start)
                yield from entries
            else:
                plain, position = _decompress(data, start)
                yield from _plain(plain, 0)[0]
    except (struct.error, ValueError, KeyError, zlib.error, zstandard.ZstdError) as error:
        raise Error(f"the offload bundle is damaged ({error})") from None


def _plain(data: bytes, start: int) -> tuple[list[Entry], int]:
    (count,) = struct.unpack_from("<Q", data, start + len(_MAGIC))
    entries = []
    cursor = end = start + len(_MAGIC) + 8
    for _ in range(count):
        offset, size, length = struct.unpack_from("<3Q", data, cursor)
        name = data[cursor + 24 : cursor + 24 + length].decode()
        cursor += 24 + length
        end = max(end, cursor, start + offset + size)
        if end > len(data):
            raise ValueError("it is cut short")
        if _TRIPLE in name:
            code_object = data[start + offset : start + offset + size]
            entries.append(Entry(name.partition(_TRIPLE)[2].lstrip("-"), code_object))
    return entries, end


def _decompress(data: bytes, start: int) -> tuple[bytes, int]:
    version, is_zstd = struct.unpack_from("<HH", data, start + len(_COMPRESSED_MAGIC))
    stream = zstandard.ZstdDecompressor().decompressobj() if is_zstd else zlib.decompressobj()
    plain, cursor = io.BytesIO(), start + _COMPRESSED_HEADER_SIZES[version]
    while not stream.eof:
        if not (chunk := data[cursor : cursor + (1 << 20)]):
            raise ValueError("it is cut short")
        plain.write(stream.decompress(chunk))
        cursor += len(chunk)
    return plain.getvalue(), cursor - len(stream.unused_data)


def embedded_bundles(program: BinaryIO) -> Iterator[Entry]:
    """What hipcc put into a program, a library or an object file."""
    from elftools.common.exceptions import ELFError  # slow to import
    from elftools.elf.elffile import ELFFile

    try:
        section = ELFFile(program).get_section_by_name(".hip_fatbin")
        data = section.data() if section else b""
    except ELFError as error:
        raise Error(f"the ELF file is damaged ({error})") from None
    return read_bundles(data)
