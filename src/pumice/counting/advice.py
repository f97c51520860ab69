"""What is wasteful in a line or a kernel, and what people usually do about it."""

from collections.abc import Iterator

from pumice.counting.flops import KINDS, peaks_of
from pumice.counting.results import Counts, Kernel

_NOTABLE = 0.02  # of a kernel's cost
_LIMITS = {
    "VGPRs": "keep fewer values live, unroll less, or give __launch_bounds__ a number of waves",
    "SGPRs": "pass fewer arguments, or unroll less",
    "LDS": "use less LDS, or share it among more threads",
    "workgroup size": "try 256 threads in a workgroup",
}


def for_line(kernel: Kernel, line: Counts) -> Iterator[str]:
    """Nothing for one that costs next to nothing."""
    if line.cost < _NOTABLE * kernel.counts.cost:
        return
    target, coalescing, lanes = kernel.target, line.coalescing, line.lane_occupancy
    # Lanes that are idle fill no cache line, wherever the others reach.
    is_spread = line["cache_line_bytes"] > line["vector_memory"] * target.cache_line
    if coalescing and lanes and coalescing <= lanes / 2 and is_spread:
        yield (
            f"It uses {coalescing:.0%} of the cache lines that it touches. Have neighbouring "
            "threads touch neighbouring addresses: swap the indices, keep each field in an array "
            "of its own, or pass the data through LDS."
        )
    if line["bank_conflicts"] and line["bank_conflicts"] >= line["lds"]:
        yield (
            f"Its lanes meet in the same LDS banks, for {line['bank_conflicts']:,} extra cycles. "
            f"Pad the array's rows, so that the stride shares no factor with {target.lds_banks} "
            "dwords, or swizzle the index."
        )
    if line.scratch_bytes:
        cure = "Build with -O2, and index private arrays with constants."
        if kernel.metadata.vgpr_spills:
            cure = "Build with -O2, keep fewer values live, or tighten __launch_bounds__."
        yield f"It moves {line.scratch_bytes:,} bytes of scratch, which is global memory. {cure}"
    if line["atomics"] >= 8 * max(line["vector_memory"] + line["lds"], 1):
        yield (
            f"It makes {line['atomics']:,} atomic updates. If they share addresses, combine them "
            "within the wave or the workgroup first."
        )
    if 4 * line["divergent_branches"] > line["branches"]:
        yield (
            f"It splits the wave in {line['divergent_branches']:,} of {line['branches']:,} "
            "branches, and a split wave runs both sides. Give neighbouring threads work that "
            "goes the same way."
        )
    elif lanes is not None and lanes < 0.5 and 10 * line.cost >= kernel.counts.cost:
        yield f"Only {lanes:.0%} of its lanes are active. Spread the work over more threads."
    peaks = peaks_of(target).flops
    if line.flops["f64"] and (slower := peaks["f32"] / peaks["f64"]) >= 8:
        yield (
            f"It computes in FP64, which this card does at 1/{slower:.0f} of FP32's rate. Look "
            "for a constant such as 0.5 that should be 0.5f."
        )


def for_kernel(kernel: Kernel) -> Iterator[str]:
    built, occupancy = kernel.metadata, kernel.occupancy
    if occupancy and 2 * occupancy.waves <= occupancy.most:
        yield (
            f"A SIMD holds {occupancy.waves} of {occupancy.most} waves, which may be too few to "
            f"hide memory's latency: {_LIMITS[occupancy.limited_by]}."
        )
    if built.vgpr_spills:
        yield f"Its registers do not suffice, so it spills {built.vgpr_spills} to scratch."
    if built.max_workgroup_size % built.wave_size:
        yield (
            f"Its workgroups of {built.max_workgroup_size} leave lanes idle. Make their size a "
            f"multiple of {built.wave_size}."
        )


def main_kind(kernel: Kernel) -> str:
    """The kind of FLOP that would keep the card busy for longest."""
    peaks, flops = peaks_of(kernel.target).flops, kernel.counts.flops
    return max(peaks, key=lambda kind: (flops[kind] / peaks[kind], kind == "f32"))


def intensity(kernel: Kernel) -> str:
    """Its place on the roofline."""
    if not (flops_per_byte := kernel.counts.flops_per_byte):
        return f"{sum(kernel.counts.flops.values()):,} FLOPs"
    peaks, kind = peaks_of(kernel.target), main_kind(kernel)
    ridge = peaks.flops[kind] / peaks.bytes
    side = "below" if flops_per_byte < ridge else "above"
    return f"{flops_per_byte:.3g} FLOPs a byte, {side} the card's {ridge:.3g} for {KINDS[kind]}"
