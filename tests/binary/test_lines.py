import json
import random
from os.path import normpath

import pytest

from pumice.binary.elf import Elf
from pumice.binary.files import code_objects_for
from pumice.binary.lines import Origin, Sources, origin_of
from tests.rocm import RDNA


@pytest.mark.parametrize(
    ("file", "origin"),
    [
        ("/home/ada/solver/include/kernels.h", Origin.USER),
        ("/usr/src/app/main.hip", Origin.USER),
        ("/usr/include/rocprim/block/block_scan.hpp", Origin.LIBRARY),
        ("/opt/rocm-6.4.1/include/thrust/pair.h", Origin.LIBRARY),
        ("/venv/lib/python3.12/site-packages/torch/include/c10/util/Half.h", Origin.LIBRARY),
        ("/opt/rocm/include/hip/amd_detail/amd_hip_atomic.h", Origin.TOOLCHAIN),
        ("/usr/lib/llvm-17/lib/clang/17/include/__clang_hip_math.h", Origin.TOOLCHAIN),
        ("/venv/lib/python3.12/site-packages/triton/language/standard.py", Origin.TOOLCHAIN),
        (None, Origin.UNKNOWN),
    ],
)
def test_a_file_is_the_users_unless_it_is_installed(file, origin):
    assert origin_of(file) is origin


def symbolized(rocm, file, addresses):
    words = "\n".join(map(hex, addresses))
    output = rocm.tool("llvm-symbolizer-22", "--output-style=JSON", "-e", file, input=words)
    frames = (json.loads(line)["Symbol"] for line in output.splitlines())
    return [[(normpath(e["FileName"]), e["Line"]) for e in each if e["Line"]] for each in frames]


def assert_it_agrees_with_llvm(rocm, file):
    data = file.read_bytes()
    (text,), sources = Elf(memoryview(data)).named(".text"), Sources(data)
    addresses = range(text.address, text.address + len(text.data), 4)
    found = [place.lines if place else [] for place in map(sources.place_at, addresses)]
    assert found == symbolized(rocm, file, addresses)
    assert max(map(len, found)) >= 3


def test_a_kernels_inlined_lines_are_llvms(rocm, hipcc, tmp_path):
    (code,) = code_objects_for(RDNA, hipcc("counted.hip", "-g", "-O2"))
    (tmp_path / "code").write_bytes(code.data)
    assert_it_agrees_with_llvm(rocm, tmp_path / "code")


@pytest.mark.parametrize("flags", [("-gdwarf-4",), ("-gdwarf-5", "-gz")])
def test_gccs_inlined_lines_are_llvms(rocm, tmp_path, flags):
    (tmp_path / "sort.cpp").write_text(
        "#include <algorithm>\nvoid sort(int *x) { std::sort(x, x + 99); }"
    )
    rocm.tool("g++", "-O2", "-shared", *flags, tmp_path / "sort.cpp", "-o", tmp_path / "sort")
    assert_it_agrees_with_llvm(rocm, tmp_path / "sort")


def test_damaged_dwarf_gives_no_error(rocm, hipcc):
    data = code_objects_for(RDNA, hipcc("counted.hip", "-g", "-O2"))[0].data
    elf, dice = Elf(memoryview(data)), random.Random(0)
    (text,) = elf.named(".text")
    for section in 4 * [each for each in elf.sections if each.name.startswith(".debug")]:
        damaged = bytearray(data)
        for _ in range(3):
            damaged[section.offset + dice.randrange(min(len(section.data), 300))] ^= 0x9F
        frames = Sources(bytes(damaged)).frames_at(text.address + 16)
        assert all(isinstance(each.line.number, int) for each in frames)
