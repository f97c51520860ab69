"""A card's roofline as SVG. Pumice knows no times, so each kernel sits on its roof."""

from collections.abc import Iterator, Sequence
from html import escape
from math import atan2, ceil, degrees, floor, log10

from pumice.counting.advice import main_kind
from pumice.counting.flops import KINDS, peaks_of
from pumice.counting.reports import short_name
from pumice.counting.results import Kernel

_WIDTH, _HEIGHT = 520, 300
_LEFT, _RIGHT, _TOP, _BOTTOM = 56, _WIDTH - 10, 14, _HEIGHT - 40
_TERA, _MARK = 1e12, 9


def roofline(kernels: Sequence[tuple[int, Kernel]]) -> str:
    """Of numbered kernels, all of one card. Those with no FLOPs or no bytes have no place."""
    return (
        f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="Roofline">'
        f"{''.join(_Chart(kernels).parts())}</svg>"
    )


class _Chart:
    def __init__(self, kernels: Sequence[tuple[int, Kernel]]) -> None:
        self._kernels, self._peaks = kernels, peaks_of(kernels[0][1].target)
        used = {"f32", *(main_kind(kernel) for _, kernel in kernels)}
        self._roofs: dict[float, list[str]] = {}
        for kind in (each for each in self._peaks.flops if each in used):
            self._roofs.setdefault(self._peaks.flops[kind], []).append(KINDS[kind])
        xs = [each for _, kernel in kernels if (each := kernel.counts.flops_per_byte)]
        ridge = max(self._roofs) / self._peaks.bytes
        self._xs = range(
            floor(log10(min([*xs, 0.2]) / 1.5)), ceil(log10(max([*xs, 20 * ridge]))) + 1
        )
        lowest = 10.0 ** self._xs[0] * self._peaks.bytes / _TERA
        self._ys = range(floor(log10(lowest)), ceil(log10(2 * max(self._roofs) / _TERA)) + 1)

    def _x(self, flops_per_byte: float) -> float:
        share = (log10(flops_per_byte) - self._xs[0]) / (len(self._xs) - 1)
        return round(_LEFT + share * (_RIGHT - _LEFT), 1)

    def _y(self, flops: float) -> float:
        share = (log10(flops / _TERA) - self._ys[0]) / (len(self._ys) - 1)
        return round(_BOTTOM - share * (_BOTTOM - _TOP), 1)

    def parts(self) -> Iterator[str]:
        yield from self._axes()
        yield from self._roof_lines()
        yield from reversed(list(self._marks()))  # the costliest on top

    def _axes(self) -> Iterator[str]:
        for value in (10.0**power for power in self._xs):
            x, anchor = self._x(value), "end" if self._x(value) == _RIGHT else "middle"
            yield f'<path class="grid" d="M{x} {_TOP}V{_BOTTOM}"/>'
            yield f'<text x="{x}" y="{_BOTTOM + 16}" text-anchor="{anchor}">{value:,g}</text>'
        for value in (10.0**power for power in self._ys):
            y = self._y(value * _TERA)
            yield f'<path class="grid" d="M{_LEFT} {y}H{_RIGHT}"/>'
            yield f'<text x="{_LEFT - 6}" y="{y + 4}" text-anchor="end">{value:,g}</text>'
        across, up = (_LEFT + _RIGHT) / 2, (_TOP + _BOTTOM) / 2
        yield f'<text x="{across}" y="{_HEIGHT - 5}" text-anchor="middle">FLOPs a byte</text>'
        yield f'<text transform="translate(12 {up}) rotate(-90)" text-anchor="middle">'
        yield "TFLOP/s, at most</text>"

    def _roof_lines(self) -> Iterator[str]:
        rate, least = self._peaks.bytes, 10.0 ** self._xs[0]
        x, y, highest = self._x(least), self._y(least * rate), max(self._roofs)
        for peak, kinds in self._roofs.items():
            ridge, top = self._x(peak / rate), self._y(peak)
            yield f'<path class="roof" d="M{x} {y}L{ridge} {top}H{_RIGHT}"/>'
            label, offset = (
                f"{', '.join(kinds)}: {peak / _TERA:,.1f}",
                -6 if peak == highest else 14,
            )
            yield f'<text x="{_RIGHT - 4}" y="{top + offset}" text-anchor="end">{label}</text>'
        slope = degrees(atan2(self._y(10 * least * rate) - y, self._x(10 * least) - x))
        yield f'<text transform="translate({x} {y}) rotate({slope:.1f})" x="24" y="-14">'
        yield f"memory: {rate / 1e9:,.0f} GB/s</text>"

    def _marks(self) -> Iterator[str]:
        """One that would hide another hangs below it, while there is room."""
        taken: list[tuple[float, float]] = []
        for number, kernel in self._kernels:
            if not (flops_per_byte := kernel.counts.flops_per_byte):
                continue
            most = min(self._peaks.flops[main_kind(kernel)], flops_per_byte * self._peaks.bytes)
            x, y = self._x(flops_per_byte), self._y(most)
            shown = y
            while any(abs(x - a) < 2 * _MARK and abs(shown - b) < 2 * _MARK for a, b in taken):
                shown += 2 * _MARK + 1
            shown = shown if shown < _BOTTOM - _MARK else y
            taken.append((x, shown))
            yield (
                f'<a href="#kernel-{number}"><title>{escape(short_name(kernel.name))}</title>'
                f'<path class="stem" d="M{x} {y}V{shown:.1f}"/>'
                f'<circle cx="{x}" cy="{shown:.1f}" r="{_MARK}"/>'
                f'<text x="{x}" y="{shown + 4:.1f}" text-anchor="middle">{number}</text></a>'
            )
