"""Choosing a target that some files have code for."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pumice.binary.bundle import SECTIONS, each_bundle, is_bundle, mapped
from pumice.binary.elf import EM_AMDGPU, Elf
from pumice.errors import Error
from pumice.isa.targets import DEFAULT_TARGET, TARGETS, Feature, Target

PORTABLE = "amdgcnspirv"  # the runtime compiles it for any GPU
_FAVOURITES = (DEFAULT_TARGET, "gfx90a", "gfx1100", "gfx942")
_MOST_READ = 4 << 20  # of a file's code: a large library's bundles all have the same targets


def choose_target(
    loaded: Iterable[Path], named: Iterable[Path], current: Target = TARGETS[DEFAULT_TARGET]
) -> Target:
    """`loaded` are a program and then its libraries; it may open some of `named` later."""
    program, *libraries = [*map(targets_in, loaded)] or [[]]
    built = [*program, *(each for library in libraries for each in library)]
    if not (program and all(_serves(current, each) for each in built)):
        built.append({name for file in named for each in targets_in(file) for name in each})
    return best_target(built, current)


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
                return [each for each in _targets(mapped(file)) if each]
    return []


def _targets(data: memoryview) -> Iterator[set[str]]:
    if is_bundle(data):
        yield from _of_bundles(data)
    elif (elf := Elf(data)).machine == EM_AMDGPU:
        from pumice.binary.metadata import target_id

        yield {target_id(elf)}
    else:
        hip, openmp = ([_of_bundles(each.data) for each in elf.named(name)] for name in SECTIONS)
        yield from (each for section in hip for each in section)
        yield {name for section in openmp for each in section for name in each}  # one to a package


def _of_bundles(data: memoryview) -> Iterator[set[str]]:
    read = 0
    for entries in each_bundle(data):
        yield {each.target_id for each in entries}
        if (read := read + sum(len(each.data) for each in entries)) > _MOST_READ:
            return
