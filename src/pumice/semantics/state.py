"""Wave state that has no register number in the ISA, numbered after the SGPRs."""

SCC = 128
# MODE is three registers, so that a change to one part leaves the others known.
ROUNDING = 129  # MODE[3:0]: two bits for f32, then two for f16 and f64
DENORMALS = 130  # MODE[7:4], likewise; the low bit keeps inputs and the high one results
MODE_FLAGS = 131  # the rest of MODE, in place
TARGET = 132  # two registers: where a jump or call goes, or a GWS resource's count and number
FLAT_SCRATCH_BASE = 134  # two registers; gfx10 reaches them only through s_setreg
SCALAR_REGISTERS = 136

DX10_CLAMP_BIT, IEEE_BIT, FP16_OVFL_BIT = 8, 9, 23

SHARED_APERTURE = 1 << 48
PRIVATE_APERTURE = 2 << 48
# Dwords 1 and 3 of the scratch descriptor that waves start with: swizzled, at address zero.
SCRATCH_DESCRIPTOR, SCRATCH_ADDS_LANE = 1 << 31, 1 << 23
# gfx1250's code tells scratch by an address's upper six bits, and puts the lane's number below.
FLAT_SCRATCH_APERTURE = 1 << 58 | PRIVATE_APERTURE
TTMP6 = 114  # where the workgroup lies in its cluster
TTMP7, TTMP8, TTMP9, WAVE_NUMBER_SHIFT = 115, 116, 117, 25  # they start with the wave's ids


def split_mode(mode: int) -> dict[int, int]:
    return {ROUNDING: mode & 15, DENORMALS: mode >> 4 & 15, MODE_FLAGS: mode & ~0xFF}
