"""The bit layout of every encoding, by generation.

A field is `name=high:low`, or `name=bit`, over the instruction's bytes as one little-endian number.
Pieces joined by `+` are concatenated, most significant first.
"""

from dataclasses import dataclass
from enum import StrEnum, auto

from pumice.isa.targets import Generation


class Encoding(StrEnum):
    SOP1 = auto()
    SOP2 = auto()
    SOPC = auto()
    SOPK = auto()
    SOPP = auto()
    SMEM = auto()
    VOP1 = auto()
    VOP2 = auto()
    VOPC = auto()
    VOP3 = auto()
    VOP3P = auto()
    VOPD = auto()
    VOPD3 = auto()
    DS = auto()
    FLAT = auto()
    MUBUF = auto()
    MTBUF = auto()
    MIMG = auto()
    VSAMPLE = auto()
    TENSOR = auto()
    UNKNOWN = auto()


VECTOR_ALU = frozenset(each for each in Encoding if each.startswith("vop"))
DUAL_ISSUE = frozenset({Encoding.VOPD, Encoding.VOPD3})


class Fields:
    """Named bit fields of a word."""

    def __init__(self, declaration: str) -> None:
        self._pieces: dict[str, list[tuple[int, int]]] = {}
        for field in declaration.split():
            name, pieces = field.split("=")
            bounds = ([int(bit) for bit in piece.split(":")] for piece in pieces.split("+"))
            self._pieces[name] = [(bits[-1], bits[0] - bits[-1] + 1) for bits in bounds]

    def width(self, name: str) -> int:
        return sum(width for _, width in self._pieces.get(name, ()))

    def unpack(self, word: int) -> dict[str, int]:
        values = {}
        for name, pieces in self._pieces.items():
            value = 0
            for low, width in pieces:
                value = value << width | word >> low & (1 << width) - 1
            values[name] = value
        return values

    def pack(self, **values: int) -> int:
        """The inverse of `unpack`. Names that this layout lacks are ignored."""
        word = 0
        for name, value in values.items():
            for low, width in reversed(self._pieces.get(name, ())):
                word |= (value & (1 << width) - 1) << low
                value >>= width
        return word


@dataclass(frozen=True)
class Layout:
    encoding: Encoding
    prefix: str  # the leading bits of the first dword
    size: int  # in bytes, without a literal or an SDWA or DPP dword
    fields: Fields

    @property
    def pattern(self) -> int:
        return int(self.prefix, 2) << 32 - len(self.prefix)

    def matches(self, word: int) -> bool:
        return (word & 0xFFFFFFFF) >> 32 - len(self.prefix) == int(self.prefix, 2)


def _layout(encoding: Encoding, prefix: str, size: int, fields: str) -> Layout:
    return Layout(encoding, prefix, size, Fields(fields))


_SOURCES = "src0=40:32 src1=49:41 src2=58:50 neg=63:61 clamp=15 dst=7:0"
_VOP3 = f"op=25:16 abs=10:8 sdst=14:8 omod=60:59 {_SOURCES}"
_PACKED = f"neg_hi=10:8 op_sel=13:11 op_sel_hi=14+60:59 {_SOURCES}"
_VOP3P = f"op=22:16 {_PACKED}"
_VOPD = "op=25:22 src0=8:0 src1=16:9 dst=63:56 op_y=21:17 src0_y=40:32 src1_y=48:41 dst_y=55:49"
_VOPD3 = (
    "op=23:18 src0=8:0 src1=55:48 src2=63:56 dst=71:64 neg=43:41 "
    "op_y=17:12 src0_y=40:32 src1_y=79:72 src2_y=87:80 dst_y=95:88 neg_y=46:44"
)
_SMEM = "base=5:0 data=12:6"
_DS = "offset=15:0 address=39:32 data0=47:40 data1=55:48 dst=63:56"
_FLAT = "address=39:32 data=47:40 dst=63:56"
_BUFFER = "offset=11:0 glc=14 address=39:32 data=47:40 base=52:48 soffset=63:56"
_OLD_BUFFER = f"{_BUFFER} offen=12 idxen=13"
_GFX11_BUFFER = f"{_BUFFER} tfe=53 offen=54 idxen=55"
_IMAGE = "dmask=11:8 address=39:32 data=47:40 base=52:48"
_OLD_IMAGE = f"{_IMAGE} unorm=12 glc=13 tfe=16 lwe=17 sampler=57:53 d16=63"
_MORE_ADDRESSES = "address1=71:64 address2=79:72 address3=87:80 address4=95:88"
# On gfx12 `glc` is the low bit of the temporal hint.
_GFX12 = "scope=51:50 glc=52 address=71:64"
_GFX12_SMEM = f"{_SMEM} op=18:13 offset=55:32 soffset=63:57"
_GFX12_FLAT = f"{_GFX12} op=25:24+20:14 base=6:0 dst=39:32 has_address=49 data=62:55 offset=95:72"
_GFX12_IMAGE = (
    f"{_GFX12} op=21:14 dim=2:0 r128=4 d16=5 a16=6 dmask=25:22 data=39:32 base=49:43 "
    "address1=79:72 address2=87:80 address3=95:88"
)

