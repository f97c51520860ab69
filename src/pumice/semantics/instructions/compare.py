"""Comparisons, scalar and vector."""

from collections.abc import Callable
from functools import reduce
from itertools import pairwise
from operator import xor

from pumice.isa.instruction import Slot
from pumice.isa.targets import Generation
from pumice.semantics.operands import Operands
from pumice.semantics.registry import define
from pumice.semantics.values import (
    F16,
    F16_BITS,
    F32,
    F64,
    I16,
    I32,
    I64,
    U16,
    U32,
    U64,
    Format,
    Value,
    select,
)

_Relation = Callable[[Value, Value], Value]
_INTEGER_RELATIONS: dict[str, _Relation] = {
    "lt": Value.__lt__,
    "eq": Value.eq,
    "le": Value.__le__,
    "gt": Value.__gt__,
    "ne": Value.ne,
    "ge": Value.__ge__,
    "f": lambda a, b: a.eq(b) & 0,
    "t": lambda a, b: a.eq(b) | 1,
}
_FLOAT_PREDICATES = {
    "f": "false",
    "lt": "olt",
    "eq": "oeq",
    "le": "ole",
    "gt": "ogt",
    "lg": "one",
    "ge": "oge",
    "o": "ord",
    "u": "uno",
    "nge": "ult",
    "nlg": "ueq",
    "ngt": "ule",
    "nle": "ugt",
    "neq": "une",
    "nlt": "uge",
    "tru": "true",
}


def _scalar(wave: Operands, format: Format, relation: _Relation) -> None:
    wave.scc = relation(wave.read(Slot.SRC0, format), wave.read(Slot.SRC1, format))


def _scalar_with_immediate(wave: Operands, format: Format, relation: _Relation) -> None:
    wave.scc = relation(wave.read(Slot.DST, format), wave.immediate.view(format).field(0, 16))


def _test_bit(wave: Operands, format: Format, expected: int) -> None:
    wave.scc = wave.raw(Slot.SRC0, format).field(wave.raw(Slot.SRC1), 1).eq(expected)


def _vector(name: str, test: Callable[[Operands], Value]) -> None:
    def narrow_exec(wave: Operands) -> None:
        if wave.target.generation < Generation.GFX10:
            wave.write_mask(test(wave))
        wave.exec = wave.mask(test(wave))

    define(f"v_cmp_{name}", lambda wave: wave.write_mask(test(wave)))
    define(f"v_cmpx_{name}", narrow_exec)


def _relate(name: str, format: Format, relation: _Relation) -> None:
    _vector(
        f"{name}_{format.name}",
        lambda wave: relation(wave.read(Slot.SRC0, format), wave.read(Slot.SRC1, format)),
    )


def _predicate(predicate: str) -> _Relation:
    return lambda a, b: a.compare(predicate, b)


def _class_test(format: Format) -> Callable[[Operands], Value]:
    """SRC1 has a bit for each class: two kinds of NaN, then -inf up to -0, then +0 up to +inf."""

    def test(wave: Operands) -> Value:
        if format is F16:
            bits = wave.read(Slot.SRC0, F16_BITS)
        else:
            bits = wave.read(Slot.SRC0, format, flush=False).bits
        classes = wave.read(Slot.SRC1, U16 if format is F16 else U32)
        sign, normal = 1 << format.bits - 1, 1 << format.mantissa_bits
        infinity = sign - normal
        size, negative = bits & sign - 1, (bits & sign).ne(0)
        wanted = [select(negative, classes.bit(5 - n), classes.bit(6 + n)) for n in range(4)]
        wanted += [classes.bit(0), classes.bit(1)]
        # The answer changes where one class gives way to the next, so constants leave few tests.
        starts = 1, normal, infinity, infinity + 1, infinity + normal // 2
        changes = (a ^ b for a, b in pairwise(wanted))
        passed = (change & (size >= start) for change, start in zip(changes, starts, strict=True))
        return reduce(xor, passed, wanted[0])

    return test


for name, relation in _INTEGER_RELATIONS.items():
    for t in (I16, U16, I32, U32, I64, U64):
        _relate(name, t, relation)
    scalar_name = "lg" if name == "ne" else name
    for t in (I32, U32, U64):
        define(f"s_cmp_{scalar_name}_{t.name}", _scalar, format=t, relation=relation)
        define(
            f"s_cmpk_{scalar_name}_{t.name}", _scalar_with_immediate, format=t, relation=relation
        )
for t in (F16, F32, F64):
    _vector(f"class_{t.name}", _class_test(t))
    for name, predicate in _FLOAT_PREDICATES.items():
        _relate(name, t, _predicate(predicate))
        define(f"s_cmp_{name}_{t.name}", _scalar, format=t, relation=_predicate(predicate))
for t in (U32, U64):
    for expected in (0, 1):
        define(f"s_bitcmp{expected}_b{t.bits}", _test_bit, format=t, expected=expected)
