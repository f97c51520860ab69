"""The GPU reaches no host memory that is not mapped for it, whatever lies beside that."""

import re

import pytest

from tests.conftest import PROGRAMS
from tests.rocm import TIERS

ACCESSES = [
    "store_row",
    "load_row",
    "scalars",
    "unaligned",
    "rows",
    "column",
    "gather",
    "wide_gather",
    "scatter",
]


def assert_faults(rocm, hipcc, target, scene, culprit, **options):
    result = rocm.on_gpu(target, hipcc("host_memory.hip", "-O2"), scene, **options)
    assert result.stdout == "within bounds\n", result.stderr
    assert re.match(rf"pumice: {culprit}.* which is not mapped for the GPU", result.stderr)


@pytest.mark.parametrize("scene", ACCESSES)
def test_every_lane_is_checked(rocm, hipcc, scene):
    assert_faults(rocm, hipcc, rocm.CDNA, scene, "kernel", environment=TIERS["threaded"])
    for target in rocm.TARGETS:
        assert_faults(rocm, hipcc, target, scene, "kernel", environment=TIERS["compiled"])


@pytest.mark.parametrize("scene", ["free", "realloc", "heap"])
def test_what_the_allocator_gives_back_is_closed(rocm, hipcc, scene):
    assert_faults(rocm, hipcc, rocm.CDNA, scene, "kernel")


@pytest.mark.parametrize("scene", ["short_copy", "long_copy"])
def test_a_copy_that_faults_is_reported(rocm, hipcc, scene):
    assert_faults(rocm, hipcc, rocm.CDNA, scene, "a copy")


def test_watching_the_allocator_leaves_dlerror_its_text(rocm, tmp_path):
    """With these variables, glibc spoils what is freed at once."""
    rocm.tool("gcc", PROGRAMS / "driver/dlerror.c", "-o", program := tmp_path / "program")
    strict = ["env", "GLIBC_TUNABLES=glibc.malloc.tcache_count=0", "MALLOC_PERTURB_=165"]
    result = rocm.on_gpu(rocm.RDNA, *strict, program)
    assert (result.returncode, result.stdout) == (0, rocm.tool(program))
    assert result.stdout.count("libabsent.so: cannot open") == 2
