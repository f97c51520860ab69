"""A decoded instruction: a form, which is what it does, and operands, which are plain numbers."""

from enum import IntEnum, StrEnum, auto
from typing import NamedTuple

from pumice.isa.encodings import Encoding

# Scalar register numbers, as instructions encode them.
FLAT_SCRATCH, VCC, M0, NULL, EXEC = 102, 106, 124, 125, 126
# Accumulation registers follow the 256 VGPRs, on a target that has no more of those.
AGPR0 = 256
VECTOR_REGISTERS = 1024


class Slot(IntEnum):
    """An operand's role. A memory access has its address in SRC0 and its data in SRC1 and SRC2."""

    DST = 0
    SDST = 1  # a lane mask: a comparison's result or a carry
    SRC0 = 2
    SRC1 = 3
    SRC2 = 4
    BASE = 5  # a scalar address or a buffer descriptor
    IMMEDIATE = 6  # an offset, a 16-bit constant or a DPP control
    EXTRA = 7  # a scalar offset, or DPP's row and bank masks


# Where the second operation of a dual-issue instruction has its DST, SRC0, SRC1 and SRC2.
SECOND_OPERATION = {
    Slot.DST: Slot.SDST,
    Slot.SRC0: Slot.BASE,
    Slot.SRC1: Slot.IMMEDIATE,
    Slot.SRC2: Slot.EXTRA,
}
# An image's address is in up to five separate registers, and goes on upward from the last.
IMAGE_ADDRESS = (Slot.SRC0, Slot.SRC1, Slot.SRC2, Slot.SDST, Slot.IMMEDIATE)
# The four groups of SGPRs that describe a tensor copy.
TENSOR_GROUPS = (Slot.SRC0, Slot.SRC1, Slot.BASE, Slot.EXTRA)


class Kind(StrEnum):
    """What an operand's number means."""

    NONE = auto()  # reads as zero, and drops what is written
    VGPR = auto()
    SGPR = auto()
    INTEGER = auto()  # sign-extended to the operand's width
    FLOAT = auto()  # an f32's bits, converted to the operand's width
    LITERAL = auto()
    LITERAL64 = auto()  # whose upper dword is in BASE
    SHARED_BASE = auto()
    SHARED_LIMIT = auto()
    PRIVATE_BASE = auto()
    PRIVATE_LIMIT = auto()
    FLAT_SCRATCH_BASE_LO = auto()
    FLAT_SCRATCH_BASE_HI = auto()
    VCCZ = auto()
    EXECZ = auto()
    SCC = auto()
    RESERVED = auto()


class Shuffle(StrEnum):
    """The families of DPP controls."""

    QUAD_PERM = auto()
    ROW_SHL = auto()
    ROW_SHR = auto()
    ROW_ROR = auto()
    WAVE_SHL = auto()
    WAVE_ROL = auto()
    WAVE_SHR = auto()
    WAVE_ROR = auto()
    ROW_MIRROR = auto()
    ROW_HALF_MIRROR = auto()
    ROW_BCAST15 = auto()
    ROW_BCAST31 = auto()
    ROW_SHARE = auto()
    ROW_XMASK = auto()
    DPP8 = auto()
    RESERVED = auto()


class Dpp(NamedTuple):
    shuffle: Shuffle
    bound_ctrl: bool
    fetch_inactive: bool


class Sdwa(NamedTuple):
    """Selects are 0 to 3 for a byte, 4 and 5 for a word, 6 for the dword."""

    source_selects: tuple[int, int]
    sext: int
    dst_select: int
    dst_unused: int  # 0 pads with zeros, 1 extends the sign, 2 preserves


class Matrix(NamedTuple):
    """How an MFMA shares A between blocks and B between lanes. Some give these other uses."""

    cbsz: int
    abid: int
    blgp: int


class Scales(NamedTuple):
    """Of a scaled WMMA, each for A and then for B."""

    formats: tuple[int, int]
    rows: tuple[int, int]  # which 16 lanes hold them


class Image(NamedTuple):
    dmask: int
    dim: int | None  # before gfx10 the descriptor says
    unorm: bool
    a16: bool
    d16: bool


class Scope(IntEnum):
    """Whom a global access is coherent with."""

    WORKGROUP = 1
    DEVICE = auto()
    SYSTEM = auto()


class Modifiers(NamedTuple):
    """`abs`, `neg` and the `op_sel`s hold one bit a source."""

    abs: int = 0
    neg: int = 0
    neg_hi: int = 0
    op_sel: int = 0
    op_sel_hi: int = 0
    clamp: bool = False
    omod: int = 0
    sdwa: Sdwa | None = None
    dpp: Dpp | None = None
    matrix: Matrix | None = None
    scales: Scales | None = None
    image: Image | None = None
    glc: bool = False  # an atomic returns the old value; a load must see other waves' stores
    lds: bool = False  # a load goes to LDS
    offen: bool = False
    idxen: bool = False
    scale_offset: bool = False  # the offset in a register counts elements
    rare: str = ""  # the name of a set flag that few instructions honour, such as gds or tfe
    selector: int = 0  # an immediate that picks a behaviour: a register, message, format or scope
    indexed: int = 0  # which of src0, src1, src2 and dst move by M0 (s_set_gpr_idx_on)
    scope: Scope | None = None  # where the encoding says so
    watch: int = 0  # `Watch` bits, which translation adds for the checker


class Form(NamedTuple):
    """Everything about an instruction that its meaning may branch on."""

    name: str
    encoding: Encoding
    kinds: tuple[Kind, ...]  # by Slot
    modifiers: Modifiers


class Instruction(NamedTuple):
    offset: int
    size: int
    form: Form
    operands: tuple[int, ...]  # by Slot, unsigned 32-bit

    @property
    def end(self) -> int:
        return self.offset + self.size

    def place(self, origin: int) -> range:
        """Its bytes, counted from `origin`."""
        return range(self.offset - origin, self.end - origin)

    @property
    def branch_target(self) -> int:
        return self.end + 4 * signed(self.operands[Slot.IMMEDIATE], 16)


def signed(value: int, bits: int) -> int:
    """The low `bits` of `value`, in two's complement."""
    sign = 1 << bits - 1
    return (value & sign - 1) - (value & sign)
