"""Seeded fuzzing, and files that are built to do harm: each is read, or is a one-line error."""

import io
import os
import random
import re
import struct
import zipfile
import zlib
from contextlib import suppress

import pytest
import zstandard

from pumice.binary.bundle import MAGIC, read_bundles
from pumice.binary.code_object import CodeObject
from pumice.binary.elf import Elf
from pumice.binary.linking import read_linking
from pumice.binary.names import demangle_untrusted
from pumice.errors import Error
from pumice.inspection import report
from pumice.inspection.support import Checker
from pumice.inspection.survey import survey
from pumice.isa.assembly import Printer
from pumice.isa.targets import TARGETS
from tests.rocm import INSTRUCTION_SETS

pytestmark = pytest.mark.any_rocm
# Set it higher for a longer campaign.
ROUNDS = int(os.environ.get("PUMICE_FUZZ_ROUNDS", "150"))
EXTREMES = [0, 1, 0x7F, 0xFF, 0xFFFF, 1 << 31, (1 << 32) - 1, 1 << 63, (1 << 64) - 1]


def compressed(plain, size=None, compress=zstandard.compress):
    packed = compress(plain)
    size = len(plain) if size is None else size
    method = compress is not zlib.compress
    return struct.pack("<4sHHQQQ", b"CCOB", 3, method, 32 + len(packed), size, 0) + packed


def wheel(data, method=zipfile.ZIP_DEFLATED):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", method) as file:
        file.writestr("package/native.so", data)
    return archive.getvalue()


@pytest.fixture(scope="module")
def sound(hipcc, rocm, tmp_path_factory):
    bundle = hipcc("basics.hip", "--genco").read_bytes()
    code = next(read_bundles(bundle)).code_object
    directory = tmp_path_factory.mktemp("sound")
    (directory / "code").write_bytes(code)
    image = "--image=file=code,triple=amdgcn-amd-amdhsa,arch=gfx1030"
    rocm.tool("llvm-offload-binary-22", "-o", "package", image, cwd=directory)
    rocm.tool("ar", "rc", "archive", "code", cwd=directory)
    return {
        "code object": code,
        "bundle": bundle,
        "zstd": compressed(bundle),
        "zlib": compressed(bundle, compress=zlib.compress),
        "program": hipcc("basics.hip", "-O3").read_bytes(),
        "wheel": wheel(bundle),
        "package": (directory / "package").read_bytes(),
        "archive": (directory / "archive").read_bytes(),
    }


KINDS = ["code object", "bundle", "zstd", "zlib", "program", "wheel", "package", "archive"]


@pytest.fixture
def complaint(tmp_path):
    def read(data):
        (tmp_path / "file").unlink(missing_ok=True)  # it may still be mapped
        (tmp_path / "file").write_bytes(data)
        try:
            found = survey(tmp_path / "file", disassemble=True)
        except Error as error:
            assert str(error).isprintable() and str(error).startswith(str(tmp_path))
            return str(error)
        assert list(report.as_text(found)) and report.as_json(found)
        return None

    return read


def mutated(data, dice):
    """Headers and tables lie near the ends, and matter more than the code between them."""
    data = bytearray(data)
    for _ in range(dice.choice((1, 2, 8))):
        near = int(dice.expovariate(1 / dice.choice((60, 1200)))) % len(data)
        place = dice.choice((near, len(data) - 1 - near, dice.randrange(len(data))))
        size = dice.choice((1, 1, 2, 4, 8))
        value = dice.choice((*EXTREMES, *(dice.getrandbits(64) for _ in range(5))))
        data[place // size * size : place // size * size + size] = value.to_bytes(8, "little")[
            :size
        ]
    return bytes(data)


@pytest.mark.parametrize("kind", KINDS)
def test_a_corrupt_file(sound, complaint, kind):
    assert complaint(sound[kind]) is None
    dice, refused = random.Random(kind), 0
    for _ in range(ROUNDS):
        data = mutated(sound[kind], dice)
        refused += complaint(data) is not None
        for other_reader in (CodeObject, lambda data: read_linking(Elf(memoryview(data)))):
            with suppress(Error):
                other_reader(data)
    assert refused > ROUNDS // 20


@pytest.mark.parametrize("kind", KINDS)
def test_a_truncated_file(sound, complaint, kind):
    data, dice = sound[kind].rstrip(b"\0\n"), random.Random(kind)
    sizes = [*range(9, 100, 7), *dice.sample(range(100, len(data)), 30), len(data) - 1]
    assert [size for size in (0, *sizes) if not complaint(data[:size])] == []


