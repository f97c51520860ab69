"""PM4's commands and SDMA's packets, laid out as ROCr, tinygrad and Linux's headers have them."""

import operator
import struct
from contextlib import contextmanager

import numpy as np
import pytest

import pumice
from pumice.binary.descriptor import Property
from pumice.native.uapi import QUEUE_TYPE_PM4
from pumice.runtime.hsa import packets
from pumice.runtime.hsa.gpu import gpu_of
from pumice.runtime.hsa.queue import Queue
from pumice.runtime.thunk.kfd import open_thunk
from tests.conftest import PROGRAMS
from tests.driver.queues import Ring, run_packets, wait_until

NOP, DISPATCH_DIRECT, DISPATCH_INDIRECT, ATOMIC_MEM, COND_EXEC = 0x10, 0x15, 0x16, 0x1E, 0x22
PRED_EXEC, WRITE_DATA, WAIT_REG_MEM, INDIRECT_BUFFER, COPY_DATA = 0x23, 0x37, 0x3C, 0x3F, 0x40
RELEASE_MEM, DMA_DATA, SET_SH_REG, SET_UCONFIG_REG, WAIT_REG_MEM64 = 0x49, 0x50, 0x76, 0x79, 0x93
BAD_PACKET = 1 << 20 - 1
COMPARISONS = dict(enumerate([operator.lt, operator.le, operator.eq, operator.ne], 1))
COMPARISONS |= {0: lambda *_: True, 5: operator.ge, 6: operator.gt}


def context_for(name):
    return gpu_of(thunk := open_thunk(None), thunk.agents_for(name)[0])


@pytest.fixture
def context():
    return context_for("gfx942")


def array(context, count=1024, kind="u4"):
    return np.asarray(context.pool.allocate(count * np.dtype(kind).itemsize)).view(kind)


def at(values, index=0):
    return wide(values.ctypes.data + index * values.itemsize)


def wide(value):
    return value % 2**32, value >> 32


def dwords(*values):
    return struct.pack(f"<{len(values)}I", *values)


def pm4(opcode, *body):
    return dwords(3 << 30 | len(body) - 1 << 16 | opcode << 8, *body)


def write(values, index, *data):
    return pm4(WRITE_DATA, 2 << 8, *at(values, index), *data)


