import numpy as np
import pytest

import pumice


@pytest.mark.parametrize("kind", ["device", "managed", "pinned"])
def test_slices_are_views_that_kernels_and_the_host_share(gpu, module, kind):
    host = np.arange(24, dtype="f4").reshape(4, 6)
    array = gpu.array(host, kind=kind)
    array[3, ::2] = host[3, ::2] = -1
    module["saxpy"][1, 64](10, array[0], array[2, 1:], 5)
    host[2, 1:] += 10 * host[0, :5]
    np.testing.assert_array_equal(array, host)
    np.testing.assert_array_equal(array[1:, ::-2].numpy(), host[1:, ::-2])
    assert (array[2, 3], array.reshape(-1).shape, len(array)) == (host[2, 3], (24,), 4)
    assert (np.asarray(array).ctypes.data == array.address) == (kind != "device")


@pytest.mark.parametrize(
    "values",
    [
        np.float32(3),
        np.zeros((0, 3)),
        np.arange(6, dtype=">i2"),
        np.eye(3, 4).T,
        np.ones(2, "i4,f8"),
        [True, False],
    ],
)
def test_any_plain_array_makes_the_round_trip(values):
    np.testing.assert_array_equal(pumice.Device().array(values).numpy(), values)


def test_reused_memory_is_zeroed():
    gpu = pumice.Device()
    address = gpu.array(np.ones(100)).address
    again = gpu.zeros(100)
    assert again.address == address
    assert not again.numpy().any()


def test_dlpack_shares_memory_both_ways(gpu, module):
    host, x = np.zeros(64, "f4"), gpu.zeros(64, "f4")
    np.from_dlpack(x)[:] = 3
    module["saxpy"][1, 64](2, x, gpu.from_dlpack(host), 64)
    gpu.synchronize()
    assert (host == 6).all()


def test_a_numpy_view_outlives_its_array_and_its_device():
    with pumice.Device() as gpu:
        view = np.asarray(gpu.array(np.arange(1 << 20), kind="managed"))
    pumice.Device().zeros(1 << 20, kind="managed")
    assert view[-1] == (1 << 20) - 1


@pytest.mark.parametrize(
    "mistake",
    [
        lambda gpu: gpu.zeros(-1),
        lambda gpu: gpu.zeros(2.5),
        lambda gpu: gpu.zeros(1, "nothing"),
        lambda gpu: gpu.zeros(1, kind="shared"),
        lambda gpu: gpu.array([object()]),
        lambda gpu: gpu.zeros(4)[[0, 1]],
        lambda gpu: gpu.zeros(4).reshape(3),
        lambda gpu: gpu.zeros((4, 4))[:, :3].reshape(-1),
        lambda gpu: gpu.from_dlpack("text"),
    ],
)
def test_a_mistake_is_a_pumice_error(mistake):
    with pytest.raises(pumice.Error):
        mistake(pumice.Device())
