"""Choosing a target that some files have code for."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

from pumice.binary.bundle import SECTIONS, SPLIT_SECTION, bundled_targets, is_bundle, mapped
from pumice.binary.elf import EM_AMDGPU, Elf
from pumice.errors import Error
from pumice.isa.targets import DEFAULT_TARGET, TARGETS, Feature, Target

PORTABLE = "amdgcnspirv"  # the runtime compiles it for any GPU
_FAVOURITES = (DEFAULT_TARGET, "gfx90a", "gfx1100", "gfx942")
_ROCM_LIBRARIES = ("libroc", "libhip", "librccl", "libMIOpen")
_MOST_BUNDLES = 8  # of one file: a large library's all have the same targets


def choose_target(
    loaded: Iterable[Path], named: Iterable[Path], current: Target = TARGETS[DEFAULT_TARGET]
) -> Target:
    """`loaded` are a program and then its libraries; it may open some of `named` later."""
    own: list[set[str]] = []
    rocms: list[set[str]] = []
    for file in loaded:
        (rocms if file.name.startswith(_ROCM_LIBRARIES) else own).extend(targets_in(file))
    # Some of ROCm's libraries have few targets, and are linked far more often than they are used.
    if own and all(_serves(current, each) for each in own):
        return current
    later = {name for file in named for each in targets_in(file) for name in each}
    return best_target([*own, later, *rocms], current)


def best_target(
    built: Sequence[Collection[str]], current: Target = TARGETS[DEFAULT_TARGET]
) -> Target:
    """One that has code in each of `built`. If there is none, the earlier ones count more."""
    if all(_serves(current, each) for each in built if each):
        return current
    return max((current, *_choices()), key=lambda gpu: [_serves(gpu, each) for each in built])


def _serves(gpu: Target, target_ids: Collection[str]) -> bool:
    return PORTABLE in target_ids or any(map(gpu.runs, target_ids))


def _choices() -> Iterator[Target]:
    """Newer before older, which new ROCms drop, and cards as Linux sets them up before others."""
    newest = sorted(TARGETS.values(), key=lambda each: (each.is_apu, -each.version))
    usual = [*(TARGETS[name] for name in _FAVOURITES), *newest]
    yield from usual
    for each in usual:
        if Feature.XNACK in each.features:
            yield replace(each, xnack=not each.xnack)
        if Feature.SRAMECC in each.features:
            yield from (replace(each, sramecc=False, xnack=xnack) for xnack in (False, True))


def targets_in(path: Path) -> list[set[str]]:
    """Those of each bundle that must load. A file that cannot be read asks for none."""
    with suppress(OSError, Error):
        if path.is_file():
            with path.open("rb") as file:
                return [
                    each for each in islice(_targets(mapped(file), path), _MOST_BUNDLES) if each
                ]
    return []


def _targets(data: memoryview, path: Path) -> Iterator[set[str]]:
    if is_bundle(data):
        yield from bundled_targets(data)
    elif (elf := Elf(data)).machine == EM_AMDGPU:
        from pumice.binary.metadata import target_id

        yield {target_id(elf)}
    else:
        for section in elf.sections:
            if section.name in SECTIONS:
                yield from bundled_targets(section.data)
            elif section.name == SPLIT_SECTION:
                from pumice.binary.kpack.reference import split_targets

                yield split_targets(elf, path)
