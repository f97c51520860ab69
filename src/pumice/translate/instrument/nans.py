"""`--nan-check`: where an instruction makes a NaN or an infinity, and where that goes.

Such a value counts as undefined, with an origin from the upper half of the table. It is defined
again once a result is finite, and it decides nothing: only its store to global memory is a use.
"""

import math
import re
from collections.abc import Callable, Iterator
from functools import reduce
from operator import or_
from typing import NamedTuple

from pumice.isa.encodings import VECTOR_ALU, Encoding
from pumice.isa.instruction import Form, Slot
from pumice.native.abi import FIRST_NAN_ORIGIN
from pumice.semantics.graph import Graph
from pumice.semantics.ssa import Node, Note, Op, Type, needed_by
from pumice.semantics.values import F32, F64, Value, select
from pumice.translate.instrument.shadows import Propagation, Shadow, active_lanes, ballot

_TYPE = re.compile(r"_((?:b?f|fp|[biu])\d+)(?:_|$)")  # the first in a name is the result's
_ONLY_CHOOSES = re.compile(r"_(min|max|med)")
_EXPONENTS = {"f16": 0x7C00, "bf16": 0x7F80, "f32": 0x7F800000, "f64": 0x7FF00000}
_DECISIONS = {Op.FCMP, Op.ICMP, Op.CARRY, Op.FPTOSI, Op.FPTOUI}
_FLOATS = Type.F32, Type.F64
_SDWA_HIGH_HALF = 5


class _Result(NamedTuple):
    """A register that an instruction fills with floats."""

    inputs: list[Node]
    fields: list[int]  # the bits of each float, or of a double's upper half
    exponent: int  # in the lowest field
    may_make: bool
    is_matrix: bool
    ignored: list[Node]


def _slot(register: Node) -> tuple[Slot, int]:
    """The operand that names a register, and which of its dwords that is."""
    operand = next(each for each in needed_by([register]) if each.op is Op.OPERAND)
    return operand.detail, register.args[1].constant or 0 if register.op is Op.ADD else 0


def _fields(form: Form, name: str, type: str, dword: int) -> list[int]:
    modifiers = form.modifiers
    if type in ("f32", "f64"):
        return [0xFFFFFFFF] * (type == "f32" or dword % 2)
    if "_pk" in name or "wmma" in name:
        return [0xFFFF, 0xFFFF0000]
    is_high = "mixhi" in name or (form.encoding is not Encoding.VOP3P and modifiers.op_sel & 8)
    if modifiers.sdwa:
        is_high = modifiers.sdwa.dst_select == _SDWA_HIGH_HALF
    return [0xFFFF0000 if is_high else 0xFFFF]


def _results(nodes: list[Node], form: Form) -> Iterator[tuple[Node, _Result]]:
    for write in nodes if form.encoding in VECTOR_ALU else ():
        if write.op is not Op.WRITE_VECTOR:
            continue
        slot, dword = _slot(write.args[0])
        name = form.name.split(" :: ")[slot is Slot.SDST]
        if not (match := _TYPE.search(name)) or match[1] not in _EXPONENTS:
            continue
        inputs, from_floats, needed = [], set[Node](), needed_by(write.args[1:])
        for node in needed:
            if not from_floats.isdisjoint(node.args):
                from_floats.add(node)
            elif node.type in _FLOATS and node.op is not Op.CONST:
                from_floats.add(node)
                inputs.append(node)
        # The steps before a division's last go through NaNs whenever an operand is special.
        reads = (each for each in needed if each.op is Op.READ_VECTOR and "div_fixup" in name)
        ignored = [each for each in reads if _slot(each.args[0])[0] is Slot.SRC0]
        inputs = [each for each in inputs if set(ignored).isdisjoint(needed_by([each]))]
        matrix = next((each for each in needed if each.op is Op.MATRIX), None)
        inputs, is_matrix = list(matrix.args) if matrix else inputs, bool(matrix)
        may_make = bool(inputs) and not _ONLY_CHOOSES.search(name)
        fields = _fields(form, name, match[1], dword)
        yield write, _Result(inputs, fields, _EXPONENTS[match[1]], may_make, is_matrix, ignored)


def _judge(
    result: _Result, bits: Value, value_of: Callable[[Node], Value], wave_size: int
) -> tuple[Value, Value]:
    """The bits that belong to a NaN or an infinity, and whether no input accounts for one."""
    special, is_nan = bits.like(0), bits.like(0).ne(0)
    for field in result.fields:
        magnitude = (bits & (field >> 1 & field)) >> (16 if field == 0xFFFF0000 else 0)
        special |= select(magnitude >= result.exponent, field, 0)
        is_nan |= magnitude > result.exponent
    if not result.may_make or not result.fields:
        return special, special.like(0).ne(0)
    inputs = [each.view(F64 if each.width == 64 else F32) for each in map(value_of, result.inputs)]
    had_nan = reduce(or_, (each.is_nan for each in inputs))
    had_special = reduce(or_, (abs(each).compare("ueq", math.inf) for each in inputs))
    if result.is_matrix:
        had_nan, had_special = (ballot(each, wave_size).ne(0) for each in (had_nan, had_special))
    return special, special.ne(0) & ~had_special | is_nan & ~had_nan


def _taint(is_made: Value, wave_size: int) -> Value:
    lanes = ballot(is_made, wave_size) & active_lanes(is_made.graph, wave_size)
    zero = Value(is_made.graph, is_made.graph.const(Type.I32, 0))
    return lanes.apply(Op.TAINT, zero, zero, to=Type.I32, detail=Note.NOT_FINITE)


def add_alarm(graph: Graph, nodes: list[Node], form: Form, wave_size: int) -> None:
    """The instruction as it is, except that the wave is tainted when it makes such a value."""
    copies = {old: Value(graph, new) for old, new in zip(nodes, graph.copy(nodes), strict=True)}
    if made := [
        _judge(result, copies[write.args[1]], copies.__getitem__, wave_size)[1]
        for write, result in _results(nodes, form)
    ]:
        _taint(reduce(or_, made), wave_size)


class NanPropagation(Propagation):
    def __init__(self, graph: Graph, wave_size: int, nodes: list[Node], form: Form) -> None:
        super().__init__(graph, wave_size)
        self._results = dict(_results(nodes, form))

    def _compute(self, node: Node, args: list[Value], shadows: list[Shadow]) -> Shadow:
        shadow = super()._compute(node, args, shadows)
        if node.op not in _DECISIONS:
            return shadow
        is_nan = self._origin(self._sources[node]) >= FIRST_NAN_ORIGIN
        return Shadow(*(select(is_nan, 0, each) for each in shadow))

    def _write(self, node: Node, number: Value, shadow: Shadow, origin: Value) -> None:
        if result := self._results.get(node):
            value = node.args[1]
            inherited = self._origin([e for e in self._sources[value] if e not in result.ignored])
            special, is_made = _judge(
                result, self._values[value], self._values.__getitem__, self._wave_size
            )
            is_inherited = inherited >= FIRST_NAN_ORIGIN
            is_made &= ~is_inherited
            new = _taint(is_made, self._wave_size)
            is_replaced = is_made | is_inherited | (origin >= FIRST_NAN_ORIGIN)
            special = select(is_made | is_inherited, special, 0)
            kept = ~(sum(result.fields) or -1)
            shadow = Shadow(*(select(is_replaced, each & kept | special, each) for each in shadow))
            origin = select(is_made, new, select(is_inherited, inherited, origin))
        super()._write(node, number, shadow, origin)
