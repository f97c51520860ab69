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


globals()[sys.argv[1]]()
