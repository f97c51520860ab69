"""The types of kernels' parameters and of variables, which Pumice's compiler keeps in a section.

HIP's metadata has only sizes, and OpenCL's does not see through a typedef. The section is JSON.
People keep code objects, so each later release must read what an earlier one wrote.
"""

import json
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from pumice.binary.elf import DamagedError, Elf
from pumice.errors import Error

SECTION = ".pumice.declarations"
_VERSION = 1


class Kind(StrEnum):
    BOOL = "bool"
    SIGNED = "signed"
    UNSIGNED = "unsigned"
    REAL = "real"
    COMPLEX = "complex"
    POINTER = "pointer"
    VECTOR = "vector"
    ARRAY = "array"
    STRUCT = "struct"
    OPAQUE = "opaque"  # a union, or whatever else has only a size


@dataclass(frozen=True, eq=False)
class Type:
    name: str  # behind any typedef
    kind: Kind
    size: int  # 0 if it is not known
    format: str = ""  # of a real, by its name in NumPy or ml_dtypes
    element: "Type | None" = None  # what it points to, or has `count` of
    count: int = 0
    fields: tuple[tuple[int, "Type"], ...] = ()  # each at its offset


# AMD's headers make these of structs around an integer, so only the name tells what they are.
_NARROW_REALS = {
    "bfloat16": "__bf16, std::bfloat16_t, hip_bfloat16, __hip_bfloat16, rocblas_bfloat16",
    "float16": "_Float16, __fp16, __half",
    "float8_e4m3fn": "__hip_fp8_e4m3",
    "float8_e4m3fnuz": "__hip_fp8_e4m3_fnuz",
    "float8_e5m2": "__hip_fp8_e5m2",
    "float8_e5m2fnuz": "__hip_fp8_e5m2_fnuz",
}
NARROW_REALS = {
    name: Type(name, Kind.REAL, 1 if format.startswith("float8") else 2, format)
    for format, names in _NARROW_REALS.items()
    for name in names.split(", ")
}


def real(name: str, size: int) -> Type:
    return NARROW_REALS.get(name) or Type(name, Kind.REAL, size, f"float{8 * size}")


@dataclass(frozen=True)
class Declarations:
    kernels: dict[str, tuple[Type, ...]] = field(default_factory=dict)  # by symbol
    variables: dict[str, Type] = field(default_factory=dict)
    names: dict[str, str] = field(default_factory=dict)  # from `sum<double>` to its symbol


def write(declarations: Declarations) -> str:
    """A type is a row of a table, and refers to earlier rows by number."""
    rows: list[object] = []
    numbers: dict[Type, int] = {}

    def number(type: Type) -> int:
        if type not in numbers:
            element = number(type.element) if type.element else None
            fields = [(offset, number(each)) for offset, each in type.fields]
            numbers[type] = len(rows)
            rows.append((type.name, type.kind, type.size, type.format, element, type.count, fields))
        return numbers[type]

    contents = {
        "version": _VERSION,
        "kernels": {name: list(map(number, each)) for name, each in declarations.kernels.items()},
        "variables": {name: number(each) for name, each in declarations.variables.items()},
        "names": declarations.names,
        "types": rows,
    }
    return json.dumps(contents, separators=(",", ":"))


def read(elf: Elf) -> Declarations:
    """They are empty if another compiler made the file."""
    if not (sections := elf.named(SECTION)):
        return Declarations()
    try:
        contents = json.loads(bytes(sections[0].data))
        if contents["version"] != _VERSION:
            raise Error("a later release of Pumice compiled the code object; compile it again")
        types: list[Type] = []
        for row in contents["types"]:
            types.append(_type(types, *row))
        return Declarations(
            {name: tuple(types[n] for n in each) for name, each in contents["kernels"].items()},
            {name: types[n] for name, n in contents["variables"].items()},
            {name: str(symbol) for name, symbol in contents["names"].items()},
        )
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError):
        raise DamagedError(f"its section {SECTION} is not valid") from None


def _type(types: list[Type], *row: Any) -> Type:
    name, kind, size, format, element, count, fields = row
    if format and format not in (*_NARROW_REALS, "float32", "float64"):
        raise ValueError(format)
    return Type(
        str(name),
        Kind(kind),
        int(size),
        format,
        None if element is None else types[element],
        int(count),
        tuple((int(offset), types[n]) for offset, n in fields),
    )