@pytest.mark.parametrize("name", INSTRUCTION_SETS)
def test_any_bytes_decode_and_print(name):
    code = random.Random(name).randbytes(40 * ROUNDS + 2)
    wave_size = TARGETS[name].wave_sizes[-1]
    lines = list(Printer(TARGETS[name], wave_size).lines(code))
    assert b"".join(line.code for line in lines) == code
    assert all(line.text.isprintable() for line in lines)
    unknown = sum(line.text.startswith(".long") and ";" not in line.text for line in lines)
    assert list(Checker(TARGETS[name], wave_size).remarks(code)).count("unknown") == unknown


def zstd_zeros(blocks):
    """A frame that starts as a bundle does, and goes on with 128 KiB of zeros for every 4 bytes."""
    head = b"\x28\xb5\x2f\xfd\0\x58" + (32 << 3).to_bytes(3, "little") + MAGIC + bytes(8)
    return head + (1 << 20 | 2).to_bytes(4, "little") * blocks + b"\1\0\0"


@pytest.mark.parametrize(
    ("claimed", "words"),
    [
        (1 << 40, "the limit is 2 GiB"),
        (2 << 30, "256 MiB plus 200 times"),
        (4096, "what its header says"),
    ],
)
def test_a_bundle_that_unpacks_to_a_hundred_gigabytes(complaint, claimed, words):
    assert words in complaint(compressed(b"", claimed, lambda _: zstd_zeros(800_000)))


def test_many_small_bombs_share_one_limit(complaint, monkeypatch):
    monkeypatch.setattr("pumice.binary.expansion._FREE", 20 << 20)
    bomb = compressed(b"", 32 + (8 << 20), lambda _: zstd_zeros(64))
    assert complaint(bomb * 2) is None
    assert "plus 200 times its size" in complaint(bomb * 3)


def test_a_wheel_that_is_a_bomb(sound, complaint):
    data = bytearray(wheel(sound["code object"]))
    struct.pack_into("<I", data, data.rindex(b"PK\1\2") + 24, 3 << 30)
    assert "plus 200 times its size" in complaint(data)
    assert "not compressed as a wheel's" in complaint(wheel(sound["bundle"], zipfile.ZIP_BZIP2))


def test_a_wheel_whose_directory_is_a_gigabyte(tmp_path):
    with (tmp_path / "file").open("wb") as file:
        file.write(b"PK\3\4")
        file.seek(1 << 30)
        file.write(struct.pack("<4s4H2IH", b"PK\5\6", 0, 0, 1, 1, 1 << 30, 0, 0))
    with pytest.raises(Error, match="the limit of 32 MiB"):
        survey(tmp_path / "file")


def test_entries_that_share_their_bytes(sound, complaint):
    name, code = b"hipv4-amdgcn-amd-amdhsa--gfx1030", sound["code object"]
    entry = struct.pack("<3Q", 32 + 1000 * (24 + len(name)), len(code), len(name)) + name
    assert "overlap" in complaint(MAGIC + struct.pack("<Q", 1000) + entry * 1000 + code)
    assert "the limit is 1024" in complaint(MAGIC + struct.pack("<Q", 1 << 60) + entry)


@pytest.mark.parametrize(
    "start", [b"", MAGIC, b"CCOB\3\0\1\0", b"\x7fELF\2\1\1", b"PK\3\4", b"!<arch>\n"]
)
def test_a_terabyte_of_nothing(tmp_path, start):
    with (tmp_path / "file").open("wb") as file:
        file.write(start)
        file.truncate(1 << 40)
    with pytest.raises(Error):
        survey(tmp_path / "file")


def test_a_pipe_is_not_waited_for(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(Error, match="not a regular file"):
        survey(tmp_path / "pipe")


def test_a_symbol_whose_name_doubles_at_each_step():
    steps = "".join(f"S_IS{step}_S{step}_E" for step in "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ")
    assert demangle_untrusted([f"_Z1f1AIiE{steps[:10]}"]) == ["f(A<int>, A<A<int>, A<int> >)"]
    with pytest.raises(Error, match="grow past the limit"):
        demangle_untrusted([f"_Z1f1AIiE{steps}"])


def test_only_a_trap_that_ends_the_wave_hides_the_halt_after_it():
    remarks = Checker(TARGETS["gfx1030"], 32).remarks
    abort, debug_trap, halt = (struct.pack("<I", n) for n in (0xBF920002, 0xBF920003, 0xBF8D0001))
    assert list(remarks(abort + halt)) == []
    assert list(remarks(debug_trap + halt)) == ["s_sethalt"]


def test_a_wheel_whose_member_ends_early_says_so(complaint):
    data = bytearray(wheel(MAGIC, zipfile.ZIP_STORED))
    entry = data.index(b"PK\1\2")
    struct.pack_into("<II", data, entry + 20, 1 << 20, 1 << 20)  # its two sizes
    assert re.search(r"does not unpack \(.+\)", complaint(bytes(data)))
