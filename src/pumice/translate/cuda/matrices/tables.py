"""The values that depend only on the workitem's number, as addresses in the LDS mostly do."""

from collections.abc import Callable, Mapping
from functools import cache, partial
from itertools import cycle, islice

from pumice.semantics.graph import EVALUATE, Graph
from pumice.semantics.ssa import BITS, ONES, Node, Op, Type
from pumice.translate.cuda.plan import Body, Register
from pumice.translate.cuda.program import Program, Region

Table = tuple[int, ...]  # for each workitem or each thread; a shorter one repeats
_Registers = dict[Register, Table]


def at(table: Table, index: int) -> int:
    return table[index % len(table)]


def find_tables(
    program: Program, bodies: Mapping[Region, Body], start: _Registers
) -> dict[Node, Table]:
    """As with a fact, a vector's holds in the lanes that matter."""
    found: dict[Region, dict[Node, Table]] = {}

    def transfer(region: Region, before: _Registers) -> dict[Region, _Registers]:
        body = bodies[region]
        tables = found[region] = {}
        for node in body.nodes():
            if node.op in (Op.READ_SCALAR, Op.READ_VECTOR):
                table = before.get(Register(node.args[0].detail, node.varying))
            elif all(arg in tables for arg in node.args):
                table = _evaluate(node, [tables[arg] for arg in node.args], program.wave_size)
            else:
                continue
            if table:
                tables[node] = table
        written = body.writes | {Register(number): x for number, x in body.masks.items()}
        after = {register: each for register, each in before.items() if register not in written}
        after |= {register: tables[x] for register, x in written.items() if x in tables}
        return dict.fromkeys(body.successors, after)

    def join(old: _Registers, new: _Registers) -> _Registers:
        return {register: table for register, table in old.items() if new.get(register) == table}

    program.flow(start, transfer, join)
    return {node: table for tables in found.values() for node, table in tables.items()}


def _evaluate(node: Node, args: list[Table], wave_size: int) -> Table | None:
    function: Callable[..., int]
    match node.op:
        case Op.CONST:
            return (node.detail,)
        case Op.LANE:
            return tuple(range(wave_size))
        case Op.READ_LANE:
            return _by_wave(lambda values, lanes: values[lanes[0] % wave_size], args, wave_size)
        case Op.BALLOT:
            return _by_wave(lambda bits: sum(x << n for n, x in enumerate(bits)), args, wave_size)
        case Op.LANE_BIT:
            function, args = _bit, [*args, tuple(range(wave_size))]
        case Op.SELECT:
            function = _choose
        case Op.ICMP:
            function = partial(_compare, node.detail, node.args[0].type)
        case op if op in EVALUATE:
            function = partial(EVALUATE[op], BITS[node.args[0].type])
        case _:
            return None
    values, ones = map(function, *map(cycle, args)), ONES[node.type]
    return tuple(value & ones for value in islice(values, max(map(len, args))))


def _by_wave(function: Callable[..., int], args: list[Table], wave_size: int) -> Table:
    lanes, firsts = range(wave_size), range(0, max(map(len, args)), wave_size)
    results = (function(*([at(x, first + n) for n in lanes] for x in args)) for first in firsts)
    return tuple(result for result in results for _ in lanes)


def _bit(mask: int, lane: int) -> int:
    return mask >> lane & 1


def _choose(condition: int, a: int, b: int) -> int:
    return a if condition else b


@cache
def _compare(predicate: str, type: Type, *numbers: int) -> int:
    graph = Graph()
    args = (graph.const(type, each) for each in numbers)
    return int(graph.make(Op.ICMP, Type.BOOL, *args, detail=predicate).detail)
