"""Moving lanes within a wave that is in the host's registers, as slices."""

from pumice.translate.llvm import Function, Typed


def permute(
    ir: Function, values: list[Typed], sources: tuple[int, ...] | list[Typed]
) -> list[Typed]:
    """Sources that are not constants need AVX-512."""
    if isinstance(sources, list):
        return [_choose(ir, values, each) for each in sources]
    whole, width = ir.concatenate(values), values[0].lanes
    return [ir.shuffle(whole, None, sources[n : n + width]) for n in range(0, len(sources), width)]


def _choose(ir: Function, values: list[Typed], sources: Typed) -> Typed:
    """One instruction takes each lane from any of 32."""
    lower, *upper = (
        ir.call("llvm.x86.avx512.vpermi2var.d.512", "i32", a, sources, b, lanes=16)
        for a, b in zip(values[::2], values[1::2], strict=True)
    )
    if not upper:
        return lower
    return ir.select(ir.op("icmp eq", ir.op("and", sources, 32), 0), lower, *upper)
