"""Values that are known for each lane, or for each workitem."""

from collections.abc import Callable
from functools import cache, partial
from itertools import cycle, islice

from pumice.semantics.graph import EVALUATE, Graph
from pumice.semantics.ssa import BITS, ONES, Node, Op, Type

Table = tuple[int, ...]  # for each workitem or each thread; a shorter one repeats


def at(table: Table, index: int) -> int:
    return table[index % len(table)]


def evaluate(node: Node, args: list[Table], wave_size: int) -> Table | None:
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
