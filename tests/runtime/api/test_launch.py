import gc
import threading

import numpy as np
import pytest

import pumice


def test_python_values_become_the_parameters_types(gpu, module):
    out = gpu.zeros(8)
    large = np.arange(400, dtype="i4")
    module["gather"][1, 8](out, -3, 65535, -(2**40), True, 0.5, 7, (1, 2, 3, 4.5), large)
    assert list(out.numpy()) == [-3, 65535, -(2**40), 1, 0.5, 7, 4.5, 399]


def test_a_grid_has_three_dimensions(gpu, module):
    out = gpu.zeros((4, 3, 2, 3), "i4")
    module["locate"][(2, 3, 4), (1, 5)](out)
    np.testing.assert_array_equal(out, 5 * np.moveaxis(np.mgrid[:4, :3, :2][::-1], 0, -1))


def test_dynamic_lds_and_a_stream_go_in_either_place(gpu, module):
    values, stream = gpu.array(np.arange(200, dtype="i4")), gpu.stream()
    module["reverse"][1, 200, 800, stream](values)
    module["reverse"][1, 100](values, lds=400, stream=stream)
    np.testing.assert_array_equal(values, np.r_[100:200, 99:-1:-1])


def test_variables_are_relocated_and_shared_with_the_host(module):
    module.variable("weights", "f4")[:] = [1, 2, 30]
    module["count"][1, 1]()
    assert module.variable("counter", "i4")[0] == 35


def test_a_launch_does_not_wait_and_keeps_its_arrays_alive(gpu, module):
    flag, y = gpu.zeros(1, "i4", kind="pinned"), gpu.zeros(256, "f4")
    release = np.asarray(flag)
    module["wait_for"][1, 1](flag)
    module["saxpy"][1, 256](2, gpu.array(np.ones(256, "f4")), y, 256)
    gc.collect()
    others = [gpu.array(np.full(256, 9, "f4")) for _ in range(4)]
    assert not gpu.default_stream.done
    release[0] = 1
    assert (y.numpy() == 2).all()
    assert (others[0].numpy() == 9).all()


def test_a_stream_waits_for_anothers_event(gpu, module):
    flag, y = gpu.zeros(1, "i4", kind="managed"), gpu.zeros(1, "f4", kind="managed")
    release, seen = np.asarray(flag), np.asarray(y)
    first, second, third = gpu.stream(), gpu.stream(), gpu.stream()
    start = first.record()
    module["wait_for"][1, 1](flag, stream=first)
    second.wait(end := first.record())
    module["store(float*)"][1, 1](y, stream=second)
    third.record().synchronize()
    assert (end.done, second.done, seen[0]) == (False, False, 0)
    release[0] = 1
    second.synchronize()
    assert (end.done, seen[0]) == (True, 2)
    assert end.seconds_since(start) > 0


def test_threads_launch_more_than_a_ring_holds(gpu, module):
    def work(y, stream):
        for _ in range(600):
            module["saxpy"][1, 64](1, gpu.array(np.ones(64, "f4")), y, 64, stream=stream)

    totals, streams = gpu.zeros((4, 64), "f4"), [None, None, gpu.stream(), gpu.stream()]
    threads = [threading.Thread(target=work, args=(totals[n], streams[n])) for n in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (totals.numpy() == 600).all()


def test_printf_formats_as_c_does(gpu, module, capsys):
    module["speak"][2, 70](70)
    gpu.synchronize()
    expected = [f"{n:2d}|ab  |10000000000|{n / 8:.2f}|z%" for n in range(70)] * 2
    assert sorted(capsys.readouterr().out.splitlines()) == sorted(expected)


@pytest.mark.parametrize(
    ("launch", "words"),
    [
        (lambda k, x: k[1, 64](1.0, x, x), "takes 4 arguments, not 3"),
        (lambda k, x: k[1, 64](1.0, x, x, 2.5), r"argument 4 \(n\) of saxpy is int, but got float"),
        (lambda k, x: k[1, 64](1.0, x, x, 2**31), "does not fit"),
        (lambda k, x: k[1, 64](x, x, x, 1), "is float, but got an Array"),
        (lambda k, x: k[1, 64]("1", x, x, 1), "is float, but got str"),
        (lambda k, x: k[1, 64](1.0, x.numpy(), x, 1), "copy it with Device.array"),
        (lambda k, x: k[1, 64](1.0, x.view("f8"), x, 1), "got an Array of float64"),
        (lambda k, x: k[1, 64](1.0, x.view("i4"), x, 1), "got an Array of int32"),
        (lambda k, x: k[1, 64](1.0, x[::2], x, 1), "not contiguous"),
        (lambda k, x: k[1, 64](1.0, pumice.Device().zeros(1, "f4"), x, 1), "another Device"),
        (lambda k, x: k[1, (33, 32)](1.0, x, x, 1), "workgroup of 1056 workitems is too large"),
        (lambda k, x: k[1, 64, 65537](1.0, x, x, 1), "65,537 bytes of LDS"),
        (lambda k, x: k[1.5, 64](1.0, x, x, 1), "workgroups must be whole"),
        (lambda k, x: k[2**30, 64](1.0, x, x, 1), "grid .* too large"),
        (lambda k, x: k(1.0, x, x, 1), r"kernel\[workgroups, workgroup_size\]"),
    ],
)
def test_a_bad_launch_names_its_cause(gpu, module, launch, words):
    with pytest.raises(pumice.Error, match=words):
        launch(module["saxpy"], gpu.zeros(64, "f4"))


def test_launch_bounds_limit_the_workgroup(gpu, module):
    with pytest.raises(pumice.Error, match="takes 1 to 256"):
        module["reverse"][1, 257](gpu.zeros(257, "i4"))


def test_an_unknown_or_overloaded_name_lists_the_choices(module):
    with pytest.raises(pumice.Error, match=r"no kernel 'daxpy', but has .*saxpy"):
        module["daxpy"]
    with pytest.raises(pumice.Error, match=r"store\(int\*, long\), store\(float\*\)"):
        module["store"]
