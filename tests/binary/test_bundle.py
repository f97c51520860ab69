import struct
import zlib

import pytest
import zstandard

from pumice.binary.bundle import read_bundles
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
