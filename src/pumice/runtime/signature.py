"""A kernel's parameter types, from a C++ signature or from OpenCL's metadata."""

import re
from typing import Any

import numpy as np

_SCALARS = {
    "?": "bool",
    "i1": "char, signed char",
    "u1": "uchar, unsigned char",
    "i2": "short",
    "u2": "ushort, unsigned short",
    "i4": "int",
    "u4": "uint, unsigned int",
    "i8": "long, long long",
    "u8": "ulong, unsigned long, unsigned long long",
    "f2": "half, __half, _Float16",
    "f4": "float",
    "f8": "double",
}
_DTYPES = {name: np.dtype(code) for code, names in _SCALARS.items() for name in names.split(", ")}
_VECTOR = re.compile(r"HIP_vector_type<(.+), (\d+)u?>|([a-z]+)(\d+)")


def split_signature(signature: str) -> tuple[str, list[str] | None]:
    """The name and the parameters in `void name<T>(a, b)`. A bare symbol has no parameters."""
    if not signature.endswith(")"):
        return signature, None
    depth, end, parameters = 0, len(signature) - 1, list[str]()
    for position in reversed(range(len(signature))):
        depth += (signature[position] in ")>") - (signature[position] in "(<")
        if depth == 0 or (depth == 1 and signature[position] == ","):
            parameters.insert(0, signature[position + 1 : end].strip())
            end = position
        if depth == 0:
            break
    return signature[:end].removeprefix("void "), list(filter(None, parameters))


def numbers_of(type_name: str) -> tuple[np.dtype[Any] | None, int]:
    """The type of the numbers in a value, or behind a pointer, and how many make one vector."""
    name = (
        re.sub(r"\b(const|volatile|restrict|AS\d)\b", "", type_name)
        .strip()
        .removesuffix("*")
        .strip()
    )
    if vector := _VECTOR.fullmatch(name):
        return _DTYPES.get(vector[1] or vector[3]), int(vector[2] or vector[4])
    return _DTYPES.get(name), 1
