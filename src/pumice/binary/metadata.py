"""What a code object says of itself: its target, its compiler and its kernels (AMDGPUUsage)."""

import re
from dataclasses import dataclass
from typing import Any, TypeVar

import msgpack

from pumice.binary.descriptor import DESCRIPTOR_SUFFIX
from pumice.binary.elf import DamagedError, Elf, SectionType

_T = TypeVar("_T")
_METADATA_NOTE = 32
_MOST_METADATA = 128 << 20

# EF_AMDGPU_MACH, from 0x20 on.
_MACHINES = dict(
    enumerate(
        """600 601 700 701 702 703 704 - 801 802 803 810 900 902 904 906
        908 909 90c 1010 1011 1012 1030 1031 1032 1033 602 705 805 1035 1034 90a
        940 1100 1013 1150 1103 1036 1101 1102 1200 1250 1151 941 942 - 1201 950
        - 9-generic 10-1-generic 10-3-generic 11-generic 1152 - - 1153 12-generic 1251 - - - -
        9-4-generic""".split(),  # noqa: SIM905
        start=0x20,
    )
)
_SETTINGS = {2: "-", 3: "+"}  # of a feature's two bits; below these the code takes either


@dataclass(frozen=True)
class Argument:
    kind: str  # the metadata's value kind, such as by_value or hidden_block_count_x
    offset: int
    size: int
    name: str = ""
    type_name: str = ""
    alignment: int = 1  # of what a pointer into LDS points to


@dataclass(frozen=True)
class KernelMetadata:
    name: str
    descriptor_symbol: str
    arguments: tuple[Argument, ...]
    kernarg_size: int
    max_workgroup_size: int
    required_workgroup_size: tuple[int, ...] | None
    cluster_size: tuple[int, ...] | None  # in workgroups, if the code is for one size
    wave_size: int
    vgprs: int  # on gfx90a and later, with the accumulation registers
    agprs: int
    sgprs: int
    vgpr_spills: int
    sgpr_spills: int
    lds_size: int
    scratch_size: int
    has_dynamic_stack: bool


def version(elf: Elf) -> int:
    return elf.abi_version + 2


def target_id(elf: Elf) -> str:
    """Such as gfx90a:sramecc+:xnack-."""
    machine = _MACHINES.get(elf.flags & 0xFF, "-")
    if machine == "-":
        return f"machine {elf.flags & 0xFF:#x}"
    if version(elf) < 4:  # with one bit for each feature
        settings = {"sramecc": "+" * (elf.flags >> 9 & 1), "xnack": "+" * (elf.flags >> 8 & 1)}
    else:
        bits = {"sramecc": elf.flags >> 10 & 3, "xnack": elf.flags >> 8 & 3}
        settings = {name: _SETTINGS.get(value, "") for name, value in bits.items()}
    return f"gfx{machine}" + "".join(f":{name}{sign}" for name, sign in settings.items() if sign)


def compilers(elf: Elf) -> set[str]:
    """The compiler and the linker sign the comment section."""
    texts = (bytes(section.data[:4096]).split(b"\0") for section in elf.named(".comment")[:1])
    return {text.decode(errors="replace") for each in texts for text in each if text}


def count_kernels(elf: Elf) -> int:
    """By the names of their descriptors, which is far quicker than reading the metadata."""
    symbols = elf.first(SectionType.DYNAMIC_SYMBOLS, SectionType.SYMBOLS)
    if not symbols:
        return 0
    pattern = re.escape(DESCRIPTOR_SUFFIX.encode() + b"\0")
    return len(re.findall(pattern, elf.section(symbols.link).data))


def read(elf: Elf) -> dict[str, Any]:
    """Each object that was linked in has a note of its own."""
    notes = list(elf.notes(b"AMDGPU", _METADATA_NOTE))
    if sum(map(len, notes)) > _MOST_METADATA:
        raise DamagedError(f"its metadata exceeds the limit of {_MOST_METADATA >> 20} MiB")
    merged: dict[str, Any] = {}
    entries: list[Any] = []
    for note in notes:
        try:
            # Tensile adds maps of its own, some with numbers as keys.
            metadata = msgpack.unpackb(
                note, strict_map_key=False, max_array_len=1 << 17, max_map_len=1 << 10
            )
        except (ValueError, TypeError, msgpack.UnpackException):
            raise DamagedError("its metadata is not valid MessagePack") from None
        entries += _field(metadata, "amdhsa.kernels", list, [])
        merged |= metadata
    return merged | {"amdhsa.kernels": entries}


def _field(entry: object, key: str, kind: type[_T], default: _T | None = None) -> _T:
    value = entry.get(key, default) if isinstance(entry, dict) else None
    if not isinstance(value, kind) or (isinstance(value, int) and value < 0):
        raise DamagedError(f"its metadata has no valid {key}")
    return value


def _argument(entry: object) -> Argument:
    return Argument(
        kind=_field(entry, ".value_kind", str),
        offset=_field(entry, ".offset", int),
        size=_field(entry, ".size", int),
        name=_field(entry, ".name", str, ""),
        type_name=_field(entry, ".type_name", str, ""),
        alignment=_field(entry, ".pointee_align", int, 1),
    )


def kernel_name(entry: object) -> str:
    return _field(entry, ".name", str)


def _shape(entry: object, key: str) -> tuple[int, ...] | None:
    sizes = _field(entry, key, list, [])
    if not all(isinstance(size, int) and size >= 0 for size in sizes) or len(sizes) > 3:
        raise DamagedError(f"its metadata has no valid {key}")
    return tuple(sizes) if any(sizes) else None


def kernel(entry: object) -> KernelMetadata:
    """One entry of amdhsa.kernels."""
    return KernelMetadata(
        name=kernel_name(entry),
        descriptor_symbol=_field(entry, ".symbol", str),
        arguments=tuple(map(_argument, _field(entry, ".args", list, []))),
        kernarg_size=_field(entry, ".kernarg_segment_size", int),
        max_workgroup_size=_field(entry, ".max_flat_workgroup_size", int),
        required_workgroup_size=_shape(entry, ".reqd_workgroup_size"),
        cluster_size=_shape(entry, ".cluster_dims"),
        wave_size=_field(entry, ".wavefront_size", int),
        vgprs=_field(entry, ".vgpr_count", int),
        agprs=_field(entry, ".agpr_count", int, 0),
        sgprs=_field(entry, ".sgpr_count", int),
        vgpr_spills=_field(entry, ".vgpr_spill_count", int, 0),
        sgpr_spills=_field(entry, ".sgpr_spill_count", int, 0),
        lds_size=_field(entry, ".group_segment_fixed_size", int),
        scratch_size=_field(entry, ".private_segment_fixed_size", int),
        has_dynamic_stack=_field(entry, ".uses_dynamic_stack", bool, False),
    )
