"""Checking a launch's Python values against a kernel's parameters, and laying them out.

A number is converted to the parameter's type, or refused. Bits are passed as they are only if the
type says that they mean the same, or if there is no type and the caller has chosen them.
"""

import ctypes
import math
import numbers
import struct
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from pumice.binary.declarations import Kind, Type
from pumice.binary.metadata import Argument
from pumice.errors import Error
from pumice.runtime.api import layouts
from pumice.runtime.api.array import Array

_REALS = {"float16": "<e", "float32": "<f", "float64": "<d"}
_NUMBERS = {Kind.BOOL, Kind.SIGNED, Kind.UNSIGNED, Kind.REAL}


class Parameter:
    def __init__(self, index: int, argument: Argument, type: Type) -> None:
        self.argument = argument
        self.label = f"argument {index + 1}" + (f" ({argument.name})" if argument.name else "")
        self.declaration = f"{type.name} {argument.name}".strip() or f"{argument.size} bytes"
        self.is_lds = argument.kind == "dynamic_shared_pointer"
        self._is_pointer = argument.kind == "global_buffer" or type.kind is Kind.POINTER
        while self._is_pointer and (inner := _wrapped(type)):  # passed as the pointer that it holds
            type = inner
        self._type = type if type.size == argument.size else Type(type.name, Kind.OPAQUE, 0)
        self._accepted: np.dtype[Any] | None = None  # of the last array, to spare the comparison
        self._triple_size = _size_if_triple(self._type.element)

    def encode(self, value: Any) -> bytes:
        if self._is_pointer:
            return self._address(value).to_bytes(self.argument.size, "little")
        if self.argument.kind != "by_value":
            raise Error(f"is of a kind that is not supported: {self.argument.kind}")
        if isinstance(value, Array):
            raise self._mismatch("an Array")
        if self._type.kind in _NUMBERS:
            return self._number(value, self._type)
        if self._type.element and (parts := self._components(value)) is not None:
            data = b"".join([self._number(each, self._type.element) for each in parts])
            return data.ljust(self.argument.size, b"\0")
        return self._bits(value)

    def _mismatch(self, what: str) -> Error:
        untyped = "a pointer" if self._is_pointer else f"a value of {self.argument.size} bytes"
        return Error(f"is {self._type.name or untyped}, but got {what}")

    def _address(self, value: Any) -> int:
        if value is None or isinstance(value, ctypes.c_void_p):
            return (value and value.value) or 0
        if not isinstance(value, Array):
            advice = "; copy it with Device.array" if isinstance(value, np.ndarray) else ""
            raise self._mismatch(f"{type(value).__name__} instead of an Array{advice}")
        memory = value._memory
        if not memory.flags.c_contiguous:
            raise self._mismatch("an Array that is not contiguous")
        if memory.dtype is not self._accepted:
            element = self._type.element
            if not memory.dtype.isnative or (element and not layouts.holds(memory.dtype, element)):
                raise self._mismatch(f"an Array of {memory.dtype}")
            self._accepted = memory.dtype
        if self._triple_size == 4 * memory.itemsize and memory.shape[1:][-1:] == (3,):
            raise self._mismatch("rows of 3 numbers; such a vector takes the room of 4")
        return value._address

    def _number(self, value: Any, wanted: Type) -> bytes:
        number = value
        if type(value) not in (int, float):
            if isinstance(value, np.generic | np.ndarray) and _may_be_bits(value.dtype, wanted):
                raise self._mismatch(f"{value.dtype}; pass a float, or ml_dtypes.{wanted.format}")
            number = _plain(value)
        try:
            if wanted.format and isinstance(number, (float, int, numbers.Real)):
                return _real(float(number), wanted.format)
            if isinstance(number, int):
                return _integer(number, wanted)
        except OverflowError:
            raise self._mismatch(f"{value!s}, which does not fit") from None
        raise self._mismatch(type(value).__name__)

    def _components(self, value: Any) -> Sequence[Any] | None:
        """Of a vector or a complex number, unless the value gives its bits instead."""
        count, number = self._type.count, _plain(value)
        if isinstance(number, complex) and count == 2:
            return number.real, number.imag
        if isinstance(number, numbers.Real) and (count == 1 or self._type.kind is Kind.COMPLEX):
            return (number, 0)[:count]
        if isinstance(value, np.ndarray) and not value.dtype.names:
            shape = value.shape
        elif isinstance(value, Sequence) and not isinstance(value, bytes):
            shape = (len(value),)
        else:
            return None
        if shape != (count,):
            raise self._mismatch(f"a sequence of shape {shape}")
        return list(value)

    def _bits(self, value: Any) -> bytes:
        dtype = None
        if isinstance(value, np.generic | np.ndarray):
            data, dtype = value.tobytes(), value.dtype
        elif isinstance(value, bytes | ctypes.Structure | ctypes.Union):
            data, dtype = bytes(value), _dtype_of(value)
        elif self._type.size:
            raise self._mismatch(f"{type(value).__name__}; pass a NumPy value with its layout")
        else:
            raise self._mismatch(
                f"{type(value).__name__}; the code object gives only its size, so pass a NumPy "
                "scalar of its type, such as np.int32(2) or np.float32(2)"
            )
        if len(data) != self.argument.size:
            raise Error(
                f"takes {self.argument.size} bytes, but this {type(value).__name__} has {len(data)}"
            )
        if dtype is None:
            return data
        is_other = self._type.size and not layouts.is_value(data, dtype, self._type)
        if dtype.hasobject or not dtype.base.isnative or is_other:
            raise self._mismatch(f"{dtype}, which has another layout")
        return data


def _wrapped(type: Type) -> Type | None:
    """The one thing in a struct or an array."""
    if type.kind is Kind.ARRAY:
        return type.element
    return next((each for _, each in type.fields if each.size == type.size), None)


def _size_if_triple(type: Type | None) -> int | None:
    return type.size if type and (type.kind, type.count) == (Kind.VECTOR, 3) else None


def _plain(value: Any) -> Any:
    """A NumPy number as Python's. Some times would become integers too, so those are left."""
    if isinstance(value, np.generic | np.ndarray) and not value.ndim:
        if value.dtype.kind in "mM":
            return None
        return float(value) if isinstance(value, np.floating) else value.item()
    return value


def _may_be_bits(dtype: np.dtype[Any], wanted: Type) -> bool:
    """NumPy lacks most narrow reals, so another type of that size may be meant as its bits."""
    is_lacking = wanted.kind is Kind.REAL and wanted.format not in _REALS
    return is_lacking and dtype.itemsize == wanted.size and dtype.name != wanted.format


def _integer(number: int, wanted: Type) -> bytes:
    if number > 1 and wanted.kind is Kind.BOOL:
        raise OverflowError
    return number.to_bytes(wanted.size, "little", signed=wanted.kind is Kind.SIGNED)


def _real(number: float, format: str) -> bytes:
    if format in _REALS:
        return struct.pack(_REALS[format], number)
    import ml_dtypes

    with np.errstate(all="ignore"):
        rounded = getattr(ml_dtypes, format)(number)
    if not (math.isfinite(rounded) or math.isnan(number) or float(rounded) == number):
        raise OverflowError
    return bytes(rounded.tobytes())


def _dtype_of(value: object) -> np.dtype[Any] | None:
    """NumPy has none for a struct with bit-fields or typed pointers."""
    if isinstance(value, ctypes.Structure):
        with suppress(NotImplementedError, TypeError, ValueError):
            return np.dtype(type(value))
    return None
