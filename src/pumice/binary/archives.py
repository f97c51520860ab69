"""The members of wheels and of static libraries."""

import io
import os
import re
import shutil
import struct
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from typing import IO, BinaryIO

from pumice.binary.bundle import mapped
from pumice.binary.elf import DamagedError, cut, unpack
from pumice.binary.expansion import LARGEST_MEMBER, Allowance
from pumice.errors import Error

ZIP_MAGIC, AR_MAGIC = b"PK\3\4", b"!<arch>\n"
_AR_HEADER = struct.Struct("16s32x10s2s")
_MOST_MEMBERS = 200_000
_HEAD, _KEPT_IN_MEMORY, _LARGEST_DIRECTORY = 64, 16 << 20, 32 << 20
# What zipfile lets through from a damaged archive.
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, struct.error, EOFError, ValueError, RuntimeError)

Member = tuple[str, memoryview]


class _Bounded(io.FileIO):
    """zipfile reads the directory in one piece, of whatever size the archive claims."""

    def read(self, size: int | None = -1, /) -> bytes:
        if size and size > _LARGEST_DIRECTORY:
            raise Error(
                f"the wheel's directory exceeds the limit of {_LARGEST_DIRECTORY >> 20} MiB"
            )
        return super().read(size)

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        if whence == io.SEEK_SET and not 0 <= offset <= os.fstat(self.fileno()).st_size:
            raise DamagedError("a member of the wheel lies outside it")
        return super().seek(offset, whence)


def ar_members(data: memoryview) -> Iterator[Member]:
    what = "a member of the archive"
    position, long_names = len(AR_MAGIC), memoryview(b"")
    for _ in range(_MOST_MEMBERS):
        if position >= len(data):
            return
        name, size, end = unpack(_AR_HEADER, data, position, what)
        if end != b"`\n" or not size.strip().isdigit():
            raise DamagedError(f"{what} has no valid header")
        contents = cut(data, position + _AR_HEADER.size, int(size), what)
        position += _AR_HEADER.size + (len(contents) + 1 & ~1)
        if name.strip() == b"//":
            long_names = contents
        elif reference := re.fullmatch(rb"/(\d+) *", name):
            name = bytes(long_names[int(reference[1]) :][:256]).partition(b"\n")[0]
        yield name.rstrip(b" /").decode(errors="replace"), contents
    raise Error(f"the archive has more than {_MOST_MEMBERS} members, which is the limit")


def zip_members(
    file: BinaryIO, is_wanted: Callable[[bytes], bool], allowance: Allowance
) -> Iterator[Member]:
    """Those members whose first bytes are wanted."""
    try:
        with zipfile.ZipFile(_Bounded(file.fileno(), closefd=False)) as archive:
            if len(archive.infolist()) > _MOST_MEMBERS:
                raise Error(f"the wheel has more than {_MOST_MEMBERS} members, which is the limit")
            for member in archive.infolist():
                # zipfile puts no bound on what the other methods unpack at a time.
                if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    raise Error(f"{member.filename!r} is not compressed as a wheel's members are")
                with archive.open(member) as stream:
                    head = stream.read(_HEAD)
                    if is_wanted(head):
                        allowance.spend(member.file_size, LARGEST_MEMBER, repr(member.filename))
                        yield member.filename, _unpacked(head, stream, member.file_size)
    except _ZIP_ERRORS as error:
        reason = str(error) or "it is cut short"
        raise DamagedError(f"the wheel does not unpack ({reason})") from None


def _unpacked(head: bytes, rest: IO[bytes], size: int) -> memoryview:
    if size <= _KEPT_IN_MEMORY:
        return memoryview(head + rest.read(size))
    with tempfile.TemporaryFile() as file:
        file.write(head)
        shutil.copyfileobj(rest, file, 1 << 20)
        file.flush()
        return mapped(file)
