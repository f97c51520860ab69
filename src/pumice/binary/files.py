"""Finding the code objects for one target in whatever kind of file holds them."""

import os
from pathlib import Path

from pumice.binary import metadata
from pumice.binary.bundle import Entry, bundles_in, is_bundle, read_bundles
from pumice.binary.code_object import CodeObject
from pumice.binary.elf import ELF_MAGIC, EM_AMDGPU, Elf
from pumice.binary.expansion import Allowance
from pumice.binary.kpack.archive import KPACK_MAGIC, Archive
from pumice.binary.kpack.reference import split_entries
from pumice.binary.names import located
from pumice.errors import Error
from pumice.isa.targets import Target, find_target


def entries_of(data: memoryview, name: str, path: Path | None = None) -> list[Entry]:
    if is_bundle(data):
        return list(read_bundles(data))
    if data[:4] == KPACK_MAGIC:
        archive, allowance = Archive(data), Allowance(len(data))
        return [archive.read(item, allowance) for item in archive.items]
    if data[:4] != ELF_MAGIC:
        raise Error(f"{name} is not a code object, an offload bundle, or a program built by hipcc")
    elf = Elf(data)
    if elf.machine == EM_AMDGPU:
        return [Entry(metadata.target_id(elf), data)]
    with located(name):
        split = list(split_entries(elf, path))
    return [*bundles_in(elf), *split]


def code_objects_for(
    target: Target | str, source: bytes | str | os.PathLike[str]
) -> list[CodeObject]:
    if isinstance(source, bytes | bytearray | memoryview):
        data, name, path = bytes(source), "the data", None
    else:
        try:
            data, name = (path := Path(source)).read_bytes(), str(source)
        except (OSError, TypeError, ValueError) as error:
            reason = getattr(error, "strerror", error)
            raise Error(f"cannot read {str(source)[:200]!r}: {reason}") from None

    gpu = find_target(target) if isinstance(target, str) else target
    entries = entries_of(memoryview(data), name, path)
    usable = [entry for entry in entries if gpu.runs(entry.target_id)]
    if not usable:
        built = ", ".join(sorted({entry.target_id for entry in entries})) or "no GPU"
        raise Error(f"{name} has code for {built}, but the device is {gpu.full_name}")
    exact = [entry for entry in usable if entry.target == gpu.name]
    return [CodeObject(entry.code_object) for entry in exact or usable]
