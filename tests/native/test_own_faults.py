"""A fault in the C library's own work is not the kernel's, and leaves no lock held."""

import ctypes
import mmap

import pytest

import pumice
from tests.conftest import PROGRAMS


def test_it_is_reported_as_pumices_own(rocm, hipcc):
    result = rocm.on_gpu(rocm.CDNA, hipcc("own_fault.hip", "-O2", "-rdynamic"))
    assert result.stderr.startswith("pumice: this is a bug in Pumice, and not in the kernel")
    assert result.returncode == 125


def test_code_that_can_no_longer_be_read_stops_only_its_caller():
    source, protect = (PROGRAMS / "hidden_code.hip").read_text(), ctypes.CDLL(None).mprotect
    with pumice.Device() as gpu:
        call, out = gpu.compile(source)["call"], gpu.array([3, 0], "i8")
        call[1, 1](out)
        page = ctypes.c_void_p(int(out[1]))
        assert protect(page, mmap.PAGESIZE, 0) == 0
        other = gpu.compile(source)["call"]  # new code, after which all old code is compared again
        call[1, 1](out)
        with pytest.raises(pumice.Error):
            gpu.synchronize()
        assert protect(page, mmap.PAGESIZE, mmap.PROT_READ | mmap.PROT_WRITE) == 0
        other[1, 1](out)
        assert out[0] == 12
