"""The SSA form that instructions are written in, and that analyses and back ends consume.

A node is uniform (one value for the wave) or varying (one for each lane). There are only 32- and
64-bit types: narrower integers travel extended in an I32, and half-precision values in an F32.
"""

from collections.abc import Callable, Iterable, Iterator
from enum import Flag, IntEnum, IntFlag, StrEnum, auto
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar

_T = TypeVar("_T")


class Type(StrEnum):
    VOID = auto()
    BOOL = auto()
    I32 = auto()
    I64 = auto()
    F32 = auto()
    F64 = auto()


BITS = {Type.BOOL: 1, Type.I32: 32, Type.I64: 64, Type.F32: 32, Type.F64: 64}
ONES = {type: (1 << bits) - 1 for type, bits in BITS.items()}


def mask_type(wave_size: int) -> Type:
    return Type.I32 if wave_size == 32 else Type.I64


class Op(StrEnum):
    """In the comments, arguments stand in parentheses and the node's `detail` in brackets."""

    CONST = auto()  # [bits]
    OPERAND = auto()  # [Slot]: a register number, literal, offset or lane control
    NEXT_PC = auto()  # the address of the following instruction
    LANE = auto()

    ADD = auto()
    SUB = auto()
    MUL = auto()
    AND = auto()
    OR = auto()
    XOR = auto()
    SHL = auto()  # shifts take an amount that is less than the width
    LSHR = auto()
    ASHR = auto()
    SMIN = auto()
    SMAX = auto()
    UMIN = auto()
    UMAX = auto()
    CTPOP = auto()
    CTLZ = auto()  # of zero, the width
    CTTZ = auto()
    BITREVERSE = auto()
    CARRY = auto()  # (a, b, carry in): whether a + b + carry overflows, unsigned
    ICMP = auto()  # [LLVM's predicate]
    SELECT = auto()

    ZEXT = auto()
    SEXT = auto()
    LOW = auto()
    HIGH = auto()
    PAIR = auto()  # (low, high)
    BITCAST = auto()

    # Floating point is IEEE's, rounded to nearest, with denormals.
    FADD = auto()
    FSUB = auto()
    FMUL = auto()
    FDIV = auto()
    FMA = auto()
    SQRT = auto()
    FNEG = auto()
    FABS = auto()
    FLOOR = auto()
    CEIL = auto()
    TRUNC = auto()
    ROUNDEVEN = auto()
    FCMP = auto()  # [LLVM's predicate]
    FPEXT = auto()
    FPTRUNC = auto()
    FROM_HALF = auto()  # the low 16 bits of an I32 to F32
    TO_HALF = auto()
    SITOFP = auto()
    UITOFP = auto()
    FPTOSI = auto()  # unspecified out of range
    FPTOUI = auto()
    LOOKUP = auto()  # (index) [a table of the node's bits]
    DIRECTED_FMA = auto()  # (rounding mode, a, b, c) in F64, rounded once to [16, 32 or 64] bits

    BALLOT = auto()  # (bool): a bit for every lane, active or not
    LANE_BIT = auto()  # (mask) [Lanes that matter]
    READ_LANE = auto()  # (value, uniform lane)
    PERMUTE = auto()  # (value, lane to pull from), or (value) [those lanes]
    PUSH = auto()  # (value, lane to push to, mask); zero where nothing arrives
    MATRIX = auto()  # (the elements of C, then of A and B) [Product]: A B + C, in all lanes
    ELEMENT = auto()  # (matrix) [which of a lane's results]

    READ_SCALAR = auto()  # (number)
    READ_VECTOR = auto()  # (number) [Lanes]
    WRITE_SCALAR = auto()  # (number, value)
    WRITE_VECTOR = auto()  # (number, value) [Lanes]

    # An access is (mask, base, low, high, data...) [Access], at base + PAIR(low, high).
    LOAD = auto()
    STORE = auto()
    ATOMIC = auto()
    PART = auto()  # (load or atomic) [which dword]; a byte or short is zero-extended
    FENCE = auto()  # ["workgroup" if it concerns no other]
    CLOCK = auto()  # ticks at 100 MHz
    ROUTINE = auto()  # (uniform dwords) [its name in C]: work that takes loops or locks
    COUNT = auto()  # (amount) [counter]: instrumentation
    # (mask, a, b) [Note]: unless the mask is zero, these tell the checker.
    REPORT = auto()  # in the order of the stores
    TAINT = auto()  # which may have the block redone; else it gives the number of an origin

    ESTIMATE = auto()  # (result, x) ["rcp", "sqrt", "rsq" or "exp"]: or another within 1 ULP
    NAMED = auto()  # (result, operands...) [the function, which a back end may have]: the result
    LIKELY = auto()  # (bool): itself, and worth a guard
    SHORTCUT = auto()  # (bool): false will do, but it is worth a guard that it is true
    INSIDE = auto()  # (bool) a buffer's range check: itself, and worth a guard for all lanes
    REQUIRE = auto()  # (bool): where it is false, Pumice lacks this use of the instruction
    LEAVE = auto()  # (bool) [Exit], after the instruction's writes

    # These compute nothing. They are for analyses, and their arguments depend on no register.
    WAIT = auto()  # (count) [WaitCounter]: until no more than that many accesses are outstanding
    INDEXING = auto()  # (`Modifiers.indexed` for what follows) [only if indexing is on already]
    VGPR_MSBS = auto()  # (the upper bits of VGPRs' numbers in what follows)

    # Only translation makes these.
    LDEXP = auto()  # (value, power of two)
    RAMP = auto()  # (base, a stride for each bit of the lane number)
    TABLE = auto()  # [a constant for each lane]
    PIECE = auto()  # (I64) [0 or 1]: that half of each slice's lanes, as they lie in memory
    JOIN = auto()  # (both pieces)
    SHUFFLE = auto()  # (value) [the lanes to pull from, alike in each group of that many]
    TALLY = auto()  # (amount) [the counter's offset in the unit's tallies]
    ASSUME = auto()  # (value, bool) [guard site]
    MAPPED = auto()  # (first byte, how far on the last is) [must be allocated, not only shared]
    IN_SCRATCH = auto()  # likewise, of a lane's scratch
    IN_LDS = auto()  # likewise
    NATIVE = auto()  # [a lanewise instruction of PTX]


