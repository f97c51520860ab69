"""Copies of arrays that may lie in an NVIDIA GPU's memory, which is slow to reach by pointer."""

from ctypes import c_size_t, c_void_p
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pumice.runtime.thunk.nodes import native_library


def is_backend() -> bool:
    return bool(native_library().pumice_uses_cuda())


def assign(to: NDArray[Any], source: NDArray[Any]) -> None:
    is_plain = to.flags.c_contiguous and source.flags.c_contiguous and to.flags.writeable
    is_alike = (to.shape, to.dtype) == (source.shape, source.dtype)
    if is_plain and is_alike and is_backend() and not np.may_share_memory(to, source):
        addresses = (c_void_p(each.ctypes.data) for each in (to, source))
        native_library().pumice_copy(*addresses, c_size_t(to.nbytes))
    else:
        to[...] = source
