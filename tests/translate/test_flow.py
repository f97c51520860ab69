import pytest

from tests.translate.units import units

KERNELS = """
#define LOAD(p) __hip_atomic_load(p, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT)

extern "C" __global__ void waits(int *flags) {
    while (!LOAD(&flags[threadIdx.x])) {}
}

extern "C" __global__ void looks_once(int *flags, int *out, int n) {
    int step = LOAD(&flags[threadIdx.x]);
    for (int i = 0; i < n; i += step) out[i] += i;
}

extern "C" __global__ void synchronizes(int *out, int n) {
    for (int i = 0; i < n; i++) {
        out[threadIdx.x] += out[i];
        __syncthreads();
    }
}
"""


@pytest.mark.parametrize("target", ["gfx803", "gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1200"])
def test_only_a_loop_that_looks_beyond_its_workgroup_may_poll(target):
    assert [name for name, unit in units(KERNELS, target).items() if unit.may_poll] == ["waits"]
