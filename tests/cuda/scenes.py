"""What the CUDA back end must get right, in a process of its own.

scenes.py TARGET CODE_OBJECT [SCENE...]
"""

import contextlib
import ctypes
import inspect
import io
import sys
import time

import numpy as np
import pytest

import pumice

LANES = np.arange(64)


def accesses_may_be_misaligned(gpu, module):
    data = np.random.default_rng(0).integers(256, size=64 * 17 + 16, dtype="u1")
    for shift in (0, 3):
        out, places = gpu.zeros(len(data), "u1"), 17 * LANES[:, None] + shift + np.arange(16)
        module["misaligned"][1, 64](out, gpu.array(data), shift)
        expected = np.zeros_like(data)
        expected[places] = data[places] ^ 1
        assert (out.numpy() == expected).all()


def lds_out_of_range_reads_zeros(gpu, module):
    for far, expected in ((0, 77), (15_000, 5), (-100, 5)):
        module["beyond_lds"][1, 64](out := gpu.zeros(64, "i4"), far)
        assert (out.numpy() == expected).all()


def calls_recurse_and_take_any_pointer(gpu, module):
    module["anywhere"][1, 64](out := gpu.zeros(64, "i4"))
    numbers = np.array([0, 1, 1, 2, 3, 5, 8, 13, 21])[LANES % 9]
    assert (out.numpy() == 1100 + numbers * np.array([2, 3, 1])[LANES % 3]).all()


def registers_can_be_indexed(gpu, module):
    data = np.random.default_rng(0).integers(1000, size=64, dtype="i4")
    module["indexed"][1, 50](out := gpu.zeros(50, "i4"), gpu.array(data), 6)
    assert (out.numpy() == np.where(data % 16 == 6, -1, data[data % 16] * LANES)[:50]).all()


def lanes_push(gpu, module):
    size = gpu.wave_size
    module["push"][1, size](out := gpu.zeros(size, "i4"))
    assert (out.numpy()[LANES[:size] * 5 % size] == LANES[:size]).all()


