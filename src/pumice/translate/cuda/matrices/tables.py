"""The values that depend only on the workitem's number, as addresses in the LDS mostly do."""

from collections.abc import Callable, Mapping

from pumice.semantics.ssa import Node, Op
from pumice.translate.cuda.plan import Body, Register
from pumice.translate.cuda.program import Program, Region
from pumice.translate.cuda.tables import Table, evaluate
from pumice.translate.cuda.traits import READS

_Registers = dict[Register, Table]
_LARGE_SIZES = 4096 << 32 | 4096


def find_tables(
    program: Program, bodies: Mapping[Region, Body], start: _Registers
) -> dict[Node, Table]:
    """As with a fact, a vector's holds in the lanes that matter."""
    found = _evaluate_all(program, bodies, start, lambda _, __: None)
    for region, tables in found.items():
        _note_permutations(bodies[region], tables)
    return {node: table for tables in found.values() for node, table in tables.items()}


def guess_tables(
    program: Program, bodies: Mapping[Region, Body], start: _Registers
) -> dict[Node, Table]:
    """For the first wave, if the kernel's arguments are large sizes and its other scalars zero."""

    def guess(body: Body, node: Node) -> Table | None:
        is_sizes = node.op is Op.OPERAND and not body.graph.traits[node].pointers
        return None if node.varying else (_LARGE_SIZES * is_sizes,)

    first_wave = {register: table[: program.wave_size] for register, table in start.items()}
    found = _evaluate_all(program, bodies, first_wave, guess).values()
    return {node: table for tables in found for node, table in tables.items()}


def _evaluate_all(
    program: Program,
    bodies: Mapping[Region, Body],
    start: _Registers,
    otherwise: Callable[[Body, Node], Table | None],
) -> dict[Region, dict[Node, Table]]:
    found: dict[Region, dict[Node, Table]] = {}

    def transfer(region: Region, before: _Registers) -> dict[Region, _Registers]:
        body = bodies[region]
        tables = found[region] = {}
        for node in body.nodes():
            if node.op in READS:
                table = before.get(Register.read_by(node))
            elif all(arg in tables for arg in node.args):
                table = evaluate(node, [tables[arg] for arg in node.args], program.wave_size)
            else:
                table = None
            if table := table or otherwise(body, node):
                tables[node] = table
        written = body.all_writes()
        after = {register: each for register, each in before.items() if register not in written}
        after |= {register: tables[x] for register, x in written.items() if x in tables}
        return dict.fromkeys(body.successors, after)

    def join(old: _Registers, new: _Registers) -> _Registers:
        return {register: table for register, table in old.items() if new.get(register) == table}

    program.flow(start, transfer, join)
    return found


def _note_permutations(body: Body, tables: Mapping[Node, Table]) -> None:
    """Those that are the same in every wave."""
    size = body.wave_size
    for lane in (node.args[1] for node in body.nodes() if node.op is Op.PERMUTE):
        table = tables.get(lane, ())
        if table and not any((each - table[n % size]) % size for n, each in enumerate(table)):
            body.graph.tables[lane] = table[:size]
