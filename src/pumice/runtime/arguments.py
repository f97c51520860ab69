"""Checking a launch's Python values against a kernel's parameters, and laying them out."""

import ctypes
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from pumice.binary.code_object import Argument
from pumice.errors import Error
from pumice.runtime.array import Array
from pumice.runtime.signature import numbers_of

_REALS = {2: "<e", 4: "<f", 8: "<d"}


class Parameter:
    def __init__(self, index: int, argument: Argument, type_name: str) -> None:
        self.argument = argument
        self.label = f"argument {index + 1}" + (f" ({argument.name})" if argument.name else "")
        self.declaration = f"{type_name} {argument.name}".strip() or f"{argument.size} bytes"
        self._type_name = type_name
        self._dtype, self._count = numbers_of(type_name)
        self.is_lds = argument.kind == "dynamic_shared_pointer"
        self._is_pointer = argument.kind == "global_buffer" or type_name.endswith("*")

    def encode(self, value: Any) -> bytes:
        if self._is_pointer:
            return self._address(value).to_bytes(8, "little")
        if self.argument.kind != "by_value":
            raise Error(f"is of a kind that is not supported: {self.argument.kind}")
        if isinstance(value, Array):
            raise self._mismatch("an Array")
        data = self._number(value) if self._dtype and self._count == 1 else self._aggregate(value)
        if len(data) != self.argument.size:
            raise Error(
                f"takes {self.argument.size} bytes, but this {type(value).__name__} has {len(data)}"
            )
        return data

    def _mismatch(self, what: str) -> Error:
        expected = self._type_name or (
            "a pointer" if self._is_pointer else f"a value of {self.argument.size} bytes"
        )
        return Error(f"is {expected}, but got {what}")

    def _address(self, value: Any) -> int:
        if value is None or isinstance(value, ctypes.c_void_p):
            return (value and value.value) or 0
        if not isinstance(value, Array):
            advice = "; copy it with Device.array" if isinstance(value, np.ndarray) else ""
            raise self._mismatch(f"{type(value).__name__} instead of an Array{advice}")
        if not value._memory.flags.c_contiguous:
            raise self._mismatch("an Array that is not contiguous")
        ours, theirs = self._dtype, value.dtype
        if theirs.kind == "c":
            theirs = np.dtype(f"f{theirs.itemsize // 2}")
        # Signs are often mixed on purpose, and bytes and records stand for anything.
        if (
            ours
            and ours.itemsize > 1
            and not theirs.names
            and (ours.itemsize != theirs.itemsize or (ours.kind in "iu") != (theirs.kind in "iu"))
        ):
            raise self._mismatch(f"an Array of {value.dtype}")
        return value._address

    def _number(self, value: Any) -> bytes:
        assert self._dtype
        is_real = self._dtype.kind == "f"
        if not isinstance(value, int | np.integer | np.bool_) and not (
            is_real and isinstance(value, float | np.floating)
        ):
            raise self._mismatch(type(value).__name__)
        try:
            if is_real:
                return struct.pack(_REALS[self._dtype.itemsize], float(value))
            number = bool(value) if self._dtype.kind == "b" else int(value)
            return number.to_bytes(self._dtype.itemsize, "little", signed=self._dtype.kind == "i")
        except OverflowError:
            raise self._mismatch(f"{value}, which does not fit") from None

    def _aggregate(self, value: Any) -> bytes:
        """A vector, a struct, or a number whose type the code object does not give."""
        size = self.argument.size
        if (
            self._dtype
            and isinstance(value, Sequence | np.ndarray)
            and not isinstance(value, bytes)
        ):
            if np.shape(value) != (self._count,):
                raise self._mismatch(f"a sequence of shape {np.shape(value)}")
            return b"".join(map(self._number, value)).ljust(size, b"\0")
        if isinstance(value, np.generic | np.ndarray | bytes | ctypes.Structure):
            return value.tobytes() if isinstance(value, np.generic | np.ndarray) else bytes(value)
        try:
            if isinstance(value, float) and size in _REALS and not self._type_name:
                return struct.pack(_REALS[size], value)
            if isinstance(value, int) and size <= 8 and not self._dtype:
                return value.to_bytes(size, "little", signed=value < 0)
        except OverflowError:
            raise self._mismatch(f"{value}, which does not fit") from None
        raise self._mismatch(type(value).__name__)