def estimates_are_within_one_ulp(gpu, module, step=0x20003):
    special = np.array([0, -0.0, 1e-40, -1e-40, np.inf, -np.inf, np.nan, -1], "f4")
    x = np.concatenate([special, np.arange(0x800000, 0x7E800000, step, "u4").view("f4")])
    x = x[: len(x) // 256 * 256]
    module["estimates"][len(x) // 256, 256](out := gpu.zeros((len(x), 3), "f4"), gpu.array(x))
    with np.errstate(all="ignore"):
        x = np.where(abs(x) < 2.0**-126, x * 0, x).astype("f8")
        exact, got = np.stack([1 / x, np.sqrt(x), 1 / np.sqrt(x)], 1), out.numpy()
    np.testing.assert_array_equal(got[:7], exact[:7])
    assert (abs(got[8:] - exact[8:]) <= np.spacing(exact[8:].astype("f4"))).all()


def a_release_publishes_earlier_stores(gpu, module, blocks=12):
    values = gpu.zeros((blocks + 1, 128), "i4")
    module["chain"][blocks, 128](values, gpu.zeros(blocks, "i4"))
    assert (values.numpy() == np.arange(blocks + 1)[:, None]).all()


def the_host_goes_on_while_a_kernel_waits_for_it(gpu, module):
    """NVIDIA's driver would wait for that kernel, both to load another and to unpin memory."""
    flag, out = gpu.zeros(1, "i4", kind="pinned"), gpu.zeros(64, "i4")
    release, large = np.asarray(flag), gpu.zeros(1 << 20, "i4", kind="pinned")
    module["wait_for"][1, 1](flag)
    module["fill"][1, 64](out)
    time.sleep(1)
    del large
    assert not gpu.default_stream.done
    gpu.stream().record().synchronize()
    release[0] = 1
    assert (out.numpy() == 9).all()


def a_grid_may_be_taller_than_cudas(gpu, module):
    module["tall"][(1, 66_000), 1](out := gpu.zeros(66_000, "i4"))
    assert (out.numpy() == np.arange(66_000)).all()


def every_kind_of_memory_is_reached_through_a_pointer(gpu, module):
    arrays = [gpu.array([7], "i4", kind=kind) for kind in ("device", "pinned", "managed")]
    arrays.append(gpu.from_dlpack(np.array([7], "i4")))
    module["follow"][1, 4](gpu.array([each.address for each in arrays], "u8"))
    assert [each[0] for each in arrays] == [8] * 4


def the_host_and_the_gpu_take_turns_with_vram(gpu, module):
    values = gpu.array(expected := np.arange(1 << 17, dtype="i4"))
    for turn in range(3):
        module["increment"][4, 64](values[100_000:])
        values[turn::50_000] = expected[turn::50_000] = -turn
        expected[100_000:100_256] += np.arange(256) != turn
        assert values[100_100] == expected[100_100]
    assert (values.numpy() == expected).all()


def a_failure_stops_what_was_queued_behind_it(gpu, module):
    values, flags = gpu.zeros(64, "i4"), gpu.array(LANES == 40, "i4")
    module["increment"][1, 64](values)
    for name, argument, text in (
        ("increment", None, "memory fault at address 0x[08]0?$"),
        ("follow", gpu.array([flags.address] * 63 + [0x1230], "u8"), "at address 0x1230"),
        ("give_up", flags, "trapped"),
    ):
        module[name][1, 64](argument)
        module["increment"][1, 64](values)
        with pytest.raises(pumice.Error, match=f"kernel {name} .*{text}"):
            gpu.synchronize()
    module["increment"][1, 64](values)
    assert (values.numpy() == 2).all()


def many_waves_print(gpu, module, blocks=20):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        module["greet"][blocks, 64](blocks)
        gpu.synchronize()
    assert sorted(map(int, output.getvalue().split())) == list(range(blocks))


def a_call_may_go_through_a_table(gpu, module):
    module["through_table"][1, 64](values := gpu.array(LANES, "i4"))
    assert (values.numpy() == LANES + 10).all()


def a_call_into_another_code_object_runs_on_the_cpu(gpu, module):
    other = gpu.load(module.code_object)
    callback = ctypes.c_void_p(int(other.variable("action", "u8")[0]))
    module["increment"][4, 64](values := gpu.array(np.arange(256), "i4"))
    module["call_back"][4, 64](values, callback)
    module["increment"][4, 64](values)
    assert (values.numpy() == np.arange(256) + 12).all()


def lanes_leave_a_loop_one_by_one(gpu, module):
    limits = [200, 60, 200, 90]

    def steps(n, done=0):
        is_over = n == 1 or done >= limits[n % 4]
        return done if is_over else steps(3 * n + 1 if n % 2 else n // 2, done + 1)

    module["collatz"][1, 100](out := gpu.zeros(100, "i4"), gpu.array(limits, "i4"))
    assert out.numpy().tolist() == [steps(n) for n in range(1, 101)]


def a_loop_may_wait_for_the_slowest_lane(gpu, module):
    module["rounds"][1, 64](out := gpu.zeros(64, "i4"))
    for wave in np.split(LANES, 64 // gpu.wave_size):
        left = (wave % 37)[:, None] - np.arange((wave % 37).max())
        assert (out.numpy()[wave] == (np.fmod(left, 3) + 7).sum(1)).all()


def a_first_launch_passes_a_kernel_that_waits_for_it(gpu, module):
    flag, other = gpu.zeros(1, "i4"), gpu.stream()
    module["wait_for"][1, 1](flag)
    module["raise_flag"][1, 1, 0, other](flag)
    gpu.synchronize()
    assert flag[0] == 1


def atomics_on_host_memory_are_atomic_for_the_cpu(gpu, module, times=10):
    counter, own = gpu.zeros(1, "i4", kind="pinned"), 0
    add = ctypes.CDLL("libatomic.so.1")["__atomic_fetch_add_4"]
    module["count_for_host"][2, 64](counter, times)
    while not gpu.default_stream.done:
        own += len([add(ctypes.c_void_p(counter.address), 1, 0) for _ in range(1000)])
    assert counter[0] == own + 128 * times


def atomic_sums_keep_denormals(gpu, module):
    terms = np.tile(np.array([1e-42, -3e-39, 1.5, 2e-38], "f4"), 16)
    terms[3::8] *= -0.875
    module["add_singles"][1, 64](sums := gpu.zeros(4, "f4"), gpu.array(terms))
    np.testing.assert_allclose(sums.numpy(), terms.reshape(16, 4).sum(0, dtype="f8"), rtol=1e-5)


def an_overrun_into_a_page_that_is_not_its_own_is_reported(gpu, module):
    """The NVIDIA GPU has that page mapped."""
    values = gpu.zeros(length := (1 << 20) + 1024, "i4")
    module["poke"][1, 1](values, length - 1)
    module["poke"][1, 1](values, length + 4096)
    with pytest.raises(pumice.Error, match=f"poke .*{values.address + 4 * (length + 4096):#x}"):
        gpu.synchronize()


def lanes_sort_their_private_arrays(gpu, module):
    data = np.random.default_rng(0).integers(1000, size=(20, 64), dtype="u4")
    module["sort"][1, 64](values := gpu.array(data), len(data))
    assert (values.numpy() == np.sort(data, 0)).all()
    module["sort"][1, 64](gpu.zeros((200, 64), "u4"), 200)
    with pytest.raises(pumice.Error, match="kernel sort caused a memory fault"):
        gpu.synchronize()


def quotients_with_one_denominator_are_correctly_rounded(gpu, module, count=1 << 12):
    random = np.random.default_rng(0)
    x = random.integers(1 << 32, size=(count, 3), dtype="u4").view("f4")
    x[::2] = random.standard_normal((count // 2, 3))
    special = [0, -0.0, 1e-45, 1e-38, 1e-30, 3, -1e30, 3e38, np.inf, np.nan]
    x[:100] = [(a, 1, b) for a in special for b in special]
    module["quotients"][count // 256, 256](out := gpu.zeros((count, 2), "f4"), gpu.array(x))
    with np.errstate(all="ignore"):
        expected, got = x[:, :2] / x[:, 2:], out.numpy()
    assert np.where(np.isnan(expected), np.isnan(got), got.view("u4") == expected.view("u4")).all()


def a_size_may_stop_being_a_multiple_of_16(gpu, module):
    data = np.random.default_rng(0).integers(256, size=2048, dtype="u1")
    for pitch, width in ((16, 48), (17, 48), (16, 52), (17, 51), (32, 64)):
        module["rows"][1, 64](out := gpu.zeros((64, 16), "u1"), gpu.array(data), pitch, width)
        starts = np.fmod((LANES - 32) * 16, width) + 32 * pitch
        assert (out.numpy() == data[starts[:, None] + np.arange(16)]).all()


def a_buffer_may_end_within_an_aligned_access(gpu, module):
    words = np.arange(256, dtype="u4")
    for readable, writable in ((9, 18), (10, 19), (11, 17), (12, 20)):
        out = gpu.zeros(256, "u4")
        module["to_the_end"][1, 64](out, gpu.array(words), 4 * readable, 4 * writable)
        assert (out.numpy() == (words * (words < readable) + 1) * (words < writable)).all()


def an_access_may_start_in_its_own_page_and_end_in_another(gpu, module):
    values, out = gpu.array(np.arange((1 << 20) + 1024, dtype="i4")), gpu.zeros(4, "i4")
    end = values.address + 4 * len(values)
    module["peek"][1, 1](out, gpu.array([values.address + 4088], "u8"))
    assert out.numpy().tolist() == [1022, 1023, 1024, 1025]
    module["peek"][1, 1](out, gpu.array([end - 8], "u8"))
    with pytest.raises(pumice.Error, match=f"peek .*{end:#x}"):
        gpu.synchronize()


def a_load_sees_another_lanes_store_beside_a_product(gpu, module):
    module["swap_and_multiply"][1, 64](gpu.zeros(64, "i4"), sums := gpu.zeros(128, "f4"))
    assert (sums.numpy()[:64] == (LANES ^ 1) + (LANES ^ 2)).all()


def lanes_leave_a_search_of_the_lds_one_by_one(gpu, module, rounds=3):
    module["search_tile"][1, 64](out := gpu.zeros(64, "i4"), rounds)
    assert out.numpy().tolist() == [sum(sum(range(i - n)) for n in range(rounds)) for i in LANES]


SCENES = {name: each for name, each in dict(globals()).items() if inspect.isfunction(each)}

if __name__ == "__main__":
    gpu = pumice.Device(sys.argv[1], backend="cuda")
    module = gpu.load(sys.argv[2])
    for name in sys.argv[3:] or SCENES:
        SCENES[name](gpu, module)
        print(name, flush=True)
