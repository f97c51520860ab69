"""Clang's offload bundles: a code object for each target, alone or inside a host program."""

import mmap
import re
import struct
import zlib
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from pumice.binary.elf import DamagedError, Elf, Strings, cut, table, unpack
from pumice.binary.expansion import LARGEST_BUNDLE, Allowance
from pumice.errors import Error

MAGIC, _COMPRESSED_MAGIC, _PACKAGE_MAGIC = b"__CLANG_OFFLOAD_BUNDLE__", b"CCOB", b"\x10\xff\x10\xad"
SECTIONS = (".hip_fatbin", ".llvm.offloading")
SPLIT_SECTION = ".rocm_kpack_ref"  # says where the bundles went, if they were taken out
_COUNT, _ENTRY = struct.Struct(f"<{len(MAGIC)}xQ"), struct.Struct("<3Q")
_METHOD = struct.Struct("<4xHH")
# By version, with the size of the plain bundle as their one field.
_COMPRESSED_HEADERS = {
    1: struct.Struct("<8xI8x"),
    2: struct.Struct("<12xI8x"),
    3: struct.Struct("<16xQ8x"),
}
_COMPRESSED_SIZES = {2: struct.Struct("<8xI"), 3: struct.Struct("<8xQ")}
_PACKAGE, _PACKAGE_ENTRY = struct.Struct("<4xIQQQ"), struct.Struct("<8x4Q")
_PACKAGE_STRINGS = {1: struct.Struct("<QQ"), 2: struct.Struct("<QQ8x")}  # by version
_MOST_ENTRIES, _LONGEST_NAME, _MOST_PADDING = 1024, 1024, 1 << 20
_LONGEST_INDEX = 1 << 14  # in practice
_STEP = 4096  # of compressed data, which can grow to 128 MiB before its size is looked at
_TRIPLE = r"(?:amdgcn|amdgpu[\d.a-f]*|spirv64)-amd-amdhsa"  # such as amdgpu9.42-amd-amdhsa
_TARGET = re.compile(rf"{_TRIPLE}.*?(gfx[\w:+-]+|amdgcnspirv)\Z", re.ASCII)
_CHIP_IN_TRIPLE = re.compile(r"amdgpu(\d+)\.([\da-f]{2})-")
_NOT_PADDING = re.compile(rb"[^\0]")


class Entry(NamedTuple):
    target_id: str  # such as gfx90a:xnack-
    data: memoryview  # a code object, or bitcode that has yet to be compiled

    @property
    def target(self) -> str:
        return self.target_id.partition(":")[0]

    @property
    def code_object(self) -> bytes:
        return bytes(self.data)


def is_bundle(data: bytes | memoryview) -> bool:
    return bytes(data[: len(MAGIC)]).startswith((MAGIC, _COMPRESSED_MAGIC, _PACKAGE_MAGIC))


def read_bundles(data: bytes | memoryview, allowance: Allowance | None = None) -> Iterator[Entry]:
    """A program has a bundle for each of its source files, with padding between them."""
    rest, allowance = memoryview(data), allowance or Allowance(len(data))
    while start := _NOT_PADDING.search(rest[:_MOST_PADDING]):
        rest = rest[start.start() :]
        if rest[:4] == _COMPRESSED_MAGIC:
            plain, size = _decompress(rest, allowance)
            entries = _plain(plain)[0]
        else:
            entries, size = _package(rest) if rest[:4] == _PACKAGE_MAGIC else _plain(rest)
        yield from entries
        rest = rest[size:]
    if len(rest) > _MOST_PADDING:
        raise DamagedError("there are zeros where an offload bundle should start")


def _named(name: str, data: memoryview) -> list[Entry]:
    """The entry, if it is for an AMD GPU."""
    match = _TARGET.search(name[:_LONGEST_NAME])
    return [Entry(match[1], data)] if match and data else []


def bundled_targets(data: memoryview) -> Iterator[set[str]]:
    """Those of each bundle, from its index alone: RCCL's takes seconds to unpack."""
    while start := _NOT_PADDING.search(data[:_MOST_PADDING]):
        plain = data = data[start.start() :]
        size = 0
        if data[:4] == _PACKAGE_MAGIC:  # each has one target, and any of them will do
            yield {entry.target_id for entry in read_bundles(data)}
            return
        if data[:4] == _COMPRESSED_MAGIC:
            plain = _decompress(data, Allowance(len(data)), enough=_LONGEST_INDEX)[0]
            layout = _COMPRESSED_SIZES.get(unpack(_METHOD, data, 0, "a bundle")[0])
            size = layout.unpack_from(data)[0] if layout else len(data)
        index, end = _index(plain)
        matches = (_TARGET.search(name) for name, _, length in index if length)
        yield {match[1] for match in matches if match}
        data = data[size or end :]


