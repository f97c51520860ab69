"""What a launch promises. test_triton.py runs this in a process of its own, with --pumice-gpu."""

import mmap
import re
import threading
from collections import namedtuple

import numpy as np
import pytest
import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

import pumice
from pumice.isa.targets import find_target

DTYPES = """bool int8 uint8 int16 uint16 int32 uint32 int64 uint64 float16 bfloat16 float32 float64
    float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz"""
Pair = namedtuple("Pair", "pointer amount")


@triton.jit(do_not_specialize=["rows", "columns"])
def copy(to, source, to_strides, source_strides, rows, columns):
    row, column = tl.arange(0, 16)[:, None], tl.arange(0, 16)[None, :]
    mask = (row < rows) & (column < columns)
    values = tl.load(source + row * source_strides[0] + column * source_strides[1], mask)
    tl.store(to + row * to_strides[0] + column * to_strides[1], values, mask)


def assign(to, source):
    copy[(1,)](to, source, to.stride(), source.stride(), *to.shape)


@triton.jit
def increment(x, n, BLOCK: tl.constexpr):
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x + places, tl.load(x + places, places < n) + 1, places < n)


def test_each_test_has_the_target_in_its_name(request):
    target = triton.runtime.driver.active.get_current_target()
    assert target.arch == find_target(request.node.callspec.id).name


@pytest.mark.parametrize("name", DTYPES.split())
def test_every_dtype(name):
    dtype = getattr(torch, name)
    bits = torch.randint(0, 2 if name == "bool" else 256, (3, 5 * dtype.itemsize)).byte()
    out = torch.zeros_like(bits)
    assign(out.view(dtype), bits.view(dtype))
    assert torch.equal(out, bits)


def test_views_with_strides_and_offsets():
    source, out = torch.rand(20, 30), torch.zeros(12, 12)
    assign(out[1:8, 3:8], source[3:13:2, 1:22:3].T)
    assign(out[9:, :2], source[5, 7].expand(3, 2))
    expected = torch.zeros(12, 12)
    expected[1:8, 3:8], expected[9:, :2] = source[3:13:2, 1:22:3].T, source[5, 7]
    assert torch.equal(out, expected)


def test_a_store_through_one_argument_shows_in_another():
    @triton.jit
    def relay(first, second):
        tl.store(first + 4, 7)
        tl.debug_barrier()
        tl.store(second + 2, tl.load(second + 1, volatile=True) + 1)

    array = np.zeros(9, "i4")
    relay[(1,)](torch.from_numpy(array[1:6]), torch.from_numpy(array[4:]))
    assert array.tolist() == [0, 0, 0, 0, 0, 7, 8, 0, 0]


def test_scalars_tuples_and_none():
    @triton.jit
    def store(reals, pair, absent, flag, big, byte: tl.int8, half: tl.float16, brain: tl.bfloat16):
        tl.store(reals, half)
        tl.store(reals + 1, brain)
        tl.store(pair.pointer, pair.amount)
        tl.store(pair.pointer + 1, tl.where(flag, big, 0))
        tl.store(pair.pointer + 2, byte)
        if absent is not None:
            tl.store(absent, 0)

    reals, integers = torch.zeros(2), torch.zeros(3, dtype=torch.int64)
    store[(1,)](reals, Pair(integers, -5), None, True, 1 << 40, -3, 1e9, -2.5)
    assert reals.tolist() == [float("inf"), -2.5]
    assert integers.tolist() == [-5, 1 << 40, -3]


def test_reinterpreted_empty_and_large_tensors():
    x = torch.zeros(3, dtype=torch.int32)
    increment[(1,)](triton.reinterpret(x, tl.float32), 3, 64)
    assert x.view(torch.float32).tolist() == [1, 1, 1]
    increment[(0,)](torch.zeros(0), 0, 64)
    increment[(1,)](torch.zeros(0), 0, 64)
    for large in torch.zeros(9 << 20), torch.zeros(4).share_memory_():
        increment[(1,)](large[-3:], 3, 64)
        assert large.sum() == large[-3:].sum() == 3


@pytest.mark.parametrize("dtype", [torch.int8, torch.int16, torch.int64])
def test_copies_that_threads_share_and_launches_reuse(dtype):
    @triton.jit
    def raise_odd(x, n):
        places = tl.program_id(0) * 4096 + tl.arange(0, 4096)
        values = tl.load(x + places, places < n)
        tl.store(x + places, values + (values & 1), places < n)

    for least in (0, 1):
        x = torch.randint(least, 64, (300_001,), dtype=dtype) | least
        expected = x + (x & 1)
        raise_odd[(74,)](x, len(x))
        assert torch.equal(x, expected)


