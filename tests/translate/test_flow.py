import pytest

from pumice.binary.code_object import CodeObject
from pumice.compiler.build import Program, compile_program
from pumice.isa.targets import find_target
from pumice.translate.flow import Unit
from pumice.translate.requests import Machine, Source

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
    program = Program(KERNELS, find_target(target), "hip", options=(), headers={}, names=())
    code = CodeObject(compile_program(program).code_object)

    def may_poll(kernel):
        entry = kernel.address + kernel.descriptor.entry_offset
        text, machine = code.segment_at(entry), Machine(target, kernel.descriptor.wave_size)
        return Unit(Source(machine, bytes(text.data), entry - text.address, 0)).may_poll

    assert [name for name, kernel in code.kernels.items() if may_poll(kernel)] == ["waits"]
