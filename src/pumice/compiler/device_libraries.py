"""Finding ROCm's device libraries: the bitcode with all of the maths and OpenCL functions."""

import os
from pathlib import Path

from pumice.errors import Error
from pumice.isa.targets import Target

ADVICE = (
    "Pumice's own header lacks it; install ROCm's device libraries (rocm-device-libs), "
    "or point PUMICE_DEVICE_LIBS at them"
)
_PLACES = (
    "opt/rocm/amdgcn/bitcode",
    "usr/lib*/amdgcn/bitcode",
    "usr/lib/*/amdgcn/bitcode",
    "usr/lib/llvm-*/lib/clang/*/amdgcn/bitcode",
    "usr/lib64/rocm/llvm/lib/clang/*/amdgcn/bitcode",
)
_OPTIONAL = ("daz_opt_off", "correctly_rounded_sqrt_on")  # later versions have dropped these


def find(target: Target, wave_size: int) -> list[Path]:
    """A set that knows the target, in the order in which to link it, or nothing."""
    chosen = os.environ.get("PUMICE_DEVICE_LIBS")
    if chosen == "none":
        return []
    prefixes = filter(None, map(os.environ.get, ("ROCM_PATH", "CONDA_PREFIX")))
    parts = "amdgcn/bitcode", "lib/amdgcn/bitcode"
    directories = [Path(prefix, part) for prefix in prefixes for part in parts]
    directories += [found for place in _PLACES for found in sorted(Path("/").glob(place))]
    controls = [
        *("finite_only_off", "unsafe_math_off", "abi_version_500"),
        f"wavefrontsize64_{'on' if wave_size == 64 else 'off'}",
        f"isa_version_{target.name.removeprefix('gfx')}",
    ]
    for directory in [Path(chosen)] if chosen else directories:
        names = ["opencl", "ocml", "ockl", *(f"oclc_{name}" for name in controls)]
        files = [directory.absolute() / f"{name}.bc" for name in names]
        if all(file.is_file() for file in files):
            optional = (directory.absolute() / f"oclc_{name}.bc" for name in _OPTIONAL)
            return [*files, *filter(Path.is_file, optional)]
    if chosen:
        raise Error(
            f"PUMICE_DEVICE_LIBS is {chosen}, which has no device libraries for {target.name}"
        )
    return []
