"""Uses of the Python API that need a process of their own: `scenes.py NAME`."""

import contextlib
import faulthandler
import mmap
import os
import sys
import threading
from pathlib import Path

import numpy as np

import pumice

SOURCE = Path(__file__).with_name("api.hip").read_text()


def store(gpu):
    place = gpu.zeros(1, "f4")
    gpu.compile(SOURCE)["store(float*)"][1, 1](place)
    print(place[0])


def endless():
    gpu = pumice.Device()
    gpu.compile(SOURCE)["wait_for"][64, 256](gpu.zeros(1, "i4"))
    with contextlib.suppress(KeyboardInterrupt):
        threading.Timer(1, print, ["running"]).start()
        gpu.synchronize()
    print("interrupted")
    store(gpu)


def exits_while_running():
    store(gpu := pumice.Device())
    gpu.compile(SOURCE)["wait_for"][64, 256](gpu.zeros(1, "i4"))


def exits_without_waiting():
    module = pumice.Device().compile(SOURCE)
    module["speak"][1, 1](1)
    module["store(int*, long)"][1, 1](None, 0)


def asks_for_features():
    print(pumice.Device("gfx90a:xnack+").target)
    with contextlib.suppress(pumice.Error):
        print(pumice.Device("gfx90a:xnack-").target)


def forks():
    inherited = pumice.Device().zeros(1)
    inherited.device.compile(SOURCE)
    if os.fork():
        sys.exit(os.wait()[1])
    try:
        inherited.numpy()
    except pumice.Error:
        store(pumice.Device())


def has_faulthandler():
    """Memory that the GPU may use, but that is read-only, faults in the host's own instruction."""
    gpu = pumice.Device()
    module = gpu.compile(SOURCE)
    faulthandler.enable()
    pages = np.frombuffer(mmap.mmap(-1, 4096, prot=mmap.PROT_READ), "i4")
    module["store(int*, long)"][1, 1](gpu.from_dlpack(pages), 0)
    try:
        gpu.synchronize()
    except pumice.Error:
        store(gpu)


def through_kfd():
    gpu = pumice.Device(kfd="/dev/kfd")
    print(gpu.target)
    store(gpu)


def edges():
    """Each array fills its pages, so that one lane too many would fault."""
    gpu = pumice.Device(sys.argv[2])
    module = gpu.compile(Path(__file__).with_name("edges.hip").read_text())
    values = np.random.default_rng(0).integers(1000, size=5120, dtype="i4")
    for size in ((64, 1), (16, 4), (8, 32), (5, 7)):
        out = gpu.zeros(5120, "i4")
        module["neighbours"][(8 + 40 // size[0], 130), size](out, gpu.array(values), 40, 128)
        np.testing.assert_array_equal(out, np.r_[0, values[:-1]] + 3 * np.r_[values[40:], [0] * 40])
    for start in (0, 1000, 2**32 - 77):
        out, indices = gpu.zeros(1024, "i4"), (start + np.arange(1024)) % 2**32
        module["wrapping"][4, 256](out, gpu.array(values[:1024]), start)
        np.testing.assert_array_equal(out, values[indices % 1024] + (indices < 100))
    indices, out = np.where(values % 3, values * 2, -(2**30)), gpu.zeros(5000, "i8")
    module["gather"][1, 96](out, gpu.array(values[:2048], "i2"), gpu.array(indices), 5000)
    np.testing.assert_array_equal(out, np.where(indices < 0, 0, values[indices.clip(0)])[4999::-1])
    out, rows = gpu.zeros(512, "i8"), 1 + np.arange(512 * 25).reshape(512, 25)
    module["crowding"][512, 25](out, gpu.array(rows))
    assert ((rows == out.numpy()[:, None]) & (rows % 3 == 0)).sum() == 512
    print("agreed")


globals()[sys.argv[1]]()