def in_buffer(context, commands):
    buffer = array(context, len(commands) // 4)
    buffer[:] = np.frombuffer(commands, "u4")
    return buffer


@contextmanager
def submitted(context, commands, how):
    """Gives the function that waits for their end, and then gives the queue's errors."""
    if how == "ring":
        with Ring(context, QUEUE_TYPE_PM4) as ring:
            ring.submit(commands)
            yield ring.finish
        return
    queue, buffer = Queue(context.pool, context.signals), in_buffer(context, commands)
    queue.submit(packets.run_commands(buffer.ctypes.data, len(commands)))
    yield lambda: wait_until(lambda: queue.completed or queue.errors) or queue.errors
    queue.destroy()


def run(context, commands, how):
    with submitted(context, commands, how) as finish:
        return finish()


both_ways = pytest.mark.parametrize("how", ["ring", "inside AQL"])


def registers_for(kernel, kernarg, granule):
    descriptor = kernel._info.descriptor
    entry = kernel._image.address + kernel._info.address + descriptor.entry_offset
    scratch = -(-descriptor.scratch_size * descriptor.wave_size // granule)
    user = [0] * descriptor.user_sgprs()[0][Property.KERNARG_POINTER] + [*at(kernarg)]
    values = {
        0x207: (64, 1, 1),
        0x20C: wide(entry >> 8),
        0x212: (descriptor.rsrc1, descriptor.rsrc2 | -(-descriptor.lds_size // 512) << 15),
        0x218: (scratch << 12,),
        0x240: user,
    }
    return b"".join(pm4(SET_SH_REG, first, *each) for first, each in values.items())


@both_ways
@pytest.mark.parametrize(("name", "granule", "go"), [("gfx942", 1024, 5), ("gfx1100", 256, 0x8005)])
def test_registers_launch_a_kernel(name, granule, go, how):
    context = context_for(name)
    out, marked, counts, kernarg = (array(context) for _ in range(4))
    kernarg[:7], counts[:3] = (*at(out), 17, 0, *at(marked), 9), (100, 1, 1)
    with pumice.Device(name) as gpu:
        module = gpu.compile((PROGRAMS / "driver/commanded.hip").read_text())
        commands = [
            registers_for(module["reverse"], kernarg, granule),
            pm4(DISPATCH_DIRECT, 3, 2, 1, go),
            pm4(COPY_DATA, 2 | 2 << 8, *at(out, 320), *at(out, 400)),
            registers_for(module["mark"], kernarg[4:], granule),
            pm4(DISPATCH_INDIRECT, *at(counts), go | 1 << 5),  # which counts threads
        ]
        assert not run(context, b"".join(commands), how)
    assert out[:384].tolist() == np.arange(384).reshape(6, 64)[:, ::-1].ravel().tolist()
    assert (out[400], marked.tolist()) == (383, [9] * 100 + [0] * 924)


@both_ways
def test_commands_move_data(context, how):
    words = array(context)
    commands = [
        dwords(0x8000_0000, 0xFFFF_1000),  # two kinds of filler
        write(words, 0, 1, 2, 3),
        pm4(ATOMIC_MEM, 39, *at(words), 7, 8, 0, 0, 0),  # a wide swap
        pm4(COPY_DATA, 6 | 2 << 8 | 1 << 16, 0, 0, *at(words, 4)),  # of its result
        pm4(ATOMIC_MEM, 0x4F, *at(words, 2), 10, 0, 0, 0, 0),  # a narrow sum
        pm4(DMA_DATA, 3 << 29 | 3 << 20, *at(words), *at(words, 6), 12),
        pm4(DMA_DATA, 2 << 29, 5, 0, *at(words, 9), 8),  # a fill
        pm4(RELEASE_MEM, 0x528, 1 << 29, *at(words, 11), 6, 99, 0),
        pm4(RELEASE_MEM, 0x528, 3 << 29, *at(words, 14), 0, 0, 0),  # the clock
    ]
    assert not run(context, b"".join(commands), how)
    assert words[:14].tolist() == [7, 8, 13, 0, 1, 2, 7, 8, 13, 5, 5, 6, 0, 0]
    assert words[14:16].any()


@both_ways
def test_commands_are_skipped_and_called(how):
    context = context_for("mi300a")
    words = array(context)
    last = in_buffer(context, write(words, 5, 1))
    first = in_buffer(context, write(words, 4, 1) + pm4(INDIRECT_BUFFER, *at(last), 5 | 1 << 20))
    commands = [
        pm4(PRED_EXEC, 1 << 29 | 5) + write(words, 0, 1),  # on the sixth XCC
        pm4(PRED_EXEC, 1 << 30 | 5) + write(words, 1, 1),  # and on the seventh, which it lacks
        pm4(COND_EXEC, *at(words, 0), 0, 5) + write(words, 2, 1),
        pm4(COND_EXEC, *at(words, 1), 0, 5) + write(words, 3, 1),
        pm4(INDIRECT_BUFFER, *at(first), len(first)) + write(words, 6, 1),
    ]
    assert not run(context, b"".join(commands), how)
    assert words[:7].tolist() == [1, 0, 1, 0, 1, 1, 1]


@both_ways
def test_a_wait_goes_on_where_it_stopped(context, how):
    words = array(context)
    commands = [
        pm4(ATOMIC_MEM, 0x4F, *at(words), 1, 0, 0, 0, 0),
        pm4(WAIT_REG_MEM, 3 | 1 << 6, 0x106, 0x107, 1, 1, 4),  # for a register
        pm4(WAIT_REG_MEM, 5 | 1 << 4, *at(words, 1), 2, 0xFF, 4) + write(words, 4, 1),
        pm4(WAIT_REG_MEM64, 3 | 1 << 4, *at(words, 2), 0, 1, *wide(2**64 - 1), 4),
        write(words, 5, 1),
    ]
    with submitted(context, b"".join(commands), how) as finish:
        for stage, index, value in (([0, 0], 1, 3), ([1, 0], 3, 1)):
            wait_until(lambda stage=stage: words[0] and words[4] == stage[0])
            assert not run(context, pm4(NOP, 0), how)  # another queue has had its turn
            assert words[4:6].tolist() == stage
            words[index] = value
        assert not finish()
    assert words[[0, 4, 5]].tolist() == [1, 1, 1]


def test_a_command_may_wrap_round_the_ring(context):
    words = array(context)
    with Ring(context, QUEUE_TYPE_PM4) as ring:
        for part in np.arange(900).reshape(3, 300).tolist() * 2:
            ring.submit(write(words, part[0], *(words[part] + part)))
            assert not ring.finish()
    assert words[:900].tolist() == list(range(0, 1800, 2))


@both_ways
@pytest.mark.parametrize(
    "command", [pm4(SET_UCONFIG_REG, 0x200, 0), pm4(SET_SH_REG, 0x27F, 0, 0), pm4(DMA_DATA, 0)]
)
def test_a_command_that_is_not_supported_is_named(context, command, how, capfd):
    assert run(context, command, how) == BAD_PACKET
    assert f"(opcode {command[1]:#04x}) is invalid or not supported" in capfd.readouterr().err


@pytest.mark.parametrize("function", COMPARISONS)
@pytest.mark.parametrize("value", [4, 5, 0x8000_0000])
def test_the_copy_engine_polls_with_each_comparison(context, function, value):
    words, holds = array(context), COMPARISONS[function]
    words[0] = value | 0x100
    poll = dwords(8 | function << 28 | 1 << 31, *at(words), 5, 0xFFFF_F0FF, 0xFFF_0004)
    with Ring(context) as ring:
        ring.submit(dwords(5, *at(words, 1), 1) + poll)
        wait_until(lambda: words[1])
        assert not run_packets(context, dwords(0))
        assert ring.is_empty == holds(value, 5)
        words[0] = next(each for each in (4, 5, 6) if holds(each, 5))
        assert not ring.finish()


@pytest.mark.parametrize("size", [64, 400_001, (3 << 20) + 7])
def test_the_copy_engine_broadcasts_and_swaps(context, size):
    source, first, second, other = buffers = [array(context, size + 64, "u1") for _ in range(4)]
    one, two = np.random.default_rng(0).integers(1, 256, (2, size), "u1")
    source[:], other[:] = np.pad(one, (0, 64)), np.pad(two, (0, 64))
    broadcast = dwords(1 | 1 << 27, size - 1, 0, *at(source), *at(first), *at(second))
    swap = dwords(1 | 9 << 8, size - 1, 0, *at(source), *at(other))
    assert not run_packets(context, broadcast + swap + dwords(0))  # which is read after their end
    for buffer, expected in zip(buffers, (two, one, one, one), strict=True):
        assert np.array_equal(buffer, np.pad(expected, (0, 64)))


def test_the_copy_engine_writes_fills_and_counts(context):
    words = array(context)
    data = [
        dwords(2, *at(words), 2, 1, 2, 3),
        dwords(11, *at(words, 3), 0xAB, 4),  # five bytes
        dwords(11 | 2 << 30, *at(words, 5), 9, 4),  # two dwords
        dwords(10 | 47 << 25, *at(words), *wide(2**64 - 2), 0, 0, 0),
    ]
    assert not run_packets(context, b"".join(data))
    assert words[:8].tolist() == [2**32 - 1, 1, 3, 0xABAB_ABAB, 0xAB, 9, 9, 0]
    assert run_packets(context, dwords(5 | 2 << 8, *at(words), 0, 0)) == BAD_PACKET  # gfx1250's


def test_gfx1250s_copy_engine_has_wide_polls_and_fences():
    context = context_for("gfx1250")
    words = array(context, kind="u8")
    cache_control = dwords(17 | 1 << 8, 0, 0, 0, 0, 0xFF)
    poll = dwords(8 | 5 << 8 | 3 << 28, *at(words), *wide(1 << 32), *wide(2**64 - 1), 0)
    fences = [dwords(5 | 2 << 8, *at(words, n), *wide(n << 40)) for n in (1, 2)]
    with Ring(context) as ring:
        ring.submit(cache_control + fences[0] + poll + fences[1])
        wait_until(lambda: words[1])
        assert not run_packets(context, dwords(0))
        assert not words[2]
        words[0] = 1 << 32
        assert not ring.finish()
    assert words[:3].tolist() == [1 << 32, 1 << 40, 2 << 40]


@pytest.mark.parametrize("size", [64, 400_001])
def test_gfx1250s_copy_waits_for_one_signal_and_counts_another_down(size):
    context = context_for("gfx1250")
    source, copy, signals = array(context, size, "u1"), array(context, size, "u1"), array(context)
    source[:], copy[:], signals[:4] = np.arange(size) % 255 + 1, 0, (1, 0, 1, 0)
    wait, signal = (3, *at(signals), 0, 0, *wide(2**64 - 1)), (0x70, *at(signals, 2), 1, 0)
    with Ring(context) as ring:
        ring.submit(dwords(1 | 3 << 30, *wait, size - 1, 0, *at(source), *at(copy), *signal))
        assert not run_packets(context, dwords(0))
        assert not copy.any()
        signals[0] = 0
        wait_until(lambda: not signals[2])
        assert np.array_equal(copy, source)
        assert not ring.finish()