def _plain(data: memoryview) -> tuple[list[Entry], int]:
    """The entries, and the bundle's size."""
    what = "an offload bundle"
    index, end = _index(data)
    entries = [e for name, at, size in index for e in _named(name, cut(data, at, size, what))]
    if sum(len(entry.data) for entry in entries) > end:
        raise DamagedError(f"the entries of {what} overlap")
    return entries, end


def _index(data: memoryview) -> tuple[list[tuple[str, int, int]], int]:
    """Each entry's name, offset and size, and the bundle's size."""
    what = "an offload bundle"
    (count,) = unpack(_COUNT, data, 0, what)
    if data[: len(MAGIC)] != MAGIC:
        raise DamagedError("there is other data where an offload bundle should start")
    if count > _MOST_ENTRIES:
        raise DamagedError(f"{what} claims {count} entries, and the limit is {_MOST_ENTRIES}")
    index = []
    cursor = end = _COUNT.size
    for _ in range(count):
        offset, size, length = unpack(_ENTRY, data, cursor, what)
        name = cut(data, cursor + _ENTRY.size, length, what)[:_LONGEST_NAME]
        cursor += _ENTRY.size + length
        end = max(end, cursor, offset + size)
        index.append((bytes(name).decode(errors="replace"), offset, size))
    return index, end


def _decompress(data: memoryview, allowance: Allowance, enough: int = 0) -> tuple[memoryview, int]:
    """The plain bundle, or `enough` of it, and the size of the compressed data that was read."""
    import zstandard

    what = "a compressed bundle"
    version, method = unpack(_METHOD, data, 0, what)
    if version not in _COMPRESSED_HEADERS or method > 1:
        raise Error(f"{what} has version {version} and method {method}, which Pumice cannot read")
    (size,) = unpack(_COMPRESSED_HEADERS[version], data, 0, what)
    allowance.spend(enough or size, LARGEST_BUNDLE, what)
    zstd = zstandard.ZstdDecompressor(max_window_size=LARGEST_BUNDLE) if method else None
    stream = zstd.decompressobj() if zstd else zlib.decompressobj()
    plain, cursor = bytearray(), _COMPRESSED_HEADERS[version].size
    while not stream.eof and len(plain) <= size and MAGIC.startswith(plain[: len(MAGIC)]):
        if not (chunk := data[cursor : cursor + _STEP]):
            raise DamagedError(f"{what} is cut short")
        try:
            plain += stream.decompress(chunk)
        except (zlib.error, zstandard.ZstdError) as error:
            raise DamagedError(f"{what} does not unpack ({error})") from None
        cursor += len(chunk)
        if 0 < enough <= len(plain):
            return memoryview(plain), cursor
    if len(plain) != size or not stream.eof:
        raise DamagedError(f"{what} does not hold what its header says")
    return memoryview(plain).toreadonly(), cursor - len(stream.unused_data)


def _package(data: memoryview) -> tuple[list[Entry], int]:
    """The newer container, which OpenMP uses: images, and strings that describe them."""
    what = "an offload package"
    version, size, first, count = unpack(_PACKAGE, data, 0, what)
    if version not in _PACKAGE_STRINGS:
        raise Error(f"{what} has version {version}, which Pumice cannot read")
    count = 1 if version == 1 else count  # which has the entry's size in that place
    if count > _MOST_ENTRIES or size < _PACKAGE.size:
        raise DamagedError(f"{what} claims {count} entries in {size} bytes")
    data, layout = cut(data, 0, size, what), _PACKAGE_STRINGS[version]
    records = list(table(_PACKAGE_ENTRY, cut(data, first, count * _PACKAGE_ENTRY.size, what), what))
    if sum(image_size for *_, image_size in records) > size:
        raise DamagedError(f"the entries of {what} overlap")
    strings = Strings(data[: min((image for *_, image, _ in records), default=0)])
    entries = []
    for start, length, image, image_size in records:
        if length > _MOST_ENTRIES:
            raise DamagedError(f"{what} claims {length} strings, and the limit is {_MOST_ENTRIES}")
        pairs = layout.iter_unpack(cut(data, start, length * layout.size, what))
        places = {strings[key]: value for key, value in pairs}
        triple, arch = (strings[places[key]] if key in places else "" for key in ("triple", "arch"))
        if not arch and (chip := _CHIP_IN_TRIPLE.match(triple)):
            arch = f"gfx{chip[1]}{chip[2]}"
        entries += _named(f"{triple}-{arch}", cut(data, image, image_size, what))
    return entries, size


def bundles_in(host: Elf, allowance: Allowance | None = None) -> Iterator[Entry]:
    """What hipcc put into a program, a library or an object file."""
    allowance = allowance or Allowance(len(host.data))
    for section in host.sections:
        if section.name in SECTIONS:
            yield from read_bundles(section.data, allowance)
        elif section.name.startswith(MAGIC.decode()):  # as with -fgpu-rdc
            yield from _named(section.name, section.data)


def mapped(file: BinaryIO) -> memoryview:
    """A file's contents, of which only the parts that are looked at are read."""
    try:
        return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    except ValueError:  # it is empty
        return memoryview(b"")
