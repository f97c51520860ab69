"""Programs whose GPU code has been split off, as TheRock's rocm_kpack does it."""

import json
import random
import shutil
import struct
import zipfile
from contextlib import suppress

import msgpack
import pytest
import zstandard

import pumice
from pumice.binary.bundle import bundles_in
from pumice.binary.choice import targets_in
from pumice.binary.contents import pieces_of
from pumice.binary.elf import Elf, SectionType
from pumice.binary.files import code_objects_for
from tests.rocm import CDNA, PUMICE, RDNA, ROCM

PATTERN = "../.kpack/group_@GFXARCH@.kpack"


def kpack(items, scheme="zstd-per-kernel"):
    """Each item is a key, a target and a code object."""
    toc, blobs = {}, []
    body = b"" if scheme == "none" else struct.pack("<I", len(items))
    for ordinal, (key, target, code) in enumerate(items):
        entry = {"type": "hsaco", "ordinal": ordinal, "original_size": len(code)}
        toc.setdefault(key, {})[target] = entry
        blobs.append({"offset": 64 + len(body), "size": len(code)})
        frame = zstandard.compress(code)
        body += code if scheme == "none" else struct.pack("<I", len(frame)) + frame
    places = {"blobs": blobs} if scheme == "none" else {"zstd_offset": 64, "zstd_size": len(body)}
    table = {"format_version": 1, "toc": toc, "compression_scheme": scheme, **places}
    header = struct.pack("<4sIQ48x", b"KPAK", 1, 64 + len(body))
    return header + body + msgpack.packb(table)


@pytest.fixture
def whole(hipcc):
    return hipcc("basics.hip", "-O3")


@pytest.fixture
def code(whole):
    return {
        each.target_id: each.code_object for each in bundles_in(Elf(memoryview(whole.read_bytes())))
    }


@pytest.fixture
def split(rocm, whole, code, tmp_path):
    """Only its section is emptied, so Debian's HIP can still start it."""
    program, marker = tmp_path / "tree[1]/bin/program", tmp_path / "marker"
    program.parent.mkdir(parents=True)
    reference = {"kernel_name": "bin/program", "kpack_search_paths": [PATTERN]}
    marker.write_bytes(msgpack.packb(reference) + bytes(5))
    rocm.tool("objcopy", "--add-section", f".rocm_kpack_ref={marker}", whole, program)
    elf = Elf(memoryview(data := bytearray(program.read_bytes())))
    index = [each.name for each in elf.sections].index(".hip_fatbin")
    struct.pack_into("<I", data, elf.header_offset(index) + 4, SectionType.NO_BITS)
    program.write_bytes(data)
    (archives := program.parent.parent / ".kpack").mkdir()
    for target, scheme in ((RDNA, "none"), (CDNA, "zstd-per-kernel")):
        items = [(key, target, code[target]) for key in ("lib/other.so#0", "bin/program#0")]
        (archives / f"group_{target}.kpack").write_bytes(kpack(items, scheme))
    return program


def archive_of(program, target):
    return program.parent.parent / f".kpack/group_{target}.kpack"


def summary(path):
    return sorted((each.target_id, bytes(each.elf.data)) for each in pieces_of(path))


def test_a_split_program_has_the_code_of_the_whole_one(whole, split, code, tmp_path):
    (link := tmp_path / "link").symlink_to(split)
    assert summary(link) == summary(whole)
    assert targets_in(split) == [{RDNA, CDNA}]
    assert [each.data for each in code_objects_for(CDNA, split)] == [code[CDNA]]
    with pytest.raises(pumice.Error, match="must be read from its file"):
        code_objects_for(CDNA, split.read_bytes())


def test_an_archive_is_read_alone_and_in_a_wheel(split, tmp_path):
    archive = archive_of(split, CDNA)
    assert [each.member for each in pieces_of(archive)] == ["lib/other.so", "bin/program"]
    with zipfile.ZipFile(tmp_path / "host.whl", "w") as wheel:
        wheel.write(split, "bin/program")
    with pytest.raises(pumice.Error, match="split off into kpack archives"):
        summary(tmp_path / "host.whl")
    with zipfile.ZipFile(tmp_path / "host.whl", "a") as wheel:
        wheel.write(archive, "all.kpack")
    assert [each.member for each in pieces_of(tmp_path / "host.whl")][1:] == [
        "all.kpack(bin/program)"
    ]


def test_variables_name_other_archives(split, code, tmp_path, monkeypatch):
    items = [(f"bin/program#{n}", CDNA, code[CDNA]) for n in range(2)]
    (other := tmp_path / "other.kpack").write_bytes(kpack(items))
    monkeypatch.setenv("ROCM_KPACK_PATH_PREFIX", f"/absent:{other}")
    assert sorted(each.target_id for each in pieces_of(split)) == sorted([CDNA, CDNA, RDNA])
    monkeypatch.setenv("ROCM_KPACK_PATH", str(other))
    assert targets_in(split) == [{CDNA}]


def test_the_hint_and_the_doctor_know_its_targets(rocm, split):
    archive_of(split, RDNA).unlink()
    result = rocm.on_gpu("gfx906", split, 99)
    assert f"program has code for {CDNA}, but the GPU is gfx906" in result.stderr
    shutil.rmtree(archive_of(split, CDNA).parent)
    doctor = *PUMICE, "doctor", "--json", "--", *ROCM, split, 99
    (cause, *_) = json.loads(rocm.pumice("run", "--gpu", "gfx906", "--", *doctor).stdout)["causes"]
    assert (cause["id"], PATTERN in cause["evidence"][0]) == ("binary-lacks-gpu-target", True)
    result = rocm.pumice("inspect", split)
    assert (result.returncode, PATTERN in result.stderr) == (125, True)


@pytest.mark.parametrize("target", [RDNA, CDNA])
def test_damage_is_an_error_that_names_the_archive(split, target):
    data, choose = (archive := archive_of(split, target)).read_bytes(), random.Random(0)
    archive.write_bytes(data[:-9])
    with pytest.raises(pumice.Error, match=rf"{archive.name}: the file is damaged"):
        summary(split)
    for _ in range(400):
        changed = bytearray(data)
        changed[choose.choice([*range(16), *range(64, 80), *range(-230, 0)])] = choose.randrange(
            256
        )
        archive.write_bytes(changed)
        with suppress(pumice.Error):
            summary(split)
