"""How many waves of a kernel a SIMD holds at once, by the arithmetic of LLVM's AMDGPU back end."""

import re
from typing import NamedTuple

from pumice.binary.metadata import KernelMetadata


class Occupancy(NamedTuple):
    waves: int  # for each SIMD
    most: int  # that the chip can hold
    limited_by: str  # nothing, if it holds that many


class _Chip(NamedTuple):
    waves: int
    vgprs: int  # of a SIMD, counted at the chip's own wave size
    vgpr_granule: int
    lds_size: int = 64 << 10  # of a compute unit
    has_wave32: bool = False
    simds: int = 0  # of a compute unit that is never one of a pair


_CHIPS = {
    "gfx950": _Chip(8, 512, 8, 160 << 10),
    "gfx9(0a|4.|-4-generic)": _Chip(8, 512, 8),
    "gfx[89]..|gfx9-generic": _Chip(10, 256, 4),
    "gfx10(1.|-1-generic)": _Chip(20, 1024, 8, has_wave32=True),
    "gfx(110[01]|1151|120[01])": _Chip(16, 1536, 24, has_wave32=True),
    "gfx125.": _Chip(16, 1024, 16, 320 << 10, has_wave32=True, simds=4),
    "gfx(103.|11..|(10-3|11|12)-generic)": _Chip(16, 1024, 16, has_wave32=True),
}
_WAVES_BY_SGPRS = ((80, 10), (88, 9), (100, 8))
_BARRIERS = 16  # of a compute unit


def _round_up(number: int, granule: int) -> int:
    return -(-number // granule) * granule


def _chip(target: str) -> _Chip | None:
    return next((chip for names, chip in _CHIPS.items() if re.fullmatch(names, target)), None)


def registers(target: str) -> int:
    """The 32-bit registers in four SIMDs: a compute unit, or from gfx10 on a pair of them."""
    chip = _chip(target)
    return 4 * chip.vgprs * (32 if chip.has_wave32 else 64) if chip else 0


def occupancy(target: str, kernel: KernelMetadata, spans_two_units: bool) -> Occupancy | None:
    """At the kernel's largest workgroup, with no dynamic LDS. None for a chip that is unknown.

    From gfx10 on, a workgroup usually spans the two compute units of a workgroup processor.
    """
    chip = _chip(target)
    if not chip or kernel.wave_size not in (32, 64):
        return None
    units = 2 if chip.has_wave32 and spans_two_units and not chip.simds else 1
    simds = chip.simds or (2 * units if chip.has_wave32 else 4)
    halves = kernel.wave_size // 32 if chip.has_wave32 else 1
    group = max(1, _round_up(kernel.max_workgroup_size, kernel.wave_size) // kernel.wave_size)

    def in_workgroups(count: int) -> int:
        return max(1, _round_up(count * group, simds) // simds)

    limits = {
        "": chip.waves,
        "VGPRs": max(1, chip.vgprs // _round_up(max(kernel.vgprs, 1) * halves, chip.vgpr_granule)),
    }
    if not chip.has_wave32:
        fitting = (waves for sgprs, waves in _WAVES_BY_SGPRS if kernel.sgprs <= sgprs)
        limits["SGPRs"] = next(fitting, 7)
    if kernel.lds_size:
        limits["LDS"] = in_workgroups(chip.lds_size * units // kernel.lds_size)
    slots = chip.waves * simds // group
    limits["workgroup size"] = in_workgroups(min(slots, _BARRIERS * units) if group > 1 else slots)
    reason = min(limits, key=limits.__getitem__)
    return Occupancy(limits[reason], chip.waves, reason)
