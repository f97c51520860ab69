"""A profile as text and as JSON."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import PurePath
from textwrap import fill
from typing import Any

from pumice.binary.names import printable
from pumice.counting import advice
from pumice.counting.flops import peaks_of
from pumice.counting.results import Counts, Kernel, Profile

JSON_VERSION = 1
_WIDTH, _LONGEST_NAME = 100, 200


def _percent(share: float | None) -> str:
    return "" if share is None else f"{share:.0%}"


def _count(number: int) -> str:
    return f"{number:,}" if number else ""


COLUMNS: dict[str, Callable[[Counts], str]] = {
    "instructions": lambda counts: _count(counts.instructions),
    "lanes": lambda counts: _percent(counts.lane_occupancy),
    "loaded": lambda counts: _count(counts["bytes_loaded"]),
    "stored": lambda counts: _count(counts["bytes_stored"]),
    "coalescing": lambda counts: _percent(counts.coalescing),
    "conflicts": lambda counts: _count(counts["bank_conflicts"]),
    "scratch": lambda counts: _count(counts.scratch_bytes),
    "atomics": lambda counts: _count(counts["atomics"]),
    "divergent": lambda counts: _count(counts["divergent_branches"]),
}


def columns_for(rows: Sequence[Counts]) -> dict[str, Callable[[Counts], str]]:
    return {name: show for name, show in COLUMNS.items() if any(map(show, rows))}


def short_name(name: str, most: int = _LONGEST_NAME) -> str:
    """A template's arguments can fill pages."""
    name = printable(name).removeprefix("void ")
    return name if len(name) <= most else name[: most - 3] + "..."


def facts(kernel: Kernel) -> list[str]:
    built, occupancy = kernel.metadata, kernel.occupancy
    launches = f"{kernel.launches:,} launch{'es' * (kernel.launches != 1)}"
    waves = f"{kernel.waves:,} wave{'s' * (kernel.waves != 1)}"
    resources = f"{built.vgprs} VGPRs, {built.sgprs} SGPRs, {built.lds_size:,} bytes of LDS"
    resources += f", {built.scratch_size:,} of scratch" * bool(built.scratch_size)
    found = [f"{launches} on {kernel.target.full_name}, {waves}", resources]
    if occupancy:
        limit = f", limited by {occupancy.limited_by}" * bool(occupancy.limited_by)
        found.append(f"occupancy {occupancy.waves} of {occupancy.most} waves{limit}")
    return [*found, advice.intensity(kernel)]


def _advised(texts: Iterator[str], indent: str) -> Iterator[str]:
    for text in texts:
        yield fill(text, _WIDTH, initial_indent=f"{indent}> ", subsequent_indent=f"{indent}  ")


def _kernel_text(profile: Profile, kernel: Kernel, most: int) -> Iterator[str]:
    yield short_name(kernel.name)
    first, second, *rest = facts(kernel)
    yield from (f"  {first}; {second}", f"  {'; '.join(rest)}")
    yield from _advised(advice.for_kernel(kernel), "  ")
    lines = kernel.costliest()[:most]
    labelled = [(f"{printable(PurePath(at.file).name)}:{at.number}", each) for at, each in lines]
    labelled.append(("all", kernel.counts))
    columns = columns_for([kernel.counts])
    rows = [["", "cost", *columns]]
    for label, counts in labelled:
        share = _percent(counts.cost / (kernel.counts.cost or 1))
        rows.append([label, share, *(show(counts) for show in columns.values())])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    heading, *table, total = (
        "  ".join(["", label.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]).rstrip()
        for label, *cells in rows
    )
    yield heading
    for row, (line, counts) in zip(table, lines, strict=True):
        yield row
        if source := " ".join(profile.text_of(line).split()):
            yield f"      {short_name(source, _WIDTH - 6)}"
        yield from _advised(advice.for_line(kernel, counts), "      ")
    yield total
    if not lines:
        yield from _advised(advice.for_line(kernel, kernel.counts), "      ")
        yield "  Build it with -g to see its lines."


def as_text(profile: Profile, most_lines: int) -> str:
    return "\n\n".join("\n".join(_kernel_text(profile, e, most_lines)) for e in profile.kernels)


def _kernel_json(kernel: Kernel) -> dict[str, Any]:
    built, target, peaks = kernel.metadata, kernel.target, peaks_of(kernel.target)
    return {
        "name": kernel.name,
        "symbol": built.name,
        "target": target.full_name,
        "launches": kernel.launches,
        "waves": kernel.waves,
        "wave_size": built.wave_size,
        "workgroup_size": built.max_workgroup_size,
        **{name: getattr(built, name) for name in ("vgprs", "agprs", "sgprs", "vgpr_spills")},
        "lds_bytes": built.lds_size,
        "scratch_bytes": built.scratch_size,
        "occupancy": kernel.occupancy and kernel.occupancy._asdict(),
        **kernel.counts.as_json(),
        "flops_per_byte": kernel.counts.flops_per_byte,
        "card": {
            "name": target.card,
            "cache_line": target.cache_line,
            "lds_banks": target.lds_banks,
            "flops_per_second": peaks.flops,
            "bytes_per_second": peaks.bytes,
        },
        "advice": list(advice.for_kernel(kernel)),
    }


def as_json(profile: Profile) -> dict[str, Any]:
    lines = [
        {
            "file": line.file,
            "line": line.number,
            "kernel": kernel.name,
            "target": kernel.target.full_name,
            "source": profile.text_of(line).strip(),
            **counts.as_json(),
            "advice": list(advice.for_line(kernel, counts)),
        }
        for kernel in profile.kernels
        for line, counts in sorted(kernel.lines.items(), key=lambda each: each[0])
    ]
    kernels = list(map(_kernel_json, profile.kernels))
    return {"version": JSON_VERSION, "kernels": kernels, "lines": lines}
