"""With no --gpu, a program runs on a target that it has code for."""

import shlex
import shutil

import pytest

from pumice.binary.choice import best_target
from tests.conftest import PROGRAMS
from tests.rocm import CDNA, ROCM, pumice


@pytest.mark.parametrize(
    ("built", "expected"),
    [
        ("", "gfx1030"),
        ("gfx90a,gfx1030", "gfx1030"),
        ("gfx10-3-generic", "gfx1030"),
        ("amdgcnspirv,gfx90a", "gfx1030"),
        ("gfx803,gfx906,gfx1036", "gfx906"),
        ("gfx11-generic", "gfx1100"),
        ("gfx90a:xnack+", "gfx90a:xnack+"),
        ("gfx906:sramecc-:xnack-", "gfx906:sramecc-"),
        ("gfx1030,gfx908 gfx908,gfx90a", "gfx908"),
        ("gfx908 gfx1030", "gfx908"),
        ("gfx701", "gfx1030"),
    ],
)
def test_the_choice(built, expected):
    assert best_target([each.split(",") for each in built.split()]).full_name == expected


@pytest.fixture(scope="module")
def program(hipcc):
    return hipcc("troubles.hip", targets=[CDNA])


def test_each_program_of_a_script_gets_its_own(hipcc, program, tmp_path):
    other = hipcc("troubles.hip", targets=["gfx90a", "gfx1100"])
    name = "rocminfo | grep -om1 'gfx[0-9a-f]*'"
    script = f"{name}; {program} count >&2; {name}; {other} count >&2"
    (tmp_path / "script").write_text(f"{shlex.join(ROCM)} sh -ec {shlex.quote(script)}")
    result = pumice("run", "sh", tmp_path / "script")
    assert (result.returncode, result.stdout.split()[-1]) == (0, CDNA)
    assert "pumice" not in result.stderr


def test_a_library_that_is_opened_later(rocm, hipcc, tmp_path):
    library = hipcc("troubles.hip", "-shared", "-fPIC", targets=[CDNA])
    shutil.copy(library, tmp_path / "libkernels.so")
    rocm.tool("gcc", PROGRAMS / "opens_later.c", "-o", tmp_path / "host")
    result = pumice("check", "--", *ROCM, "./host", "count", cwd=tmp_path)
    assert (result.returncode, result.stderr) == (0, "pumice: 0 findings in 1 kernel\n")
