"""A survey as text, and as JSON."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from pumice.binary.metadata import Argument
from pumice.inspection.survey import Survey, TargetCode
from pumice.isa.targets import TARGETS

if TYPE_CHECKING:
    from pumice.inspection.kernels import Kernel
    from pumice.isa.assembly import Line


def _has_gpu(code: TargetCode) -> bool:
    return any(target.runs(code.target_id.partition(":")[0]) for target in TARGETS.values())


def _assembly_json(lines: Sequence["Line"]) -> list[dict[str, Any]]:
    return [
        {"address": each.address, "bytes": each.code.hex(), "text": each.text} for each in lines
    ]


def _kernel_json(kernel: "Kernel") -> dict[str, Any]:
    data = kernel.metadata
    arguments = [
        {
            "name": each.name or None,
            "type": each.type_name or None,
            "kind": each.kind,
            "offset": each.offset,
            "size": each.size,
        }
        for each in data.arguments
    ]
    return {
        "name": kernel.name,
        "symbol": data.name,
        "member": kernel.member or None,
        "arguments": arguments,
        "kernarg_size": data.kernarg_size,
        "vgprs": data.vgprs,
        "agprs": data.agprs,
        "sgprs": data.sgprs,
        "vgpr_spills": data.vgpr_spills,
        "sgpr_spills": data.sgpr_spills,
        "lds_size": data.lds_size,
        "scratch_size": data.scratch_size,
        "dynamic_stack": data.has_dynamic_stack,
        "wave_size": data.wave_size,
        "max_workgroup_size": data.max_workgroup_size,
        "code_size": kernel.code_size,
        "occupancy": kernel.occupancy
        and kernel.occupancy._asdict() | {"limited_by": kernel.occupancy.limited_by or None},
        "runs": not kernel.lacking,
        "lacking": kernel.lacking,
    } | ({} if kernel.assembly is None else {"assembly": _assembly_json(kernel.assembly)})


def as_json(survey: Survey) -> dict[str, Any]:
    targets = [
        {
            "target": code.target_id,
            "pumice_has_target": _has_gpu(code),
            "formats": sorted(code.formats),
            "compilers": sorted(code.compilers),
            "members": sorted(code.members),
            "code_objects": code.objects,
            "size": code.size,
            "kernel_count": code.kernel_count,
            "kernels": list(map(_kernel_json, code.kernels)) if survey.lists_kernels else None,
            "functions": [
                {"name": each.name, "assembly": _assembly_json(each.lines)}
                for each in code.functions
            ],
        }
        for code in survey.targets
    ]
    return {"file": str(survey.path), "targets": targets}


def _size(size: int) -> str:
    return f"{size / 1e6:.1f} MB" if size >= 1e6 else f"{size / 1e3:.1f} kB"


def _summary(survey: Survey) -> Iterator[str]:
    rows = [("target", "kernels", "objects", "size", "format", "in Pumice")]
    for code in survey.targets:
        counts = str(code.kernel_count), str(code.objects), _size(code.size)
        formats = ", ".join(sorted(code.formats))
        rows.append((code.target_id, *counts, formats, "yes" if _has_gpu(code) else "no"))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (
            f"{cell:{side}{width}}" for cell, side, width in zip(row, "<>>><<", widths, strict=True)
        )
        yield "  ".join(cells).rstrip()
    for label, names in (
        ("Built by", {name for code in survey.targets for name in code.compilers}),
        ("Code is in", {name for code in survey.targets for name in code.members}),
    ):
        if names:
            yield from ("", f"{label}:", *(f"  {name}" for name in sorted(names)))


def _argument(argument: Argument) -> str:
    """OpenCL's metadata has types and names, and HIP's has only kinds."""
    described = " ".join(filter(None, (argument.type_name, argument.name)))
    return f"{described or argument.kind} ({argument.size} at {argument.offset})"


def _assembly_text(lines: Sequence["Line"]) -> Iterator[str]:
    for line in lines:
        words = (line.code[start : start + 4][::-1].hex() for start in range(0, len(line.code), 4))
        target = "" if line.target is None else f" -> {line.target:x}"
        yield f"      {line.text:<66} // {line.address:x}: {' '.join(words)}{target}"


def _kernel_text(kernel: "Kernel") -> Iterator[str]:
    data = kernel.metadata
    shown = [_argument(each) for each in data.arguments if not each.kind.startswith("hidden")]
    if hidden := len(data.arguments) - len(shown):
        shown.append(f"{hidden} hidden")
    agprs = f"{data.agprs} AGPRs, " * bool(data.agprs)
    stack = " and a stack of unknown depth" * data.has_dynamic_stack
    rows = {
        "in": kernel.member,
        "arguments": ", ".join(shown) or "none",
        "registers": f"{data.vgprs} VGPRs, {agprs}{data.sgprs} SGPRs; "
        f"spills of {data.vgpr_spills} VGPRs and {data.sgpr_spills} SGPRs",
        "memory": f"{data.lds_size} bytes of LDS, {kernel.code_size} of code, "
        f"{data.scratch_size} of scratch for each lane{stack}",
        "occupancy": "unknown",
        "Pumice": f"lacks {', '.join(kernel.lacking)}" if kernel.lacking else "can run it",
    }
    if kernel.occupancy:
        waves, most, limit = kernel.occupancy
        rows["occupancy"] = (
            f"{waves} of {most} waves for each SIMD{f', limited by {limit}' * bool(limit)} "
            f"(wave{data.wave_size}, workgroups of {data.max_workgroup_size})"
        )
    yield f"  {kernel.name}"
    yield from (f"    {label:<11}{text}" for label, text in rows.items() if text)
    yield from _assembly_text(kernel.assembly or ())


def as_text(survey: Survey) -> Iterator[str]:
    if not survey.targets:
        yield f"{survey.path} has no code for AMD GPUs."
        return
    yield from _summary(survey)
    for code in survey.targets:
        if code.kernels or code.functions:
            yield from ("", code.target_id)
        for kernel in code.kernels:
            yield from _kernel_text(kernel)
        for function in code.functions:
            yield f"  {function.name} (a device function)"
            yield from _assembly_text(function.lines)
