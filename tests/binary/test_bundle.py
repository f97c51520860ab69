import struct
import zlib

import pytest
import zstandard

from pumice.binary.bundle import read_bundles
from pumice.errors import Error
from tests.rocm import TARGETS

HEADERS = {2: "<4sHHIIQ", 3: "<4sHHQQQ"}  # as in clang's ClangOffloadBundler documentation


@pytest.mark.parametrize("version", HEADERS)
@pytest.mark.parametrize("compress", [zlib.compress, zstandard.compress])
def test_plain_and_compressed_bundles_follow_each_other(hipcc, version, compress):
    plain = hipcc("basics.hip", "--genco").read_bytes()
    packed = compress(plain)
    size = struct.calcsize(HEADERS[version]) + len(packed)
    header = struct.pack(
        HEADERS[version], b"CCOB", version, compress is zstandard.compress, size, len(plain), 0
    )
    entries = list(read_bundles(header + packed + bytes(100) + plain))
    assert sorted(entry.target for entry in entries) == sorted(TARGETS * 2)
    assert entries[:2] == entries[2:]
    assert entries[0].code_object.startswith(b"\x7fELF")


def package(*images):
    """Version 2, laid out as LLVM's OffloadBinary::write does. An image has its strings."""
    maps = 32 + 40 * len(images)
    start = maps + 24 * sum(len(strings) for strings, _ in images)
    text, pairs = b"\0", b""
    for key, value in (pair for strings, _ in images for pair in strings.items()):
        place = start + len(text)
        pairs += struct.pack("<3Q", place, place + len(key) + 1, len(value))
        text += key + b"\0" + value + b"\0"
    entries, end = b"", start + len(text)
    for strings, image in images:
        entries += struct.pack("<HHI4Q", 1, 4, 0, maps, len(strings), end, len(image))
        maps, end = maps + 24 * len(strings), end + len(image)
    header = struct.pack("<4sI3Q", b"\x10\xff\x10\xad", 2, end, 32, len(images))
    return header + entries + pairs + text + b"".join(image for _, image in images)


def test_a_package_has_several_images_with_triples_of_either_spelling():
    data = package(
        ({b"triple": b"amdgcn-amd-amdhsa", b"arch": b"gfx1100", b"symbols": b"a\0\xff"}, b"old"),
        ({b"triple": b"nvptx64-nvidia-cuda", b"arch": b"sm_90"}, b"foreign"),
        ({b"arch": b"gfx942:xnack-", b"triple": b"amdgpu9.42-amd-amdhsa"}, b"new"),
        ({b"triple": b"amdgpu-amd-amdhsa", b"arch": b"gfx11-generic"}, b"plain"),
        ({b"triple": b"amdgpu9.0a-amd-amdhsa"}, b"bare"),
    )
    found = [(entry.target_id, entry.code_object) for entry in read_bundles(data + bytes(8) + data)]
    assert found == 2 * [
        ("gfx1100", b"old"),
        ("gfx942:xnack-", b"new"),
        ("gfx11-generic", b"plain"),
        ("gfx90a", b"bare"),
    ]
    with pytest.raises(Error, match="damaged"):
        list(read_bundles(data[:-1]))