class Lanes(StrEnum):
    ACTIVE = auto()
    ALL = auto()


class Space(IntEnum):
    GLOBAL = 0
    LDS = 1  # addressed by `low` alone
    PRIVATE = 2  # likewise, within each lane's own scratch
    FLAT = 3


class Atomic(IntEnum):
    SWAP = 0
    COMPARE_SWAP = auto()  # data: the new value, then the expected one
    ADD = auto()
    SUB = auto()
    REVERSE_SUB = auto()
    CLAMPED_SUB = auto()
    SMIN = auto()
    SMAX = auto()
    UMIN = auto()
    UMAX = auto()
    AND = auto()
    OR = auto()
    XOR = auto()
    MASKED_OR = auto()  # data: the bits to clear, then those to set
    INCREMENT = auto()
    DECREMENT = auto()
    FADD = auto()
    FMIN = auto()
    FMAX = auto()
    FCOMPARE_SWAP = auto()
    PACKED_HALF_ADD = auto()
    PACKED_BFLOAT_ADD = auto()
    CONDITIONAL_SUB = auto()  # unless that would wrap
    WRAP = auto()  # subtracts the first datum if it can, and otherwise adds the second
    ARRIVE = auto()  # at a barrier in LDS


class Watch(IntFlag):
    """For an access that an observer sees first. `native/wave/observer.h` explains each."""

    LOAD = auto()
    STORE = auto()
    SCALAR = auto()
    ACQUIRES = auto()
    STATES = auto()
    IN_FLIGHT = auto()
    SECOND = auto()
    IN_PLACE = auto()
    OF_TENSOR = 1 << 19
    SIGNALS = auto()
    POLLS = auto()
    NARROW = auto()
    ONE_GPU = auto()
    NEEDS_COARSE = auto()
    ALIGNS = auto()
    RELEASES = auto()
    INVALIDATES = auto()
    WAITS = auto()
    SCOPED = auto()
    FIXED = auto()


class Note(IntEnum):
    """What generated code tells the checker. `native/wave/observer.h` explains each."""

    BRANCH = 0
    ADDRESS = auto()
    EARLY = auto()
    HAZARD = auto()
    LANDED = auto()
    INDEXED_WRITE = auto()
    UNDERRUN = auto()
    INDEXED_READ = auto()
    UNWRITTEN = auto()
    INACTIVE_LANE = auto()
    CUT_MASK = auto()
    NOT_FINITE = auto()


class WaitCounter(Flag):
    """What a wave counts its outstanding accesses with. `counters.py` says which counts which."""

    NONE = 0
    VM = auto()  # loadcnt on gfx12
    VS = auto()  # storecnt on gfx12
    LGKM = auto()  # dscnt on gfx12
    KM = auto()
    SAMPLE = auto()
    ASYNC = auto()
    TENSOR = auto()


class Scale(NamedTuple):
    """How a lane's index of 32 bits becomes its offset."""

    shift: int = 0
    is_signed: bool = False


class Access(NamedTuple):
    space: Space
    size: int  # in bytes, for each lane
    scalar: bool = False  # one access for the wave, whatever EXEC is
    atomic: Atomic = Atomic.SWAP
    counters: WaitCounter = WaitCounter.NONE
    # Translation sets the rest.
    watch: int = 0  # `Watch` bits
    affine: bool = False  # the address is a ramp or uniform
    in_place: bool = False  # and known to be the GPU's global memory, or dwords of scratch
    is_ordered: bool = False  # to LDS, in a trace whose loads must see its stores
    scale: Scale = Scale()  # of the offsets' lower halves, if the upper ones are zero


PLACES = 64  # for each argument of a matrix product


