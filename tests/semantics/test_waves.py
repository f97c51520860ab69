"""Instructions whose meaning shows only among several waves."""

import pytest

import pumice
from tests.conftest import PROGRAMS


@pytest.mark.parametrize("how", range(3), ids=["v", "br", "release_all"])
def test_waves_wait_at_a_semaphore(gpu, how):
    module = gpu.compile((PROGRAMS / "semaphores.hip").read_text())
    seen = gpu.zeros(3, "i4")
    module["hand_over"][1, 4 * gpu.wave_size](gpu.zeros(1, "i4"), seen, how)
    assert list(seen.numpy()) == [7] * 3


def test_a_wave_knows_its_number():
    gpu = pumice.Device("gfx1010")
    module = gpu.compile("""
        __global__ void number(int *out) {
            int wave;
            asm("s_get_waveid_in_workgroup %0" : "=s"(wave));
            out[threadIdx.x] = wave;
        }""")
    out = gpu.zeros(128, "i4")
    module["number"][1, 128](out)
    assert list(out.numpy()) == [n // 32 for n in range(128)]
