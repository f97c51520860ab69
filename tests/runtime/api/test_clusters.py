"""What gfx1250 adds to a launch: clusters and their packet, named barriers, and more room."""

import ctypes
import struct

import numpy as np
import pytest
from ml_dtypes import bfloat16

import pumice
from pumice.runtime.hsa.queue import Queue
from tests.conftest import PROGRAMS
from tests.driver.queues import wait_until
from tests.driver.test_commands import BAD_PACKET, array, at, context_for


@pytest.fixture(scope="module")
def gpu():
    with pumice.Device("gfx1250") as device:
        yield device


@pytest.fixture(scope="module")
def module(gpu):
    return gpu.compile((PROGRAMS / "clusters.hip").read_text())


def places(clusters, size):
    """What the kernel of that name gives, by z, y and x."""
    ids = np.indices(np.multiply(clusters, size)[::-1])[::-1]
    cluster, within = np.divmod(ids, np.reshape(size, (3, 1, 1, 1)))
    flat = within[0] + size[0] * (within[1] + size[1] * within[2])
    return np.stack([*cluster, *within, flat, 0 * flat + np.prod(size) - 1], -1)


def test_a_workgroup_knows_its_place_in_its_cluster(gpu, module):
    out = gpu.zeros((4, 6, 6, 8), "u4")
    module["places"][(6, 6, 4), 1](out, 6, 6, cluster=(2, 3, 2))
    np.testing.assert_array_equal(out.numpy(), places((3, 2, 2), (2, 3, 2)))


def test_a_clusters_barrier_holds_its_workgroups_together(gpu, module):
    before = np.arange(400 * 64, dtype="u4").reshape(-1, 4, 64)
    values = gpu.array(before)
    module["rotate"][400, 64](values, 5, True)
    np.testing.assert_array_equal(values.numpy(), np.roll(before, -5, 1))


@pytest.mark.parametrize(
    ("name", "workgroups", "cluster", "message"),
    [
        ("places", 34, 17, "1 to 16 workgroups"),
        ("places", 4, 0, "1 to 16 workgroups"),
        ("places", 5, 2, "not whole clusters"),
        ("rotate", 4, 2, r"needs a cluster of size \(4, 1, 1\)"),
    ],
)
def test_a_cluster_that_cannot_be_is_an_error(module, name, workgroups, cluster, message):
    with pytest.raises(pumice.Error, match=message):
        module[name][workgroups, 1](None, 0, 0, cluster=cluster)


def test_named_barriers_hold_only_their_members(gpu, module):
    expected = np.arange(128, dtype="u4").reshape(2, 2, 32)
    values = gpu.array(expected)
    module["exchange"][1, 128](values, True)
    for pair, rounds in zip(expected, (3, 6), strict=True):
        for _ in range(rounds):
            pair[:] = 3 * pair[::-1] + 1
    np.testing.assert_array_equal(values.numpy(), expected)


def test_a_workgroup_has_320_kib_of_lds(gpu, module):
    values = gpu.array(before := np.arange(80 << 10, dtype="u4"))
    module["reverse"][1, 256](values)
    np.testing.assert_array_equal(values.numpy(), before[::-1])


def test_a_kernel_may_use_more_than_512_vgprs(gpu, module):
    expected = np.random.default_rng(0).integers(1 << 32, size=(32, 600), dtype="u4")
    values, kernel = gpu.array(expected), module["many_registers"]
    kernel[1, 32](values, 2)
    for n in [*range(600)] * 2:
        expected[:, n] += expected[:, (n + 277) % 600]
    assert kernel._info.vgprs > 600
    np.testing.assert_array_equal(values.numpy(), expected)


def test_the_bundled_clangs_bug_with_bfloat16_constants_is_avoided(gpu, module):
    pairs = gpu.array(np.float32([2, 3]).astype(bfloat16).view("u4"))
    module["add_one"][1, 1](ctypes.c_void_p(pairs.address))
    assert pairs.numpy().view(bfloat16).tolist() == [3, 4]


def vendor_packet(kernel, kernarg, clusters, size, dependency=0):
    """An `hsa_amd_ext_kernel_dispatch_packet_t`, filled in as ROCm's `rocvirtual.cpp` does."""
    header = 1 << 8 | 2 << 9 | 2 << 11  # vendor-specific, with a barrier and the system's scope
    format, dimensions, carveout = 3, 3, 127
    return b"".join(
        [
            struct.pack("<HBB", header, format, dimensions),
            struct.pack("<4H", 32, 1, 1, 0),
            struct.pack("<IHH", *clusters),
            struct.pack("<4B", *size, carveout),
            struct.pack("<II", 0, 0),
            struct.pack("<QQ", kernel._image.address + kernel._info.address, kernarg.ctypes.data),
            struct.pack("<Q", dependency),
        ]
    )


@pytest.mark.parametrize("size", [(1, 1, 1), (2, 1, 3)])
def test_the_vendor_packet_launches_once_its_signal_is_zero(module, size):
    context, expected = context_for("gfx1250"), places((3, 2, 1), size)
    out, kernarg, signal = array(context), array(context), context.signals.create(1)
    out[:], kernarg[:4] = 0, (*at(out), expected.shape[2], expected.shape[1])
    queue, other = (Queue(context.pool, context.signals) for _ in range(2))
    queue.submit(vendor_packet(module["places"], kernarg, (3, 2, 1), size, signal.address))
    other.submit(vendor_packet(module["places"], kernarg, (0, 1, 1), size))
    wait_until(lambda: other.completed)
    assert not queue.completed and not out.any()
    signal.word.value = 0
    wait_until(lambda: queue.completed)
    np.testing.assert_array_equal(out[: expected.size], expected.ravel())
    queue.destroy()
    other.destroy()


@pytest.mark.parametrize(
    ("target", "size"), [("gfx1250", (0, 1, 1)), ("gfx1250", (3, 3, 2)), ("gfx1201", (1, 1, 1))]
)
def test_a_bad_vendor_packet_halts_its_queue(module, target, size):
    context = context_for(target)
    queue = Queue(context.pool, context.signals)
    queue.submit(vendor_packet(module["places"], array(context), (1, 1, 1), size))
    wait_until(lambda: queue.errors)
    assert not queue.completed and (queue.errors == BAD_PACKET) == (target == "gfx1201")
    queue.destroy()
