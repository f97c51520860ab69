"""Putting a code object into the GPU's memory, as a dynamic loader would."""

from collections.abc import Callable

from pumice.binary.code_object import CodeObject
from pumice.errors import Error
from pumice.native.uapi import MemoryFlag
from pumice.runtime.hsa.memory import Buffer, Pool
from pumice.runtime.thunk.nodes import native_library

_NONE, _RELATIVE64 = 0, 13
# R_AMDGPU_*: the size of each, and its value given the target and the place.
_RELOCATIONS: dict[int, tuple[int, Callable[[int, int], int]]] = {
    1: (4, lambda target, place: target),  # ABS32_LO
    2: (4, lambda target, place: target >> 32),  # ABS32_HI
    3: (8, lambda target, place: target),  # ABS64
    4: (4, lambda target, place: target - place),  # REL32
    5: (8, lambda target, place: target - place),  # REL64
    6: (4, lambda target, place: target),  # ABS32
    _RELATIVE64: (8, lambda target, place: target),
}


def load(pool: Pool, code: CodeObject, is_exact: bool = False) -> Buffer:
    """The whole image, in which symbols' addresses are offsets."""
    flags = MemoryFlag.VRAM | MemoryFlag.EXACT * is_exact
    image = pool.allocate(code.size, flags, is_reusable=False)
    memory = image.view()
    for segment in code.segments:
        memory[segment.address : segment.address + len(segment.data)] = segment.data
    for address, kind, name, addend in code.relocations:
        if kind == _NONE:
            continue
        if kind not in _RELOCATIONS or address + _RELOCATIONS[kind][0] > code.size:
            raise Error(
                f"the code object has a relocation of type {kind} at {address:#x} that "
                "cannot be applied"
            )
        if kind != _RELATIVE64 and name not in code.symbols:
            raise Error(f"the code object needs the symbol {name!r}, which it does not define")
        size, compute = _RELOCATIONS[kind]
        target = image.address + addend + (0 if kind == _RELATIVE64 else code.symbols[name].address)
        value = compute(target, image.address + address) % (1 << 8 * size)
        memory[address : address + size] = value.to_bytes(size, "little")
    pool.thunk.debug_list.add(image, image.address, code.data)
    native_library().pumice_code_loaded()
    return image
