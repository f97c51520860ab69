"""The registers from which ROCm's addrlib works out how much memory an image takes.

Pumice lays images out itself, in that memory, so any valid setting will do.
"""

from pumice.isa.targets import Feature, Generation, Target

_LINEAR, _THIN_1D, _THICK_1D, _THIN_2D, _THICK_2D = 1, 2, 3, 4, 7
_PRT_THIN, _PRT_THICK = 5, 9
_THICKER_2D, _THIN_3D, _THICK_3D, _THICKER_3D = 8, 12, 13, 14
_DISPLAY, _THIN, _DEPTH, _ROTATED, _THICK = range(5)
# gfx8's tile modes, in the order that addrlib assumes, by their micro tile mode.
_TILE_MODES = (
    (_DEPTH, [*[_THIN_2D] * 5, _THIN_1D, _PRT_THIN, _PRT_THIN]),
    (_DISPLAY, [_LINEAR, _THIN_1D, _THIN_2D, _PRT_THIN, _PRT_THIN]),
    (_THIN, [_THIN_1D, _THIN_2D, _THIN_3D, _PRT_THIN, _PRT_THIN, _THICK_1D]),
    (_THICK, [_THICK_1D, _THICK_2D, _THICK_3D, _PRT_THICK, _PRT_THICK]),
    (_THIN, [_THICK_2D]),
    (_THICK, [_THICKER_2D, _THICKER_3D]),
    (_ROTATED, [_THIN_1D, _THIN_2D, _PRT_THIN, _PRT_THIN, _THIN_1D]),
)


def address_config(target: Target) -> int:
    """GB_ADDR_CONFIG: 16 pipes, or 2 on gfx8, interleaved at 256 bytes; from RDNA 2, packers."""
    if target.generation is Generation.GFX8:
        return 0x1
    return 0x444 if Feature.RDNA2 in target.features else 0x44


def tables(target: Target) -> tuple[list[int], list[int]]:
    """GB_TILE_MODE and GB_MACROTILE_MODE, which only gfx8 has."""
    if target.generation is not Generation.GFX8:
        return [], []
    modes = [micro << 22 | mode << 2 for micro, modes in _TILE_MODES for mode in modes]
    return [mode | min(index, 4) << 11 for index, mode in enumerate(modes)], [1 << 6] * 16
