"""ROCm's libraries in one process: their versions, and whether they belong together."""

import re
from collections.abc import Iterator
from pathlib import PurePath

from pumice.doctor.causes import Certainty
from pumice.doctor.host import Host, Note
from pumice.doctor.loader import Binary, Loader, Process
from pumice.doctor.topology import Gpu, same_family

THUNK, ROCR, HIP, COMGR = "libhsakmt", "libhsa-runtime64", "libamdhip64", "libamd_comgr"
OPENCL, HIPRTC, ROCBLAS = "libamdocl64", "libhiprtc", "librocblas"
_CORE = {
    THUNK: "thunk",
    ROCR: "ROCr",
    HIP: "HIP",
    HIPRTC: "hipRTC",
    COMGR: "comgr",
    OPENCL: "OpenCL",
}
_ROCM_LIBRARY = re.compile(
    r"lib(amdhip|amd_|amdocl|hsa|hip|roc(?!k)|rccl|MIOpen|migraphx|drm_amdgpu)"
)
_MIXED = "mixed-rocm-versions"


def is_rocm(name: str) -> bool:
    return bool(_ROCM_LIBRARY.match(name))


def release(binary: Binary) -> str:
    """AMD's packages put the release into a file's name (60204 is 6.2.4), and their directory."""
    match = re.search(r"\.([4-9]|1\d)0(\d)0\d$", binary.name)
    match = match or re.search(r"/rocm-(\d+)\.(\d+)", binary.real_path)
    return f"{match[1]}.{match[2]}" if match else ""


def llvm_version(loader: Loader, binary: Binary) -> str:
    """The LLVM that comgr is, or that preprocessed hipRTC's header or built ROCr's kernels."""
    for name in binary.linking.needed:
        if match := re.match(r"libLLVM(?:-|\.so\.)(\d+)", name):
            return match[1]
    if binary.stem in (COMGR, ROCR):
        return binary.search(rb"clang version (\d+)\.")
    if binary.stem not in (HIP, HIPRTC):
        return ""
    builtins = re.sub(r"^\w+", "libhiprtc-builtins", binary.linking.soname)
    holders = (binary, loader.open(str(PurePath(binary.real_path).with_name(builtins or "-"))))
    versions = (each.search(rb"/clang/(\d+)[\d.]*/include/__clang_hip") for each in holders if each)
    return next(filter(None, versions), "")


def _describe(loader: Loader, binary: Binary) -> str:
    facts = [
        binary.name.partition(".so.")[2],
        release(binary) and f"ROCm {release(binary)}",
        (llvm := llvm_version(loader, binary)) and f"LLVM {llvm}",
    ]
    title = _CORE.get(binary.stem, binary.stem)
    return f"{title}: {', '.join([*filter(None, facts), binary.real_path])}"


def check_process(host: Host, loader: Loader, process: Process, gpus: list[Gpu]) -> Iterator[Note]:
    ours = [each for each in process.binaries if is_rocm(each.stem)]
    yield from (Note(_describe(loader, each)) for each in ours)
    for name, user in process.missing.items():
        text = f"{user.name} needs {name}, which the loader cannot find"
        prefixes = [f"{prefix}/lib" for prefix in host.rocm_prefixes]
        stem = name.partition(".so")[0]
        if other := loader.find(f"{prefixes[0]}/{name}") or loader.find_any(stem, prefixes):
            text += f"; there is {other.real_path}"
        yield Note(text, "rocm-library-not-found" if is_rocm(name) or is_rocm(user.stem) else "")
    yield from _check_mix(loader, ours)
    for rocblas in process.named(ROCBLAS):
        yield from _check_tensile(host, rocblas, gpus, takes_near_matches(process))
    for rocr in process.named(ROCR):
        yield from check_wsl_runtime(host, rocr)


def _check_mix(loader: Loader, binaries: list[Binary]) -> Iterator[Note]:
    first: dict[str, Binary] = {}
    for binary in binaries:
        other = first.setdefault(binary.stem, binary)
        if other is not binary and binary.stem in (HIP, ROCR):
            text = f"two copies are loaded: {other.real_path} and {binary.real_path}"
            yield Note(text, _MIXED, Certainty.LIKELY)
    releases = {release(each): each for each in binaries if release(each)}
    if len(releases) > 1:
        parts = (f"{each.real_path} is from ROCm {name}" for name, each in releases.items())
        yield Note(", but ".join(parts), _MIXED)
    comgr, user = first.get(COMGR), first.get(HIPRTC) or first.get(HIP)
    if comgr and user:
        theirs, its = llvm_version(loader, user), llvm_version(loader, comgr)
        if theirs and its and theirs != its:
            yield Note(
                f"{_CORE[user.stem]} was built with LLVM {theirs} ({user.real_path}), "
                f"but comgr with LLVM {its} ({comgr.real_path})",
                _MIXED,
            )
    by_name = {each.linking.soname: each for each in binaries}
    for binary in binaries:
        yield from check_symbol_versions(binary, by_name)


