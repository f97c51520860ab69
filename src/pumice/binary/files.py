"""Finding the code objects for one target in whatever kind of file holds them."""

import io
import os
from pathlib import Path

from pumice.binary.bundle import embedded_bundles, is_bundle, read_bundles
from pumice.binary.code_object import CodeObject
from pumice.binary.image import ELF_MAGIC
from pumice.errors import Error

_AMDGPU_MACHINE = (224).to_bytes(2, "little")


def code_objects_for(target: str, source: bytes | str | os.PathLike[str]) -> list[CodeObject]:
    if isinstance(source, bytes | bytearray | memoryview):
        data, name = bytes(source), "the data"
    else:
        try:
            data, name = Path(source).read_bytes(), str(source)
        except (OSError, TypeError, ValueError) as error:
            raise Error(
                f"cannot read {str(source)[:200]!r}: {getattr(error, 'strerror', error)}"
            ) from None

    if data.startswith(ELF_MAGIC) and data[18:20] == _AMDGPU_MACHINE:
        entries = [(CodeObject(data).target_id, data)]
    elif data.startswith(ELF_MAGIC):
        entries = list(embedded_bundles(io.BytesIO(data)))
    elif is_bundle(data):
        entries = list(read_bundles(data))
    else:
        raise Error(f"{name} is not a code object, an offload bundle, or a program built by hipcc")

    # The GPUs never retry a fault, and those that have ECC have it on.
    usable = [
        code
        for target_id, code in entries
        if target_id.partition(":")[0] == target
        and "xnack+" not in target_id
        and "sramecc-" not in target_id
    ]
    if not usable:
        built = ", ".join(sorted({target_id for target_id, _ in entries})) or "no GPU"
        raise Error(f"{name} has code for {built}, but the device is {target}")
    return [CodeObject(code) for code in usable]
