"""Whether memory of a NumPy type holds the numbers that a kernel's type expects to find there.

Both are reduced to a layout, which has a code for each byte: one for the first byte of each sort
of number, and another for the rest. Integers differ only in size, since C lets signs be mixed.
"""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from pumice.binary.declarations import NARROW_REALS, Kind, Type

_SORTS = [
    *("anything", "padding", "foreign", "rest", "integer", "float32", "float64"),
    *dict.fromkeys(each.format for each in NARROW_REALS.values()),
]
_CODES = {sort: bytes([code]) for code, sort in enumerate(_SORTS)}
_ANYTHING, _PADDING, _FOREIGN, _REST = (_CODES[sort] for sort in _SORTS[:4])
_BYTES = {"char", "unsigned char", "uchar", "byte"}  # through which C may look at any object


def holds(dtype: np.dtype[Any], type: Type) -> bool:
    """Whether an array of `dtype` is an array of `type`."""
    while type.kind is Kind.ARRAY and type.element:
        type = type.element
    if type.kind is Kind.OPAQUE or not type.size or (type.name in _BYTES and type.size == 1):
        return True
    return _surplus(dtype, type) == ()


def is_value(data: bytes, dtype: np.dtype[Any], type: Type) -> bool:
    """Whether `data` is one `type`. An integer may reach into padding, with zeros."""
    surplus = _surplus(dtype, type)
    return surplus is not None and not any(data[offset] for offset in surplus)


@lru_cache(maxsize=1024)
def _surplus(dtype: np.dtype[Any], type: Type) -> tuple[int, ...] | None:
    """The offsets at which an integer of `dtype` goes on past the end of `type`'s.

    None, unless the one is otherwise the other, or several of the other.
    """
    if type.kind in (Kind.STRUCT, Kind.OPAQUE) and dtype in (np.uint8, np.int8):
        return ()
    ours, theirs = (np.frombuffer(each, "u1") for each in (_of_type(type), _of_dtype(dtype)))
    size = max(len(ours), len(theirs))
    if not len(ours) or not len(theirs) or size % len(ours) or size % len(theirs):
        return None
    ours, theirs = np.tile(ours, size // len(ours)), np.tile(theirs, size // len(theirs))
    is_free = ours == ord(_ANYTHING)
    if not (is_free | (theirs == ord(_ANYTHING)) | (ours == theirs)).all():
        return None
    offsets: list[int] = []
    for offset in np.flatnonzero(is_free & (theirs == ord(_REST))).tolist():
        if not is_free[offset - 1] or offsets[-1:] == [offset - 1]:
            offsets.append(offset)
    return tuple(offsets)


def _number(sort: str, size: int) -> bytes:
    return _CODES.get(sort, _FOREIGN) + _REST * (size - 1)


def _of_type(type: Type) -> bytes:
    if type.kind is Kind.REAL:
        return _number(type.format, type.size)
    if type.kind in (Kind.BOOL, Kind.SIGNED, Kind.UNSIGNED, Kind.POINTER):
        return _number("integer", type.size)
    if type.element:
        return (_of_type(type.element) * type.count).ljust(type.size, _ANYTHING)
    layout = bytearray(_ANYTHING * type.size)
    for offset, field in type.fields:
        part = _of_type(field).rstrip(_ANYTHING)  # a base's padding may hold other fields
        layout[offset : offset + len(part)] = part
    return bytes(layout)


def _of_dtype(dtype: np.dtype[Any]) -> bytes:
    size = dtype.itemsize
    if dtype.subdtype:
        return _of_dtype(dtype.base) * math.prod(dtype.shape)
    if dtype.fields:
        layout = bytearray(_PADDING * size)
        for field, offset, *_ in dtype.fields.values():
            layout[offset : offset + field.itemsize] = _of_dtype(field)
        return bytes(layout)
    if not dtype.isnative:
        return _FOREIGN * size
    if dtype.type is np.void:
        return _ANYTHING * size
    if dtype.kind == "S":
        return _number("integer", 1) * size
    if dtype.kind == "c":
        return _number(f"float{4 * size}", size // 2) * 2
    return _number("integer" if dtype.kind in "biu" else dtype.name, size)
