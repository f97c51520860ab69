"""The kernel descriptor: the 64 bytes that say how a kernel's waves start (LLVM's AMDGPUUsage)."""

import struct
from enum import IntFlag
from typing import NamedTuple, Self

from pumice.isa.targets import Feature, Generation, Target

_LAYOUT = struct.Struct("<III4xq20xIIIHH4x")
DESCRIPTOR_SUFFIX = ".kd"  # of its symbol
DESCRIPTOR_SIZE = _LAYOUT.size
PRELOAD_PROLOGUE = 256  # code for firmware that cannot preload, which the card then skips


class Property(IntFlag):
    SCRATCH_DESCRIPTOR = 1 << 0
    DISPATCH_POINTER = 1 << 1
    QUEUE_POINTER = 1 << 2
    KERNARG_POINTER = 1 << 3
    DISPATCH_ID = 1 << 4
    FLAT_SCRATCH_INIT = 1 << 5
    SCRATCH_SIZE = 1 << 6
    WAVE32 = 1 << 10
    DYNAMIC_STACK = 1 << 11


# In the order in which those that are asked for fill the SGPRs, with their sizes.
_USER_SGPRS = dict(zip(Property, (4, 2, 2, 2, 2, 2, 1), strict=False))


class Descriptor(NamedTuple):
    lds_size: int
    scratch_size: int
    kernarg_size: int
    entry_offset: int
    rsrc3: int
    rsrc1: int
    rsrc2: int
    properties: int
    preload: int

    @classmethod
    def parse(cls, data: bytes, offset: int = 0) -> Self:
        return cls(*_LAYOUT.unpack_from(data, offset))

    @property
    def wave_size(self) -> int:
        return 32 if self.properties & Property.WAVE32 else 64

    @property
    def mode(self) -> int:
        """The MODE register: rounding and denormals, DX10_CLAMP, IEEE and FP16_OVFL."""
        dx10_clamp, ieee, overflow = (self.rsrc1 >> bit & 1 for bit in (21, 23, 26))
        return self.rsrc1 >> 12 & 0xFF | dx10_clamp << 8 | ieee << 9 | overflow << 23

    @property
    def spans_two_units(self) -> bool:
        """From gfx10 on, whether a workgroup has a whole workgroup processor."""
        return bool(self.rsrc1 >> 29 & 1)

    @property
    def workitem_ids(self) -> int:
        return min(self.rsrc2 >> 11 & 3, 2) + 1

    @property
    def preloaded_dwords(self) -> range:
        """The part of the kernel's arguments that waves find in SGPRs."""
        return range(self.preload >> 7, (self.preload >> 7) + (self.preload & 0x7F))

    def vgprs(self, target: Target) -> int:
        """How many a wave is given."""
        granule = 8 if self.wave_size == 32 or Feature.CDNA2 in target.features else 4
        granule <<= target.generation >= Generation.GFX125
        return ((self.rsrc1 & 63) + 1) * granule

    def named_barriers(self, target: Target) -> int:
        return min(4 * (self.rsrc3 >> 14 & 7), 16) if target.generation >= Generation.GFX125 else 0

    def user_sgpr_count(self, target: Target) -> int:
        return self.rsrc2 >> 1 & (63 if target.generation >= Generation.GFX125 else 31)

    def given(self, target: Target) -> tuple[int, int]:
        """How many VGPRs and SGPRs a wave starts with. The last may be its offset into scratch."""
        sgprs = self.user_sgpr_count(target) + (self.rsrc2 & 0x781).bit_count()
        return 1 if target.packed_workitem_ids else self.workitem_ids, sgprs

    def user_sgprs(self) -> tuple[dict[Property, int], int]:
        """The first SGPR of each thing that the kernel asks for, and the next free one."""
        places, free = {}, 0
        for wanted, size in _USER_SGPRS.items():
            if self.properties & wanted:
                places[wanted] = free
                free += size
        return places, free

    def system_sgprs(self, target: Target) -> list[int | None]:
        """The SGPRs of the workgroup's three ids and of its info word."""
        first, wanted = self.user_sgpr_count(target), self.rsrc2 >> 7 & 15
        below = ((wanted & (1 << bit) - 1).bit_count() for bit in range(4))
        return [first + n if wanted >> bit & 1 else None for bit, n in enumerate(below)]
