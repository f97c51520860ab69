"""The instruction set, a module for each family. Importing a module defines its instructions."""

from pumice.semantics.instructions import (
    compare,
    control,
    convert,
    division,
    floating,
    integer,
    lanes,
    memory,
    packed,
    scalar,
    transcendental,
)

__all__ = [
    "compare",
    "control",
    "convert",
    "division",
    "floating",
    "integer",
    "lanes",
    "memory",
    "packed",
    "scalar",
    "transcendental",
]
