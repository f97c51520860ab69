"""What stands on ROCm's libraries: the OpenCL loader, the compiler and PyTorch."""

import re
from collections.abc import Iterator
from itertools import product
from pathlib import PurePath

from pumice.doctor.causes import Certainty
from pumice.doctor.host import Host, Note
from pumice.doctor.libraries import OPENCL, ROCR, check_wsl_runtime
from pumice.doctor.loader import Loader
from pumice.doctor.pci import NVIDIA, read_cards

_ICD = "opencl-icd-missing"
_BITCODE = (
    *("amdgcn/bitcode", "lib*/amdgcn/bitcode", "lib/*/amdgcn/bitcode", "lib/bitcode"),
    *("lib*/clang/*/amdgcn/bitcode", "lib*/clang/*/lib/amdgcn/bitcode"),
    *("lib*/llvm*/lib/clang/*/amdgcn/bitcode", "lib*/llvm*/lib/clang/*/lib/amdgcn/bitcode"),
    "lib*/rocm/llvm/lib/clang/*/amdgcn/bitcode",
)


def check_opencl(host: Host, loader: Loader, is_wanted: bool = False) -> Iterator[Note]:
    vendors = host.environment.get("OCL_ICD_VENDORS") or "/etc/OpenCL/vendors"
    files = [vendors] if vendors.endswith(".icd") else host.glob(vendors, "*.icd")
    entries = {path: host.read(path).partition("\n")[0].strip() for path in files}
    for each in host.directories("OCL_ICD_FILENAMES"):
        entries[f"OCL_ICD_FILENAMES ({each})"] = each
    if ".so" in PurePath(vendors).name:
        entries["OCL_ICD_VENDORS"] = vendors
    found = {source: loader.find(name) for source, name in entries.items() if name}
    works = any(each and each.stem == OPENCL for each in found.values())
    for source, name in entries.items():
        if library := found.get(source):
            yield Note(f"{source} names {library.real_path}")
        else:
            cause = _ICD if "amdocl" in source + name and not works else ""
            yield Note(f"{source} names {name or 'nothing'}, which the loader cannot find", cause)
    if any("amdocl" in source + name for source, name in entries.items()):
        return
    places = [f"{prefix}/{each}" for prefix in host.rocm_prefixes for each in ("lib", "opencl/lib")]
    if runtime := loader.find_any(OPENCL, places):
        yield Note(f"{runtime.real_path} is installed, but no file in {vendors} names it", _ICD)
    else:
        text = "AMD's OpenCL runtime is not installed"
        yield Note(text, _ICD if is_wanted else "", Certainty.LIKELY)


def check_compiler(host: Host) -> Iterator[Note]:
    if not (hipcc := host.which("hipcc", *(f"{prefix}/bin" for prefix in host.rocm_prefixes))):
        yield Note("there is no hipcc")
        return
    hipcc = host.resolve(hipcc)
    prefix = str(PurePath(hipcc).parent.parent)
    yield Note(f"hipcc: {hipcc}")
    if not host.exists(f"{prefix}/pyvenv.cfg"):  # where hipcc only leads on to a wheel's
        yield _check_bitcode(host, prefix)
    if not host.exists(f"{prefix}/conda-meta"):  # which brings its own GCC
        yield from _check_headers(host)


def _check_bitcode(host: Host, prefix: str) -> Note:
    cause = "device-libs-not-found"
    for variable in ("HIP_DEVICE_LIB_PATH", "DEVICE_LIB_PATH"):
        if directories := host.directories(variable):
            if any(host.exists(f"{each}/ocml.bc") for each in directories):
                return Note(f"device libraries: {host.environment[variable]}")
            return Note(f"{variable}={host.environment[variable]} holds no ocml.bc", cause)
    prefixes = [*host.directories("ROCM_PATH"), prefix]
    for each, where in product(prefixes, _BITCODE):
        if found := host.glob(each, f"{where}/ocml.bc"):
            return Note(f"device libraries: {PurePath(found[0]).parent}")
    text = f"there is no ocml.bc in the usual places of {' or '.join(prefixes)}"
    return Note(text, cause, Certainty.LIKELY)


def _check_headers(host: Host) -> Iterator[Note]:
    """clang takes the newest GCC that has a crtbegin.o, whether or not it has headers."""
    versions = {
        int(match[1]): PurePath(path).parent
        for path in host.glob("/usr", "lib*/gcc/x86_64*linux*/*/crtbegin.o")
        if (match := re.match(r"(\d+)", PurePath(path).parent.name))
    }
    if not versions or host.glob("/opt/rh", "*toolset-*"):  # Red Hat's toolsets come first
        return
    newest = versions[max(versions)]
    places = (
        f"/usr/include/c++/{newest.name}",
        f"{newest}/include/c++",
        f"{newest}/include/g++-v{max(versions)}",
    )
    if any(host.exists(f"{place}/cmath") for place in places):
        yield Note(f"C++ headers: those of GCC {newest.name}")
    else:
        text = f"clang picks {newest}, but {places[0]} has no headers"
        yield Note(f"{text}: install libstdc++-{max(versions)}-dev", "libstdcxx-headers-missing")


def check_pytorch(host: Host, loader: Loader, python: str | None, has_gpu: bool) -> Iterator[Note]:
    """Its files are only read: importing it would load the runtime."""
    if not python:
        return
    prefix = str(PurePath(python).parent.parent)
    prefixes = [prefix]
    if not host.exists(f"{prefix}/pyvenv.cfg"):
        prefixes = [f"{host.environment.get('HOME', '')}/.local", f"{prefix}/local", prefix]
    pattern = "lib*/python3*/*-packages/torch/version.py"
    if not (path := next((path for each in prefixes for path in host.glob(each, pattern)), None)):
        return
    values = dict(re.findall(r"^(\w+)[^=\n]*= *['\"](.*)['\"]", host.read(path), re.MULTILINE))
    torch = str(PurePath(path).parent)
    text = f"PyTorch {values.get('__version__', '')} in {torch} is built for"
    if "hip" in values:
        yield Note(f"{text} HIP {values['hip']}")
        for rocr in filter(None, map(loader.open, host.glob(f"{torch}/lib", f"{ROCR}*"))):
            yield from check_wsl_runtime(host, rocr)
    elif "cuda" in values:
        has_nvidia = read_cards(host, NVIDIA) or host.glob("/usr/lib/wsl/lib", "libcuda.so*")
        cause = "wrong-wheel" if has_gpu and not has_nvidia else ""
        yield Note(f"{text} CUDA {values['cuda']}", cause, Certainty.LIKELY)
    else:
        yield Note(f"{text} the CPU alone", "wrong-wheel" if has_gpu else "", Certainty.POSSIBLE)
