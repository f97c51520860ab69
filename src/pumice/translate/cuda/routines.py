"""Checked accesses as calls, in a kernel that has too many to compile each in place.

One printf makes hundreds, and would take a minute.
"""

from collections import Counter
from collections.abc import Iterable, Sequence

from pumice.semantics.ssa import ACCESSES, Space
from pumice.translate.cuda.graph import Site, Traits
from pumice.translate.cuda.memory import Lane, Memory, Transfer
from pumice.translate.cuda.plan import Body
from pumice.translate.cuda.thread import Thread
from pumice.translate.llvm import Typed

# A call waits for its load, so a kernel with no more than this many keeps them in place.
_MOST_IN_PLACE = {Space.GLOBAL: 96, Space.FLAT: 32, Space.PRIVATE: 256}
_WIDEST_ZEROS = 4


class Routines:
    def __init__(self, ir: Thread, memory: Memory, bodies: Iterable[Body]) -> None:
        self._ir = ir
        self._memory = memory
        self._names: dict[tuple[Transfer, int], str] = {}
        self.modules: list[str] = []
        counts = Counter(
            node.detail.space
            for body in bodies
            for node in body.graph.effects
            if node.op in ACCESSES and memory.is_checked(Transfer.of(body.graph, node))
        )
        self._spaces = {space for space, count in counts.items() if count > _MOST_IN_PLACE[space]}

    def access(self, transfer: Transfer, lanes: Sequence[Lane]) -> list[list[Typed]]:
        ir, memory = self._ir, self._memory
        offset = Typed("i64", str(transfer.site.offset))
        if transfer.access.space not in self._spaces or not memory.is_checked(transfer):
            return memory.access(transfer, offset, lanes)
        kind = transfer._replace(
            site=Site(0, transfer.site.is_coherent),
            traits=Traits(min(transfer.traits.zeros, _WIDEST_ZEROS)),
            constant=None,
            displacement=0,
        )
        scratch = [] if kind.access.space is Space.GLOBAL else memory.scratch
        args = [Typed("ptr", "%launch"), offset, memory.lds_size, *scratch]
        for lane in lanes:
            args += [lane.is_active, lane.address, *lane.data]
        count = len(lanes) * kind.dwords_read
        result = f"{{{', '.join(['i32'] * count)}}}" if count else "void"
        if (kind, len(lanes)) not in self._names:
            name = self._names[kind, len(lanes)] = f"access{len(self._names)}"
            self._write(f"{result} @{name}", kind, args, len(scratch), lanes)
        call = f"call {result} @{self._names[kind, len(lanes)]}({', '.join(map(str, args))})"
        if not count:
            ir.do(call)
            return [[] for _ in lanes]
        whole = ir.let(result, call)
        dwords = iter([ir.let("i32", f"extractvalue {whole}, {n}") for n in range(count)])
        return [[next(dwords) for _ in range(kind.dwords_read)] for _ in lanes]

    def _write(
        self, head: str, kind: Transfer, args: list[Typed], scratches: int, model: Sequence[Lane]
    ) -> None:
        ir = Thread(len(self._ir.halves))
        parameters = [args[0], *(Typed(arg.element, f"%p{n}") for n, arg in enumerate(args[1:]))]
        _, offset, lds_size, *rest = parameters
        memory = self._memory.elsewhere(ir, lds_size, rest[:scratches])
        values, lanes = iter(rest[scratches:]), []
        for lane in model:
            is_active, address, *data = (next(values) for _ in range(2 + len(lane.data)))
            lanes.append(Lane(lane.half, is_active, address, address, data))
        dwords = [each for results in memory.access(kind, offset, lanes) for each in results]
        whole = Typed(head.partition(" @")[0], "poison" * bool(dwords))
        for n, dword in enumerate(dwords):
            whole = ir.let(whole.element, f"insertvalue {whole}, {dword}, {n}")
        ir.do(f"ret {whole}")
        header = f"define internal {head}({', '.join(map(str, parameters))})"
        self.modules.append(ir.finish(f"{header} noinline convergent nounwind"))
        self._ir.can_fail |= ir.can_fail
        self._memory.checks_pages |= memory.checks_pages