class Product(NamedTuple):
    """Where a wave holds its matrices. A place is `PLACES` times an argument's number, plus a lane.

    A row of C or B is `width` lanes side by side, and the result lies as C does. Each row of the
    result starts as C's. `add` then takes `length` elements of A and rows of B at a time.
    """

    width: int
    rows: tuple[tuple[int, int, int], ...]  # the places of C, and of A and B in the first step
    steps: tuple[tuple[int, int], ...]  # what each adds to the places of A and B
    length: int
    add: Callable[..., Any]  # an adder from `dots/`
    formats: tuple[str, str]  # that the elements of A and B came in, such as "bf16" or "u8"

    def step(self, total: Any, *factors: Any) -> Any:
        return self.add(factors[: self.length], factors[self.length :], total)


class Exit(IntEnum):
    """Why a wave does not simply go on to the next instruction."""

    NEXT = 0
    BRANCH = auto()
    JUMP = auto()  # to the address in the TARGET registers
    CALL = auto()  # likewise, and expected back
    BARRIER = auto()
    SLEEP = auto()
    INTERRUPT = auto()
    END = auto()
    TRAP = auto()
    UNSUPPORTED = auto()
    # Only compiled code gives these.
    YIELD = auto()
    DEOPTIMIZE = auto()
    AWAIT_NEIGHBOURS = auto()  # to take the rounds of a loop in turn with them
    # These take the TARGET registers.
    GWS_INIT = auto()
    GWS_BARRIER = auto()
    GWS_GIVE = auto()  # a count of -1 releases all that wait
    GWS_TAKE = auto()
    CATCH_UP = auto()  # before a block that `lockstep.py` names
    NAMED_BARRIER = auto()  # to wait at the one that the wave has joined
    CLUSTER_BARRIER = auto()


GWS_EXITS = frozenset({Exit.GWS_INIT, Exit.GWS_BARRIER, Exit.GWS_GIVE, Exit.GWS_TAKE})


class Node:
    """One operation. Pure nodes are unique within a graph, so identity is equality."""

    __slots__ = ("args", "constant", "detail", "op", "order", "type", "varying")

    def __init__(
        self, op: Op, type: Type, args: tuple["Node", ...], detail: Any, order: int
    ) -> None:
        self.op = op
        self.type = type
        self.args = args
        self.detail = detail
        self.order = order
        self.constant: int | None = detail if op is Op.CONST else None
        # Lanes that share a private address do not share what is there.
        self.varying: bool = op in _VARYING or (op is Op.LOAD and detail.space >= Space.PRIVATE)
        if op not in _UNIFORM:
            for arg in args:
                self.varying |= arg.varying

    def __repr__(self) -> str:
        detail = "" if self.detail is None else f" [{self.detail}]"
        args = ", ".join(f"%{arg.order}" for arg in self.args)
        return f"%{self.order} = {self.type} {self.op}({args}){detail}"


_VARYING = frozenset(
    {Op.LANE, Op.LANE_BIT, Op.READ_VECTOR, Op.RAMP, Op.TABLE, Op.ATOMIC, Op.PUSH, Op.MATRIX}
    | {Op.PIECE}
)
_UNIFORM = frozenset({Op.BALLOT, Op.READ_LANE})
ACCESSES = frozenset({Op.LOAD, Op.STORE, Op.ATOMIC})
# What cannot be undone or done twice.
IRREVERSIBLE = frozenset({Op.STORE, Op.ATOMIC, Op.ROUTINE})
# What never gives a signalling NaN.
QUIETING = frozenset(
    {Op.FADD, Op.FSUB, Op.FMUL, Op.FMA, Op.FDIV, Op.SQRT, Op.SITOFP, Op.UITOFP, Op.LDEXP}
)
ANNOTATIONS = frozenset({Op.WAIT, Op.INDEXING, Op.VGPR_MSBS})
NOTES = frozenset({Op.REPORT, Op.TAINT})
EFFECTS = (
    ACCESSES
    | NOTES
    | ANNOTATIONS
    | IRREVERSIBLE
    | {Op.WRITE_SCALAR, Op.WRITE_VECTOR, Op.COUNT, Op.FENCE, Op.CLOCK, Op.REQUIRE, Op.LEAVE}
    | {Op.TALLY}
)


def leaves(root: _T, below: Callable[[_T], Iterable[_T] | None]) -> Iterator[_T]:
    """Where a descent ends, each once. `below` gives None there."""
    pending, seen = [root], {root}
    while pending:
        if (others := below(each := pending.pop())) is None:
            yield each
        else:
            pending += (new := [other for other in dict.fromkeys(others) if other not in seen])
            seen.update(new)


def needed_by(roots: Iterable[Node]) -> list[Node]:
    """The roots and all that they depend on, in program order."""
    pending = list(roots)
    seen = set(pending)
    while pending:
        for arg in pending.pop().args:
            if arg not in seen:
                seen.add(arg)
                pending.append(arg)
    return sorted(seen, key=attrgetter("order"))
