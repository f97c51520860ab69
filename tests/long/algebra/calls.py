"""Calling a routine on the GPU and on the host, with the same arguments.

Options are LAPACK's letters, and arrays are changed in place. What follows from an array is left
out: its leading dimension, increment and stride. So are the batch's size, workspace and INFO.
"""

from ctypes import CDLL, byref, c_char_p, c_double, c_float, c_int, c_int64, c_size_t, c_void_p
from functools import cache

import numpy as np

from tests.long.algebra.memory import Memory

BATCH = 2
WORK_SIZE = 8192
OPTIONS = {
    "rocblas_operation": {"N": 111, "T": 112, "C": 113},
    "rocblas_fill": {"U": 121, "L": 122},
    "rocblas_diagonal": {"N": 131, "U": 132},
    "rocblas_side": {"L": 141, "R": 142},
    "rocblas_direct": {"F": 171, "B": 172},
    "rocblas_storev": {"C": 181, "Q": 181, "R": 182, "P": 182},
    "rocblas_svect": {"A": 191, "S": 192, "N": 194},
    "rocblas_workmode": {"O": 201, "I": 202},
    "rocblas_evect": {"V": 211, "I": 212, "N": 213},
    "rocblas_eform": {1: 221, 2: 222, 3: 223},
    "rocblas_erange": {"A": 231, "V": 232, "I": 233},
    "rocblas_eorder": {"B": 241, "E": 242},
    "rocblas_esort": {"A": 252},
    "rocblas_srange": {"A": 261, "V": 262, "I": 263},
    "rocblas_pivot": {"V": 281, "T": 282, "B": 283},
}
BY_VALUE = {"float": c_float, "double": c_double}
SCALAR_RESULTS = {"result", "param", "s"}  # which the GPU is to write, in its own memory
library = cache(CDLL)


class Vector(np.ndarray):
    """An array that a routine takes with an increment. It includes the gaps."""

    def __array_finalize__(self, source):
        self.increment = getattr(source, "increment", 1)

    @property
    def values(self):
        return np.asarray(self)[:: self.increment]


def on_host(name, *arguments):
    words = []
    for each in arguments:
        words.append(each)
        if isinstance(each, Vector):
            words.append(each.increment)
        elif np.ndim(each) == 2:
            assert each.flags.f_contiguous
            words.append(max(1, len(each)))
    # A routine that takes less than these leaves its INFO in one of the others, or ignores them.
    words += [np.empty(WORK_SIZE * 1024, np.complex128), WORK_SIZE, 0]
    kept = [np.asarray(each, np.int32 if isinstance(each, int) else None) for each in words]
    pointers = [
        c_char_p(word.encode()) if isinstance(word, str) else c_void_p(array.ctypes.data)
        for word, array in zip(words, kept, strict=True)
    ]
    lengths = [c_size_t(1) for each in words if isinstance(each, str)]
    getattr(library("liblapack.so.3"), f"{name}_")(*pointers, *lengths)


class Gpu:
    def __init__(self):
        self.memory, self.handle = Memory(), c_void_p()
        assert library("librocblas.so").rocblas_create_handle(byref(self.handle)) == 0

    def call(self, routine, *arguments):
        """Every problem of a batch is the same, and the last one's results come back."""
        copies = BATCH if "batched" in routine.name else 1
        given, info = list(arguments), np.full(1, -1, np.int32)
        words, placed, scalars, last = [], [], [], None
        for kind, name, depth in routine.parameters:
            if name.startswith("ld"):
                words.append(c_int64(max(1, len(last))))
            elif name.startswith("inc"):
                words.append(c_int64(getattr(last, "increment", 1)))
            elif name.startswith("stride"):
                words.append(c_int64(last.size))
            elif name == "batch_count":
                words.append(c_int64(copies))
            elif kind in OPTIONS:
                words.append(c_int(OPTIONS[kind][given.pop(0)]))
            elif not depth:
                words.append(BY_VALUE.get(kind, c_int64)(given.pop(0)))
            elif name != "info" and np.isscalar(given[0]):
                scalars.append(np.asarray(given.pop(0)))
                words.append(c_void_p(scalars[-1].ctypes.data))
            else:
                last = info if name == "info" else given.pop(0)
                values = last.ravel("F").astype(np.int64 if kind == "int64_t" else last.dtype)
                address = self.memory.put(2 * len(placed), np.tile(values, copies))
                if depth == 2 or (kind == "void" and "m_batched" in routine.name):
                    table = address + values.nbytes * np.arange(copies)
                    address = self.memory.put(2 * len(placed) + 1, table)
                placed.append((last, values.dtype))
                words.append(c_void_p(address))
        assert not given, "too many arguments"

        has_results = any(each.name in SCALAR_RESULTS for each in routine.parameters)
        library("librocblas.so").rocblas_set_pointer_mode(self.handle, has_results and not scalars)
        function = getattr(library(f"lib{routine.library}.so"), f"{routine.library}_{routine.name}")
        status = function(self.handle, *words)
        self.memory.hip("hipDeviceSynchronize")
        assert status == 0, f"status {status}"
        for number, (array, dtype) in enumerate(placed):
            array[...] = self.memory.get(2 * number, array.size, dtype).reshape(
                array.shape, order="F"
            )
            assert array is not info or info == 0, f"INFO is {info[0]}"
