"""The NVIDIA GPU that `--backend cuda` runs on: `python -m pumice.driver.nvidia` describes it.

libcuda starts threads and does not survive a fork, so it is asked in a process of its own.
"""

import ctypes
import sys
from typing import NamedTuple

from pumice.errors import Error

_MULTIPROCESSORS, _MAJOR, _MINOR = 16, 75, 76  # CUdevice_attribute
_OLDEST_CHIP, _OLDEST_DRIVER = 70, 11080
_FIRST_WITH_WGMMA, _BEFORE_HOPPER = 12000, 89
_ADVICE = "without `--backend cuda`, kernels run on the CPU"


class NvidiaGpu(NamedTuple):
    multiprocessors: int
    memory: int
    chip: int  # 90 for sm_90: the newest whose code it and its driver can run


def find_nvidia_gpu() -> NvidiaGpu:
    import subprocess

    from pumice.translate.service.workers import python_command

    command, environment = python_command(__name__)
    result = subprocess.run(
        command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    if result.returncode:
        status = f"asking NVIDIA's driver ended in status {result.returncode}"
        reason = result.stderr.strip() or status
        raise Error(f"the CUDA back end cannot start: {reason}; {_ADVICE}")
    return NvidiaGpu(*map(int, result.stdout.split()))


def _describe() -> NvidiaGpu:
    try:
        library = ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        sys.exit(f"there is no NVIDIA driver ({error})")

    def call(name: str, *arguments: object) -> None:
        if error := library[name](*arguments):
            text = ctypes.c_char_p()
            library.cuGetErrorString(error, ctypes.byref(text))
            sys.exit(f"NVIDIA's driver says: {(text.value or b'error %d' % error).decode()}")

    def number(name: str, *arguments: int) -> int:
        call(name, ctypes.byref(value := ctypes.c_uint64()), *arguments)
        return value.value

    call("cuInit", 0)
    count, major, minor = (
        number("cuDeviceGetAttribute", each, 0) for each in (_MULTIPROCESSORS, _MAJOR, _MINOR)
    )
    chip, driver = 10 * major + minor, number("cuDriverGetVersion")
    if chip < _OLDEST_CHIP or driver < _OLDEST_DRIVER:
        sys.exit("it needs compute capability 7.0 and a driver for CUDA 11.8, or later ones")
    chip = chip if driver >= _FIRST_WITH_WGMMA else min(chip, _BEFORE_HOPPER)
    return NvidiaGpu(count, number("cuDeviceTotalMem_v2", 0), chip)


if __name__ == "__main__":
    print(*_describe())
