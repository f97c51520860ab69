"""What a kernel that another compiler built says of its parameters' types.

That is a C++ signature, or names in OpenCL's metadata. Neither explains a struct, an enum or a
typedef, so those are opaque.
"""

import re
from collections.abc import Sequence
from functools import lru_cache

from pumice.binary.declarations import NARROW_REALS, Kind, Type, real
from pumice.binary.metadata import Argument


def _integers(kind: Kind, sizes: dict[int, str]) -> dict[str, Type]:
    return {name: Type(name, kind, size) for size in sizes for name in sizes[size].split(", ")}


_SHARED = {
    **_integers(Kind.SIGNED, {1: "char, signed char", 2: "short", 4: "int", 8: "long, long long"}),
    **_integers(Kind.UNSIGNED, {1: "unsigned char", 2: "unsigned short", 4: "unsigned int"}),
    **_integers(Kind.UNSIGNED, {8: "unsigned long, unsigned long long"}),
    "float": real("float", 4),
    "double": real("double", 8),
}
_CPP = {
    **_SHARED,
    **NARROW_REALS,
    **_integers(Kind.BOOL, {1: "bool"}),
    **_integers(Kind.SIGNED, {4: "wchar_t", 16: "__int128"}),
    **_integers(Kind.UNSIGNED, {2: "char16_t", 4: "char32_t", 16: "unsigned __int128"}),
}
_OPENCL = {
    **_SHARED,
    **_integers(Kind.UNSIGNED, {1: "uchar", 2: "ushort", 4: "uint", 8: "ulong"}),
    "half": real("half", 2),
}
_PAIRS = {"__half2": "__half", "__hip_bfloat162": "__hip_bfloat16"}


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


def parameter_types(arguments: Sequence[Argument], signature: str) -> list[Type]:
    names = split_signature(signature)[1]
    if names is not None and len(names) == len(arguments):
        return [_cpp_type(name) for name in names]
    return [_opencl_type(each.type_name) for each in arguments]


@lru_cache(maxsize=1024)
def _cpp_type(text: str) -> Type:
    name = re.sub(r" (const|volatile|restrict|AS\d)\b", "", text)
    if match := re.fullmatch(r"(.+?)(\*|&&?| \([*&]\) (\[\d+\])+)", name):
        return Type(text, Kind.POINTER, 8, element=_cpp_type(match[1]))
    if match := re.fullmatch(r"HIP_vector_type<(.+), (\d+)u?>", name):
        return _sequence(text, Kind.VECTOR, _CPP.get(match[1]), int(match[2]), is_padded=False)
    if (match := re.fullmatch(r"(.+) __vector\((\d+)\)", name)) and match[1] != "bool":
        return _sequence(text, Kind.VECTOR, _CPP.get(match[1]), int(match[2]))
    if match := re.fullmatch(r"(.+) _Complex|(?:std::complex|rocblas_complex_num)<(.+)>", name):
        return _sequence(text, Kind.COMPLEX, _CPP.get(match[1] or match[2]), 2)
    if name in _PAIRS:
        return _sequence(text, Kind.VECTOR, _CPP[_PAIRS[name]], 2)
    return _CPP.get(name) or Type(text, Kind.OPAQUE, 0)


@lru_cache(maxsize=1024)
def _opencl_type(name: str) -> Type:
    if name.endswith("*"):
        return Type(name, Kind.POINTER, 8, element=_opencl_type(name[:-1].strip()))
    if match := re.fullmatch(r"([a-z]+)(2|3|4|8|16)", name):
        return _sequence(name, Kind.VECTOR, _OPENCL.get(match[1]), int(match[2]))
    return _OPENCL.get(name) or Type(name, Kind.OPAQUE, 0)


def _sequence(
    name: str, kind: Kind, element: Type | None, count: int, is_padded: bool = True
) -> Type:
    if not element:
        return Type(name, Kind.OPAQUE, 0)
    room = 1 << (count - 1).bit_length() if is_padded else count
    return Type(name, kind, room * element.size, element=element, count=count)