@pytest.mark.filterwarnings("ignore:The given buffer is not writable")
def test_a_tensor_in_read_only_memory(tmp_path):
    (tmp_path / "weights").write_bytes(np.arange(15, dtype="f4").tobytes())
    with (tmp_path / "weights").open("rb") as file:
        pages = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
    assign(out := torch.zeros(3, 5), torch.frombuffer(pages, dtype=torch.float32).view(3, 5))
    assert out.flatten().tolist() == list(range(15))


def test_threads_keep_each_others_stores():
    x = torch.zeros(2, 4)

    def count():
        for _ in range(2000):
            x[1] += 1

    increment[(1,)](x[0], 4, 64)
    (thread := threading.Thread(target=count)).start()
    for _ in range(99):
        increment[(1,)](x[0], 4, 64)
    thread.join()
    assert x.tolist() == [[100] * 4, [2000] * 4]


def test_a_tensor_descriptor_from_the_host():
    @triton.jit
    def move(to, source):
        to.store([0, 0], source.load([8, 0]))

    source, out = torch.rand(12, 16), torch.ones(8, 16)
    move[(1,)](*(TensorDescriptor.from_tensor(each, [8, 16]) for each in (out, source)))
    assert torch.equal(out, torch.cat([source[8:], torch.zeros(4, 16)]))


def test_addresses_that_a_kernel_stores_and_another_follows():
    @triton.jit
    def note(table, x):
        tl.store(table, (x + 1).to(tl.int64))

    @triton.jit
    def follow(table):
        tl.store(tl.load(table).to(tl.pointer_type(tl.float32)), 5)

    table, x = torch.zeros(1, dtype=torch.int64), torch.zeros(3)
    note[(1,)](table, x)
    assert table.item() == x[1:].data_ptr()
    follow[(1,)](table)
    assert x.tolist() == [0, 5, 0]


configs = [triton.Config({"BLOCK": size}) for size in (64, 256)]
tuned = triton.autotune(configs, key=["n"], restore_value=["x"])(increment)


def test_autotuning_starts_anew_on_each_target():
    assert not tuned.cache
    tuned[lambda meta: (triton.cdiv(300, meta["BLOCK"]),)](x := torch.zeros(300), 300)
    assert x.tolist() == [1] * 300
    assert all(0 < times[0] < float("inf") for times in tuned.configs_timings.values())


def test_do_bench_runs_and_times():
    x = torch.zeros(4)
    assert 0 < triton.testing.do_bench(lambda: increment[(1,)](x, 4, 64), warmup=1, rep=5) < 5000
    assert x[0] >= 8


def test_too_much_lds_is_tritons_own_error():
    compiled = increment.warmup(torch.float64, 4, 64, grid=(1,))
    compiled.metadata = compiled.metadata._replace(shared=1 << 20)
    with pytest.raises(triton.OutOfResources, match="shared memory"):
        increment[(1,)](torch.zeros(4).double(), 4, 64)


def test_a_cooperative_grid_must_fit():
    increment[(2,)](x := torch.zeros(128), 128, 64, launch_cooperative_grid=True)
    assert x.sum() == 128
    with pytest.raises(pumice.Error, match="cooperative grid of 100,000 programs of increment"):
        increment[(100_000,)](x, 128, 64, launch_cooperative_grid=True)


def test_device_print(capfd):
    @triton.jit
    def show(x):
        tl.device_print("x", tl.load(x + tl.arange(0, 64)))

    show[(1,)](torch.arange(64) / 2, num_warps=1)
    found = re.findall(r"pid \(0, 0, 0\) idx \( ?(\d+)\) x: (\S+)", capfd.readouterr().out)
    assert sorted((int(n), float(x)) for n, x in found) == [(n, n / 2) for n in range(64)]


def test_device_assert_raises_and_later_launches_work(capfd):
    @triton.jit(debug=True)
    def positive(x):
        tl.device_assert(tl.load(x) > 0, "x is not positive")

    with pytest.raises(RuntimeError, match="kernel positive trapped"):
        positive[(1,)](torch.zeros(1))
    assert "x is not positive" in "".join(capfd.readouterr())
    positive[(1,)](torch.ones(1))


def test_a_tensor_that_is_elsewhere_is_refused():
    with pytest.raises(pumice.Error, match=r"argument 1.* of increment is a tensor on meta"):
        increment[(1,)](torch.zeros(4, device="meta"), 4, 64)