_ALU = (
    _layout(Encoding.SOP1, "101111101", 4, "op=15:8 dst=22:16 src0=7:0"),
    _layout(Encoding.SOPC, "101111110", 4, "op=22:16 src1=15:8 src0=7:0"),
    _layout(Encoding.SOPP, "101111111", 4, "op=22:16 immediate=15:0"),
    _layout(Encoding.SOPK, "1011", 4, "op=27:23 dst=22:16 immediate=15:0"),
    _layout(Encoding.SOP2, "10", 4, "op=29:23 dst=22:16 src1=15:8 src0=7:0"),
    _layout(Encoding.VOP1, "0111111", 4, "op=16:9 dst=24:17 src0=8:0"),
    _layout(Encoding.VOPC, "0111110", 4, "op=24:17 src1=16:9 src0=8:0"),
    _layout(Encoding.VOP2, "0", 4, "op=30:25 dst=24:17 src1=16:9 src0=8:0"),
)

# Each generation lists what it changes. In FLAT the segment (flat, scratch or global) counts as
# the top of the opcode.
# fmt: off
_CHANGES: dict[Generation, tuple[tuple[Encoding, str, int, str], ...]] = {
    Generation.GFX8: (
        (Encoding.SMEM, "110000", 8, f"{_SMEM} op=25:18 glc=16 has_offset=17 offset=51:32"),
        (Encoding.VOP3, "110100", 8, _VOP3),
        (Encoding.DS, "110110", 8, f"{_DS} op=24:17 gds=16"),
        (Encoding.FLAT, "110111", 8, f"{_FLAT} op=24:18 glc=16 tfe=55"),
        (Encoding.MUBUF, "111000", 8, f"{_OLD_BUFFER} op=24:18 lds=16 tfe=55"),
        (Encoding.MTBUF, "111010", 8, f"{_OLD_BUFFER} op=18:15 format=25:19 tfe=55"),
        (Encoding.MIMG, "111100", 8, f"{_OLD_IMAGE} op=24:18 array=14 r128=15"),
    ),
    Generation.GFX9: (
        (Encoding.SMEM, "110000", 8, f"{_SMEM} op=25:18 glc=16 has_offset=17 offset=52:32 "
                                     "has_soffset=14 soffset=63:57"),
        (Encoding.VOP3P, "110100111", 8, _VOP3P),
        (Encoding.VOP3, "110100", 8, f"{_VOP3} op_sel=14:11"),
        (Encoding.DS, "110110", 8, f"{_DS} op=24:17 gds=16 acc=25"),
        (Encoding.FLAT, "110111", 8, f"{_FLAT} op=15:14+24:18 offset=12:0 lds=13 glc=16 "
                                     "scope=25 base=54:48 acc=55"),
        (Encoding.MUBUF, "111000", 8, f"{_OLD_BUFFER} op=24:18 scope=15 lds=16 acc=55"),
        (Encoding.MTBUF, "111010", 8, f"{_OLD_BUFFER} op=18:15 format=25:19 acc=55"),
        (Encoding.MIMG, "111100", 8, f"{_OLD_IMAGE} op=24:18 array=14 a16=15"),
    ),
    Generation.GFX10: (
        (Encoding.SMEM, "111101", 8, f"{_SMEM} op=25:18 glc=16 offset=52:32 soffset=63:57"),
        (Encoding.VOP3P, "110011000", 8, _VOP3P),
        (Encoding.VOP3, "110101", 8, f"{_VOP3} op_sel=14:11"),
        (Encoding.DS, "110110", 8, f"{_DS} op=25:18 gds=17"),
        (Encoding.FLAT, "110111", 8, f"{_FLAT} op=15:14+24:18 offset=11:0 lds=13 glc=16 "
                                     "dlc=12 base=54:48"),
        (Encoding.MUBUF, "111000", 8, f"{_OLD_BUFFER} op=25:18 dlc=15 lds=16 tfe=55"),
        (Encoding.MTBUF, "111010", 8, f"{_OLD_BUFFER} op=53+18:16 format=25:19 tfe=55"),
        (Encoding.MIMG, "111100", 8, f"{_OLD_IMAGE} op=0+24:18 extra_dwords=2:1 dim=5:3 r128=15 "
                                     f"a16=62 {_MORE_ADDRESSES}"),
    ),
    Generation.GFX11: (
        (Encoding.SMEM, "111101", 8, f"{_SMEM} op=25:18 glc=14 offset=52:32 soffset=63:57"),
        (Encoding.VOPD, "110010", 8, _VOPD),
        (Encoding.FLAT, "110111", 8, f"{_FLAT} op=17:16+24:18 offset=12:0 glc=14 base=54:48 "
                                     "has_address=55"),
        (Encoding.MUBUF, "111000", 8, f"{_GFX11_BUFFER} op=25:18"),
        (Encoding.MTBUF, "111010", 8, f"{_GFX11_BUFFER} op=18:15 format=25:19"),
        (Encoding.MIMG, "111100", 8, f"{_IMAGE} op=25:18 extra_dwords=0 dim=4:2 unorm=7 glc=14 "
                                     "r128=15 a16=16 d16=17 tfe=53 lwe=54 sampler=62:58 "
                                     f"{_MORE_ADDRESSES}"),
    ),
    Generation.GFX12: (
        (Encoding.SMEM, "111101", 8, _GFX12_SMEM),
        (Encoding.FLAT, "111011", 12, _GFX12_FLAT),
        (Encoding.MUBUF, "110001", 12, f"{_GFX12} op=21:14 soffset=6:0 tfe=22 data=39:32 "
                                       "base=49:43 format=61:55 offen=62 idxen=63 offset=95:72"),
        (Encoding.MTBUF, "", 0, ""),  # now among MUBUF's opcodes
        (Encoding.MIMG, "110100", 12, f"{_GFX12_IMAGE} tfe=55 address4=63:56"),
        (Encoding.VSAMPLE, "111001", 12, f"{_GFX12_IMAGE} tfe=3 unorm=13 lwe=40 sampler=63:57"),
    ),
    Generation.GFX125: (
        (Encoding.SMEM, "111101", 8, f"{_GFX12_SMEM} scale_offset=56"),
        (Encoding.VOP3P, "11001100", 8, f"op=23:16 {_PACKED}"),
        (Encoding.VOPD3, "11001111", 12, _VOPD3),
        (Encoding.FLAT, "111011", 12, f"{_GFX12_FLAT} scale_offset=48"),
        (Encoding.MIMG, "", 0, ""),
        (Encoding.VSAMPLE, "", 0, ""),
        (Encoding.TENSOR, "110100", 12, "op=21:14 group0=71:64 group1=79:72 group2=87:80 "
                                        "group3=95:88"),
    ),
}
# fmt: on


