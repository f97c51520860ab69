"""The bit layout of every encoding, by generation.

A field is `name=high:low`, or `name=bit`, over the first two dwords as one little-endian number.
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
    DS = auto()
    FLAT = auto()
    MUBUF = auto()
    MTBUF = auto()
    MIMG = auto()
    UNKNOWN = auto()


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


def _layout(encoding: Encoding, prefix: str, size: int, fields: str) -> Layout:
    return Layout(encoding, prefix, size, Fields(fields))


_SOURCES = "src0=40:32 src1=49:41 src2=58:50 neg=63:61 clamp=15 dst=7:0"
_VOP3 = f"op=25:16 abs=10:8 op_sel=14:11 sdst=14:8 omod=60:59 {_SOURCES}"
_VOP3P = f"op=22:16 neg_hi=10:8 op_sel=13:11 op_sel_hi=14+60:59 {_SOURCES}"
_SMEM = "op=25:18 base=5:0 data=12:6 glc=16 offset=52:32 soffset=63:57"
_DS = "offset=15:0 address=39:32 data0=47:40 data1=55:48 dst=63:56"
# The segment (flat, scratch or global) counts as part of the opcode.
_FLAT = "op=15:14+24:18 lds=13 glc=16 address=39:32 data=47:40 base=54:48 dst=63:56"
_BUFFER = "offset=11:0 offen=12 idxen=13 glc=14 address=39:32 data=47:40 base=52:48 soffset=63:56"

_SHARED = (
    _layout(Encoding.SOP1, "101111101", 4, "op=15:8 dst=22:16 src0=7:0"),
    _layout(Encoding.SOPC, "101111110", 4, "op=22:16 src1=15:8 src0=7:0"),
    _layout(Encoding.SOPP, "101111111", 4, "op=22:16 immediate=15:0"),
    _layout(Encoding.SOPK, "1011", 4, "op=27:23 dst=22:16 immediate=15:0"),
    _layout(Encoding.SOP2, "10", 4, "op=29:23 dst=22:16 src1=15:8 src0=7:0"),
    _layout(Encoding.VOP1, "0111111", 4, "op=16:9 dst=24:17 src0=8:0"),
    _layout(Encoding.VOPC, "0111110", 4, "op=24:17 src1=16:9 src0=8:0"),
    _layout(Encoding.VOP2, "0", 4, "op=30:25 dst=24:17 src1=16:9 src0=8:0"),
)

# Longer prefixes come before the shorter ones that they extend.
LAYOUTS = {
    Generation.GFX9: (
        *_SHARED,
        _layout(Encoding.SMEM, "110000", 8, f"{_SMEM} has_soffset=14 has_offset=17"),
        _layout(Encoding.VOP3P, "110100111", 8, _VOP3P),
        _layout(Encoding.VOP3, "110100", 8, _VOP3),
        _layout(Encoding.DS, "110110", 8, f"op=24:17 gds=16 acc=25 {_DS}"),
        _layout(Encoding.FLAT, "110111", 8, f"offset=12:0 acc=55 {_FLAT}"),
        _layout(Encoding.MUBUF, "111000", 8, f"op=24:18 lds=16 acc=55 {_BUFFER}"),
        _layout(Encoding.MTBUF, "111010", 8, f"op=18:15 {_BUFFER}"),
        _layout(Encoding.MIMG, "111100", 8, "op=0+24:18 dmask=11:8 unorm=12"),
    ),
    Generation.GFX10: (
        *_SHARED,
        _layout(Encoding.SMEM, "111101", 8, _SMEM),
        _layout(Encoding.VOP3P, "110011000", 8, _VOP3P),
        _layout(Encoding.VOP3, "110101", 8, _VOP3),
        _layout(Encoding.DS, "110110", 8, f"op=25:18 gds=17 {_DS}"),
        _layout(Encoding.FLAT, "110111", 8, f"offset=11:0 {_FLAT}"),
        _layout(Encoding.MUBUF, "111000", 8, f"op=25:18 lds=16 tfe=55 {_BUFFER}"),
        _layout(Encoding.MTBUF, "111010", 8, f"op=53+18:16 {_BUFFER}"),
        _layout(Encoding.MIMG, "111100", 8, "op=0+24:18 extra_dwords=2:1 dmask=11:8 unorm=12"),
    ),
}

# The second dword of a VOP1, VOP2 or VOPC instruction whose src0 is one of these markers.
SDWA_MARKER, DPP_MARKER, DPP8_MARKER, DPP8_FETCH_INACTIVE_MARKER = 0xF9, 0xFA, 0xE9, 0xEA
SDWA = Fields(
    "src0=39:32 dst_sel=42:40 dst_unused=44:43 clamp=45 omod=47:46 sdst=46:40 has_sdst=47 "
    "src0_sel=50:48 src1_sel=58:56 sext=59+51 neg=60+52 abs=61+53 scalar0=55 scalar1=63"
)
DPP = Fields(
    "src0=39:32 control=48:40 fetch_inactive=50 bound_ctrl=51 neg=54+52 abs=55+53 masks=63:56"
)
DPP8 = Fields("src0=39:32 control=63:40")
