"""The wave as one instruction sees it: registers, lanes and memory, recorded as SSA.

Every read sees the state before the instruction. Writes take effect together, at its end.
"""

from typing import Any

from pumice.isa.instruction import EXEC, VECTOR_REGISTERS
from pumice.isa.targets import Target
from pumice.semantics.graph import Graph
from pumice.semantics.ssa import Access, Exit, Lanes, Node, Op, Type, needed_by
from pumice.semantics.state import SCC
from pumice.semantics.values import U32, U64, Format, Value, pair


class Wave:
    def __init__(self, target: Target, wave_size: int) -> None:
        self.target = target
        self.wave_size = wave_size
        self.mask_format = U32 if wave_size == 32 else U64
        self._graph = Graph()
        self._writes: list[tuple[Op, tuple[Value, ...], Any]] = []

    def finish(self) -> list[Node]:
        for op, args, detail in sorted(self._writes, key=lambda write: write[0] is Op.LEAVE):
            self.make(op, Type.VOID, *args, detail=detail)
        return needed_by(self._graph.effects)

    def make(self, op: Op, type: Type, *args: Value, detail: Any = None) -> Value:
        nodes = (arg.node for arg in args)
        return Value(self._graph, self._graph.make(op, type, *nodes, detail=detail))

    def const(self, value: int | float, format: Format = U32) -> Value:
        return Value(self._graph, self._graph.const(format.type, 0), format.signed).like(value)

    def truth(self, value: bool) -> Value:
        return Value(self._graph, self._graph.const(Type.BOOL, value))

    def scalar(self, number: Value | int, bits: int = 32) -> Value:
        if bits == 64:
            return pair(self.scalar(number), self.scalar(number + 1))
        return self.make(Op.READ_SCALAR, Type.I32, self.const(0).like(number))

    def set_scalar(self, number: Value | int, value: Value) -> None:
        for index, dword in enumerate(value.dwords):
            self._writes.append((Op.WRITE_SCALAR, (self.const(index) + number, dword), None))

    def vector(self, number: Value, bits: int = 32, lanes: Lanes = Lanes.ACTIVE) -> Value:
        if bits == 64:
            return pair(self.vector(number, 32, lanes), self.vector(number + 1, 32, lanes))
        return self.make(Op.READ_VECTOR, Type.I32, number, detail=lanes)

    def set_vector(self, number: Value, value: Value, lanes: Lanes = Lanes.ACTIVE) -> None:
        for index, dword in enumerate(value.dwords):
            self._writes.append((Op.WRITE_VECTOR, (number + index, dword), lanes))

    @staticmethod
    def relative(number: Value, index: Value) -> Value:
        """A register number plus a run-time index, kept inside the register file."""
        return (number + index).min(VECTOR_REGISTERS - 2)

    @property
    def scc(self) -> Value:
        return self.scalar(SCC).ne(0)

    @scc.setter
    def scc(self, condition: Value) -> None:
        self.set_scalar(SCC, condition.to(U32))

    @property
    def exec(self) -> Value:
        return self.scalar(EXEC, self.wave_size)

    @exec.setter
    def exec(self, mask: Value) -> None:
        self.set_scalar(EXEC, mask)

    @property
    def lane(self) -> Value:
        return self.make(Op.LANE, Type.I32)

    def lane_bit(self, mask: Value, lanes: Lanes = Lanes.ACTIVE) -> Value:
        return self.make(Op.LANE_BIT, Type.BOOL, mask, detail=lanes)

    def first_lane(self, value: Value) -> Value:
        """What the first active lane has, or lane 0 if none is active."""
        return value.apply(Op.READ_LANE, self.exec.apply(Op.CTTZ).to(U32) & self.wave_size - 1)

    def ballot(self, condition: Value) -> Value:
        """The active lanes where `condition` holds."""
        return self.make(Op.BALLOT, self.mask_format.type, condition) & self.exec

    def access(
        self, op: Op, access: Access, mask: Value, base: Value, offset: Value, *data: Value
    ) -> list[Value]:
        """Load, store or update memory at `base + offset`, and give the dwords that were read."""
        offset = offset.to(U64)
        args = mask, base, offset.low, offset.high, *data
        done = self.make(op, Type.VOID, *args, detail=access)
        parts = range(0 if op is Op.STORE else (access.size + 3) // 4)
        return [self.make(Op.PART, Type.I32, done, detail=part) for part in parts]

    def routine(self, name: str, *dwords: Value) -> Value:
        """It runs after the instruction's other work, so its result can only go to a register."""
        return self.make(Op.ROUTINE, Type.I32, *dwords, detail=name)

    def require(self, condition: Value) -> None:
        self.make(Op.REQUIRE, Type.VOID, condition)

    def leave(self, exit: Exit, condition: Value | None = None) -> None:
        self._writes.append(
            (Op.LEAVE, (self.truth(True) if condition is None else condition,), exit)
        )
