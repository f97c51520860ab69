"""One block as LLVM IR for NVPTX.

A warp is a wave. Every thread computes the uniform values, and one lane of each 32: thread `n` has
lane `n` and, in a wave64, lane `n + 32` too. So branches are uniform and the warp never splits.
"""

from collections.abc import Callable

from pumice.errors import Error
from pumice.semantics.ssa import Atomic, Node, Op, Space
from pumice.translate.evaluation import Evaluation
from pumice.translate.llvm import Function, Typed, constant, integer

WARP = 32
LDS = Typed("ptr addrspace(3)", "@lds")
_WHOLE_WARP = integer(-1)


class Registers:
    """Each register is a stack slot, which LLVM turns into values."""

    def __init__(self) -> None:
        self.slots: dict[str, Typed] = {}

    def scalar(self, number: int) -> Typed:
        return self.slots.setdefault(f"s{number}", Typed("ptr", f"%sgpr{number}"))

    def vector(self, number: int, half: int) -> Typed:
        return self.slots.setdefault(f"v{number}.{half}", Typed("ptr", f"%vgpr{number}.{half}"))


class BlockWriter:
    def __init__(self, ir: Function, registers: Registers, lanes: list[Typed]) -> None:
        self._ir = ir
        self._registers = registers
        self._lanes = lanes  # this thread's lane in each half
        self._values: dict[Node, list[Typed]] = {}
        self._parts: dict[Node, list[list[Typed]]] = {}

    def write(self, evaluation: Evaluation) -> None:
        for node in evaluation.nodes():
            halves = range(len(self._lanes) if node.varying else 1)
            if node.op in (Op.LOAD, Op.STORE, Op.ATOMIC):
                self._parts[node] = [self._access(node, half) for half in range(len(self._lanes))]
            elif node.op is Op.WRITE_VECTOR:
                for half in range(len(self._lanes)):
                    slot = self._registers.vector(_number(node), half)
                    self._ir.store(self.value(node.args[1], half), slot, align=4)
            elif node.op is Op.WRITE_SCALAR:
                self._ir.store(
                    self.value(node.args[1]), self._registers.scalar(_number(node)), align=4
                )
            elif node.op is Op.FENCE:
                self._ir.call("llvm.nvvm.membar.sys", "void")
            else:
                self._values[node] = [self._compute(node, half) for half in halves]

    def value(self, node: Node, half: int = 0) -> Typed:
        return self._values[node][half if node.varying else 0]

    def _compute(self, node: Node, half: int) -> Typed:
        ir = self._ir
        match node.op:
            case Op.CONST:
                return constant(node)
            case Op.LANE:
                return self._lanes[half]
            case Op.READ_SCALAR:
                return ir.load("i32", self._registers.scalar(_number(node)), align=4)
            case Op.READ_VECTOR:
                return ir.load("i32", self._registers.vector(_number(node), half), align=4)
            case Op.PART:
                return self._parts[node.args[0]][half][int(node.detail)]
            case Op.LANE_BIT:
                return self._bit(self.value(node.args[0]), half)
            case Op.BALLOT:
                return self._ballot(node.args[0])
            case Op.READ_LANE | Op.PERMUTE:
                return self._shuffle(node.args[0], self.value(node.args[1], half))
            case Op.PUSH | Op.DIRECTED_FMA | Op.NEXT_PC | Op.CLOCK | Op.COUNT | Op.REQUIRE:
                raise Error(f"the PTX back end has no {node.op} yet")
        return ir.lower(node, [self.value(arg, half) for arg in node.args])

    def _bit(self, mask: Typed, half: int) -> Typed:
        ir = self._ir
        return ir.cast(
            "trunc", ir.op("lshr", mask, ir.cast("zext", self._lanes[half], mask.element)), "i1"
        )

    def _ballot(self, condition: Node) -> Typed:
        ir = self._ir
        low, *high = (
            ir.call("llvm.nvvm.vote.ballot.sync", "i32", _WHOLE_WARP, self.value(condition, half))
            for half in range(len(self._lanes))
        )
        if not high:
            return low
        return ir.op(
            "or", ir.cast("zext", low, "i64"), ir.op("shl", ir.cast("zext", high[0], "i64"), WARP)
        )

    def _shuffle(self, value: Node, lane: Typed) -> Typed:
        ir = self._ir
        low, *high = (
            ir.call(
                "llvm.nvvm.shfl.sync.idx.i32", "i32", _WHOLE_WARP, each, lane, integer(WARP - 1)
            )
            for each in self._values[value]
        )
        return (
            ir.select(ir.op("icmp eq", ir.op("and", lane, WARP), 0), low, high[0]) if high else low
        )

    def _access(self, node: Node, half: int) -> list[Typed]:
        ir, access = self._ir, node.detail
        mask, base, low, high, *data = (self.value(arg, half) for arg in node.args)
        if access.space is Space.LDS:
            pointer = ir.at(LDS, low)
        elif access.space is Space.GLOBAL:
            low, high = (ir.cast("zext", each, "i64") for each in (low, high))
            address = ir.op("add", base, ir.op("or", low, ir.op("shl", high, 32)))
            pointer = ir.cast("inttoptr", address, "ptr addrspace(1)")
        else:
            raise Error(f"the PTX back end has no {access.space.name.lower()} accesses yet")
        if node.op is Op.ATOMIC and (access.atomic, access.size) != (Atomic.ADD, 4):
            raise Error(f"the PTX back end has no atomic {access.atomic.name.lower()} yet")
        unit = min(access.size, 4)

        def perform() -> list[Typed]:
            places = [ir.at(pointer, at) for at in range(0, access.size, unit)]
            if node.op is Op.ATOMIC:
                return [ir.let("i32", f"atomicrmw add {pointer}, {data[0]} monotonic")]
            if node.op is Op.LOAD:
                return [
                    ir.cast("zext", ir.load(f"i{8 * unit}", each, align=unit), "i32")
                    for each in places
                ]
            for place, dword in zip(places, data, strict=True):
                ir.store(ir.cast("trunc", dword, f"i{8 * unit}"), place, align=unit)
            return []

        # A uniform load serves every thread, whichever lanes are active.
        is_uniform = node.op is Op.LOAD and not node.varying
        dwords = self._only_if(
            ir.op("icmp ne", mask, 0) if is_uniform else self._bit(mask, half), perform
        )
        if node.op is not Op.LOAD:  # lanes are in lockstep, so the others see this at once
            ir.call("llvm.nvvm.bar.warp.sync", "void", _WHOLE_WARP)
        return dwords

    def _only_if(self, condition: Typed, perform: Callable[[], list[Typed]]) -> list[Typed]:
        ir = self._ir
        before, body, after = ir.label, ir.fresh("active"), ir.fresh("joined")
        ir.branch(condition, body, after)
        ir.begin(body)
        results = perform()
        ir.do(f"br label %{after}")
        ir.begin(after)
        return [
            ir.let("i32", f"phi i32 [{each.name}, %{body}], [0, %{before}]") for each in results
        ]


def _number(node: Node) -> int:
    if node.args[0].constant is None:
        raise Error("the PTX back end has no indirect registers yet")
    return node.args[0].constant
