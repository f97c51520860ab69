"""All the GPU code in a file of any kind, however deep it lies."""

import re
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from pumice.binary import bundle, metadata
from pumice.binary.archives import AR_MAGIC, ZIP_MAGIC, Member, ar_members, zip_members
from pumice.binary.elf import ELF_MAGIC, EM_AMDGPU, DamagedError, Elf, is_elf
from pumice.binary.expansion import Allowance
from pumice.binary.kpack.archive import KPACK_MAGIC, Archive
from pumice.binary.kpack.reference import split_entries
from pumice.binary.names import located
from pumice.errors import Error

_MOST_PIECES = 100_000
_INTERMEDIATE = {
    b"BC\xc0\xde": "LLVM bitcode",
    b"\xde\xc0\x17\x0b": "LLVM bitcode",
    b"\x03\x02\x23\x07": "SPIR-V",
}
# Programs that load code by themselves keep it among their data.
_DATA_SECTIONS = (".rodata", ".data")
_CODE_OBJECT = re.compile(
    re.escape(ELF_MAGIC) + rb"\x02\x01\x01\x40.{10}\xe0\0\x01\0\0\0", re.DOTALL
)


class Piece(NamedTuple):
    """A code object, or code that the linker or the runtime has yet to compile."""

    member: str  # of the wheel, the static library or the kpack archive that it lies in
    target_id: str
    format: str
    size: int
    elf: Elf | None


_SPLIT = Piece("", "", "", 0, None)  # stands for a member whose code lies elsewhere


def pieces_of(path: Path) -> Iterator[Piece]:
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise Error("it is not a regular file")
    with path.open("rb") as file:
        data, allowance = bundle.mapped(file), Allowance(status.st_size)
        if data[:4] == ZIP_MAGIC:
            pieces = _members(zip_members(file, _may_hold_code, allowance), allowance)
        elif _may_hold_code(data):
            pieces = _pieces(data, allowance, path)
        elif data[:4] == ELF_MAGIC:
            raise Error("it is not a 64-bit little-endian ELF file")
        else:
            raise Error("it is not a program, a library, a bundle, a code object or a wheel")
        count, is_split = 0, False
        for piece in pieces:
            if not piece.format:
                is_split = True
            elif (count := count + 1) > _MOST_PIECES:
                raise Error(f"it has more than {_MOST_PIECES} code objects, which is the limit")
            else:
                yield piece
        if is_split and not count:
            raise Error("its GPU code was split off into kpack archives, which lie outside it")


def _may_hold_code(data: bytes | memoryview) -> bool:
    is_archive = bytes(data[:8]).startswith((AR_MAGIC, KPACK_MAGIC))
    return is_archive or is_elf(memoryview(data)) or bundle.is_bundle(data)


def _members(members: Iterator[Member], allowance: Allowance) -> Iterator[Piece]:
    for name, data in members:
        with located(name):
            for piece in _pieces(data, allowance):
                yield piece._replace(member=f"{name}({piece.member})" if piece.member else name)


def _pieces(data: memoryview, allowance: Allowance, path: Path | None = None) -> Iterator[Piece]:
    if data[:8] == AR_MAGIC:
        objects = (each for each in ar_members(data) if each[1][:8] != AR_MAGIC)
        yield from _members(objects, allowance)
    elif data[:4] == KPACK_MAGIC:
        for item in (archive := Archive(data)).items:
            yield _entry(archive.read(item, allowance))._replace(member=item.binary)
    elif bundle.is_bundle(data):
        yield from map(_entry, bundle.read_bundles(data, allowance))
    elif is_elf(data) and (elf := Elf(data)).machine == EM_AMDGPU:
        yield _code_object(elf, metadata.target_id(elf))
    elif is_elf(data):
        yield from map(_entry, bundle.bundles_in(elf, allowance))
        if path:
            yield from map(_entry, split_entries(elf, path))
        elif elf.named(bundle.SPLIT_SECTION):
            yield _SPLIT
        for section in elf.sections:
            if section.name in _DATA_SECTIONS:
                yield from _among_data(section.data)


def _code_object(elf: Elf, target_id: str) -> Piece:
    return Piece("", target_id, f"code object v{metadata.version(elf)}", len(elf.data), elf)


def _entry(entry: bundle.Entry) -> Piece:
    if format := _INTERMEDIATE.get(bytes(entry.data[:4])):
        return Piece("", entry.target_id, format, len(entry.data), None)
    if not is_elf(entry.data) or (elf := Elf(entry.data)).machine != EM_AMDGPU:
        raise DamagedError(f"its entry for {entry.target_id} is not GPU code")
    return _code_object(elf, entry.target_id)


def _among_data(data: memoryview) -> Iterator[Piece]:
    while match := _CODE_OBJECT.search(data):
        data = data[match.start() :]
        size = Elf(data).size
        elf = Elf(data[:size])
        yield _code_object(elf, metadata.target_id(elf))
        data = data[size:]
