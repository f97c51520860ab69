"""Eviction's accounts, against a model that adds everything up afresh."""

import errno

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pumice.driver.config import Config
from pumice.driver.state import vram
from pumice.driver.state.gpu import make_gpus
from pumice.driver.state.memory import Buffer
from pumice.native.uapi import MemoryFlag

SIZE = 10
steps = st.tuples(
    st.sampled_from(["hold", "release", "restore"]), st.integers(0, 2), st.integers(0, 7)
)


@given(st.lists(steps, max_size=40))
def test_vram_holds_just_the_buffers_of_the_processes_that_are_not_evicted(script):
    gpus, memory = make_gpus(Config(("gfx90a", "gfx90a"), 1, SIZE)), vram.Vram()
    buffers = [Buffer(gpus[n % 2], n + 1, MemoryFlag.VRAM) for n in range(8)]
    held, is_evicted = [[], [], []], [False] * 3
    tenants = [vram.Tenant(lambda now, _, n=n: is_evicted.__setitem__(n, now)) for n in range(3)]
    for tenant in tenants:
        memory.add(tenant)

    def total(gpu, among):
        return sum(buffer.size for buffer in set(among) if buffer.gpu is gpu)

    for action, n, index in script:
        buffer = buffers[index]
        if action == "restore":
            for tenant in tenants:
                tenant.since -= 10**9  # each has had its turn
            memory.restore(tenants[n])
            assert not is_evicted[n]
        elif action == "release" and buffer in held[n]:
            memory.release(tenants[n], buffer)
            held[n].remove(buffer)
        elif total(buffer.gpu, [*held[n], buffer]) > SIZE:
            with pytest.raises(OSError, match=f"Errno {errno.ENOMEM}"):
                memory.hold(tenants[n], buffer)
        else:
            memory.hold(tenants[n], buffer)
            held[n].append(buffer)
        resident = [each for n in range(3) if not is_evicted[n] for each in held[n]]
        for gpu in gpus:
            assert gpu.vram_used == total(gpu, resident) <= SIZE
    for tenant in tenants:
        memory.remove(tenant)
    assert [gpu.vram_used for gpu in gpus] == [0, 0]
