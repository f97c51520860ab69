"""Scratch at an offset that all lanes share, as spills have: each dword is an array of lanes."""

from pumice.translate.cpu.frame import Frame
from pumice.translate.llvm import Typed

_SLICES_AT_ONCE = 4


def dwords_at(frame: Frame, offset: Typed, count: int) -> list[Typed]:
    ir, start = frame.ir, frame.ir.load("ptr", frame.field("scratch"), align=8)
    first = ir.at(start, ir.op("mul", ir.cast("zext", offset, "i64"), frame.wave_size))
    return [ir.at(first, 4 * frame.wave_size * index) for index in range(count)]


def store_dwords(frame: Frame, sources: list[Typed], offset: Typed, mask: Typed | None) -> None:
    """No mask means every lane."""
    targets = dwords_at(frame, offset, len(sources))
    with frame.slices(_SLICES_AT_ONCE) as loop:
        for lanes in loop.slices:
            active = mask and lanes.bits(mask)
            for source, target in zip(sources, targets, strict=True):
                value = lanes.load("i32", source)
                if active:
                    value = frame.ir.select(active, value, lanes.load("i32", target))
                lanes.store(value, target)