def _layouts(generation: Generation) -> tuple[Layout, ...]:
    """Longer prefixes come before the shorter ones that they extend."""
    rows = {row[0]: row for each in _CHANGES if each <= generation for row in _CHANGES[each]}
    layouts = (*_ALU, *(_layout(*row) for row in rows.values() if row[1]))
    return tuple(sorted(layouts, key=lambda layout: -len(layout.prefix)))


LAYOUTS = {generation: _layouts(generation) for generation in Generation}

# A vector instruction whose src0 is one of these markers has one more dword.
SDWA_MARKER, DPP_MARKER, DPP8_MARKER, DPP8_FETCH_INACTIVE_MARKER = 0xF9, 0xFA, 0xE9, 0xEA
SDWA = Fields(
    "src0=7:0 dst_sel=10:8 dst_unused=12:11 clamp=13 omod=15:14 sdst=14:8 has_sdst=15 "
    "src0_sel=18:16 src1_sel=26:24 sext=27+19 neg=28+20 abs=29+21 scalar0=23 scalar1=31"
)
DPP = Fields(
    "src0=7:0 control=16:8 fetch_inactive=18 bound_ctrl=19 neg=22+20 abs=23+21 masks=31:24"
)
DPP8 = Fields("src0=7:0 control=31:8")
# What VOP3P's modifiers mean in a matrix instruction of gfx9.
MATRIX = Fields("cbsz=10:8 abid=14:11 acc_cd=15 acc=60:59 blgp=63:61")
# And in gfx1250's load of a product's scales.
WMMA_SCALES = Fields("format_a=62:61 format_b=9:8 row_a=11 row_b=59 reuse_a=13 reuse_b=14")
