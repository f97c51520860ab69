"""Scaling by a power of two, under a guard that no lane comes near the ends of the range.

Libraries end `exp` with it, and OpenCL's division takes both numbers apart so that nothing
overflows. For other numbers a plain product has the same bits.
"""

from pumice.isa.instruction import Form, signed
from pumice.semantics.instructions.floating import power_of_two
from pumice.semantics.ssa import Node, Op, Type
from pumice.semantics.values import F32, I32, U32, Value, select
from pumice.translate.cpu.analysis.ramps import RampGraph

_INVERTIBLE = 2 * (F32.one - F32.least_normal)  # from the least normal number to its reciprocal
_AVX512 = 16  # the lanes of a slice on a host that scales with one instruction


def scales(form: Form) -> bool:
    return form.name.startswith("v_ldexp")


def starts_quotient(form: Form) -> bool:
    """A quotient's guard counts against the instruction that takes the denominator's exponent."""
    return form.name.startswith("v_frexp_exp")


def _is_small(power: Node) -> bool:
    return power.op is Op.CONST and abs(signed(power.detail, 32)) <= 126


class Exponents:
    def __init__(self, graph: RampGraph) -> None:
        self.guards_products = self.guards_quotients = False
        self._graph = graph
        self._wholes: dict[Node, Node] = {}  # by their mantissas
        self._exponents: dict[Node, Node] = {}
        self._sites: dict[Node, int | None] = {}

    def note_part(self, name: str, part: Node, whole: Node) -> None:
        if name == "mantissa":
            self._wholes[part] = whole
        else:
            self._exponents[whole], self._sites[whole] = part, self._graph.guard_site

    def is_mantissa(self, node: Node) -> bool:
        return node in self._wholes

    def scaled(self, value: Node, power: Node) -> Node:
        graph = self._graph
        if power.op is Op.SELECT and all(map(_is_small, power.args[1:])):
            number, condition, *powers = (Value(graph, each) for each in (value, *power.args))
            factors = (power_of_two(each.view(I32), number.carrier) for each in powers)
            return (number * select(condition, *factors)).node
        if graph.guard_site is not None and power.varying:
            if self.guards_quotients and (parts := self._as_quotient(value, power)):
                return self._quotient(*parts)
            if self.guards_products and graph.slice_width < _AVX512:
                return self._product(Value(graph, value), Value(graph, power).view(I32))
        return graph.make(Op.LDEXP, value.type, value, power)

    def _as_quotient(self, value: Node, power: Node) -> tuple[Value, Value] | None:
        """The numerator and the denominator."""
        graph, one = self._graph, self._graph.const(Type.F32, F32.one)
        factors = value.args if value.op is Op.FMUL else (one, value)
        for above, reciprocal in factors, factors[::-1]:
            if reciprocal.op is not Op.FDIV or reciprocal.args[0] is not one:
                continue
            a, b = (self._wholes.get(each) for each in (above, reciprocal.args[1]))
            if b is None or self._sites.get(b) is None:
                continue
            if above is one:
                a, exponent = one, graph.const(Type.I32, 0)
            elif a in self._exponents:
                exponent = self._exponents[a]
            else:
                continue
            if power is (Value(graph, exponent) - Value(graph, self._exponents[b])).node:
                return Value(graph, a), Value(graph, b)
        return None

    def _quotient(self, a: Value, b: Value) -> Node:
        result = a * (1 / b)
        is_extreme = abs(b).view(U32) - F32.least_normal > _INVERTIBLE
        is_tiny = (abs(result) <= 2.0**-126) & a.ne(0)
        self._require_none(is_extreme | is_tiny, self._sites[b.node])
        return result.node

    def _product(self, value: Value, power: Value) -> Node:
        bias = value.carrier.bias
        self._require_none((power + (bias - 1)).view(U32) >= 2 * bias, self._graph.guard_site)
        return (value * power_of_two(power, value.carrier)).node

    def _require_none(self, condition: Value, site: int | None) -> None:
        graph = self._graph
        assert graph.exec
        lanes = Value(graph, graph.make(Op.BALLOT, graph.exec.type, condition.node))
        holds = (lanes & Value(graph, graph.exec)).eq(0)
        graph.make(Op.REQUIRE, Type.VOID, holds.node, detail=site)