def check_symbol_versions(user: Binary, libraries: dict[str, Binary]) -> Iterator[Note]:
    for name, versions in user.linking.needed_versions.items():
        library = libraries.get(name)
        if library and library.linking.versions and is_rocm(name):
            for version in sorted(set(versions) - library.linking.versions):
                yield Note(f"{user.name} needs {version}, which {library.real_path} lacks", _MIXED)


def takes_near_matches(process: Process) -> bool:
    """Debian patches ROCr and rocBLAS to load code for another chip of the same family."""
    return any(each.search(rb"(Debian|Ubuntu) clang version") for each in process.named(ROCR))


def _check_tensile(host: Host, rocblas: Binary, gpus: list[Gpu], near: bool) -> Iterator[Note]:
    beside = f"{PurePath(rocblas.real_path).parent}/rocblas"
    usual = host.glob(beside, "library") + host.glob(beside, "*/library")
    directories = host.directories("ROCBLAS_TENSILE_LIBPATH") or usual
    names = " ".join(PurePath(path).name for each in directories for path in host.glob(each, "*"))
    targets = sorted(set(re.findall(r"gfx[0-9a-f]{3,4}(?![0-9a-f])|gfx[\d-]+generic", names)))
    for gpu in gpus[:1]:
        if gpu.name and not any(
            gpu.runs(each) or (near and same_family(gpu.name, each)) for each in targets
        ):
            where = directories[0] if directories else beside
            text = f"{where} has Tensile files for {', '.join(targets) or 'no GPU'}, not {gpu.name}"
            yield Note(text, "rocblas-arch-missing", Certainty.LIKELY)


def check_wsl_runtime(host: Host, rocr: Binary) -> Iterator[Note]:
    """A runtime for WSL goes through DXCore, by itself or by a library that it opens."""
    if host.exists("/dev/dxg") and not rocr.search(rb"(dxcore|/dev/dxg|rocdxg)"):
        yield Note(f"{rocr.real_path} knows only /dev/kfd, which WSL lacks", "wsl-bundled-runtime")


def check_installation(
    host: Host, loader: Loader, gpus: list[Gpu], is_wanted: bool
) -> Iterator[Note]:
    """What a program would get that asks for ROCm by name, with no paths of its own."""
    prefixes = [f"{prefix}/lib" for prefix in host.rocm_prefixes]
    stems = HIP, HIPRTC, ROCBLAS, OPENCL, ROCR
    roots = [root for stem in stems if (root := loader.find_any(stem, prefixes))]
    if not roots:
        text = "no ROCm is installed, unless a program brings its own"
        yield Note(text, "rocm-library-not-found" if is_wanted else "", Certainty.POSSIBLE)
        return
    if not loader.find_any(roots[0].stem):
        text = f"{roots[0].real_path} is not on the loader's path"
        yield Note(text, "rocm-library-not-found", Certainty.POSSIBLE)
    processes = map(loader.load, roots)
    notes = [note for each in processes for note in check_process(host, loader, each, gpus)]
    has_comgr = any(note.text.startswith("comgr") for note in notes)
    if not has_comgr and (comgr := loader.find_any(COMGR, prefixes)):
        notes.append(Note(_describe(loader, comgr)))
    yield from dict.fromkeys(notes)
    trees = sorted({host.resolve(each) for each in host.glob("/opt", "rocm*")})
    if len(trees) > 1:
        yield Note(f"several releases are installed: {', '.join(trees)}")
    named = {
        match[1]: f"{variable} names {match[0]}"
        for variable in ("LD_LIBRARY_PATH", "ROCM_PATH", "HIP_PATH", "PATH")
        for directory in host.directories(variable)
        if (match := re.match(r".*/rocm-(\d+\.\d+)[\d.]*", host.resolve(directory)))
    }
    if len(named) > 1:
        yield Note(", but ".join(named.values()), _MIXED, Certainty.LIKELY)
