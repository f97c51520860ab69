"""One compilation: source to LLVM IR, to an object, to a linked code object, through a cache."""

import re
import tempfile
import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

from pumice.binary.names import demangle
from pumice.cache import Cache, cache_directory, digest
from pumice.compiler import clang, device_libraries, prelude
from pumice.compiler.clang import CompileError
from pumice.errors import Error
from pumice.isa.targets import Target

_SUFFIXES = {"hip": "hip", "opencl": "cl"}
# Options that the code generator must see again, after the front end has had all of them.
_BACK_END_OPTION = re.compile(
    r"-O.*|-m(no-)?(wavefrontsize64|cumode|xnack|sram-ecc)|-mcode-object-version=[56]"
)
_UNDECLARED_IN_OPENCL = re.compile(
    r"\.cl:.*(undeclared (identifier|function)|no matching function)"
)


@dataclass(frozen=True)
class Program:
    source: str
    target: Target
    language: str
    options: tuple[str, ...]
    headers: Mapping[str, str]
    names: tuple[str, ...]  # expressions that name kernels, such as instances of templates


class Compiled(NamedTuple):
    code_object: bytes
    symbols: dict[str, str]  # for each of the program's names
    signatures: dict[str, str]  # of kernels whose symbols do not spell out their parameters
    log: str


@cache
def _cache(directory: Path) -> Cache:
    files = [*sorted(Path(__file__).parent.glob("*.py")), *sorted(prelude.INCLUDE.iterdir())]
    return Cache(directory, [*files, clang.executable().with_name("__init__.py")], warnings.warn)


def compile_program(program: Program) -> Compiled:
    if program.language not in _SUFFIXES:
        raise Error(f"unknown language {program.language!r}; choose from {', '.join(_SUFFIXES)}")
    if program.names and program.language != "hip":
        raise Error("only HIP has templates, so only HIP takes names")
    if "-mcode-object-version=4" in program.options:
        raise Error("Pumice's headers need code objects of version 5 or 6")
    with tempfile.TemporaryDirectory(prefix="pumice-") as directory:
        build = _Build(program, Path(directory))
        key, store = build.key(), _cache(cache_directory())
        if (cached := store.get(key)) is None:
            store.put(key, cached := build.run())
    return Compiled(*cached)


class _Build:
    def __init__(self, program: Program, directory: Path) -> None:
        self._program = program
        self._directory = directory
        sizes = [option for option in program.options if option.endswith("wavefrontsize64")]
        self._wave_size = (
            64 if sizes[-1:] == ["-mwavefrontsize64"] else program.target.wave_sizes[0]
        )
        self._libraries = device_libraries.find(program.target, self._wave_size)
        self._text = "\n".join([program.source, *program.headers.values(), *program.options])
        if prelude.reads_files(self._text):
            self._text = self._front_end("", "-E", "-P", "-U__PUMICE_PRINTS")[0]

    def key(self) -> tuple[object, ...]:
        program, files = self._program, [clang.executable(), *self._libraries]
        for option in program.options:
            with suppress(OSError, ValueError):
                files += filter(Path.is_file, [Path(option.lstrip("@").rpartition("=")[2])])
        stamps = [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
        text = digest(self._text.encode(), program.source.encode())
        return (
            text,
            program.target.name,
            program.language,
            program.options,
            list(program.headers),
            program.names,
            stamps,
        )

    def run(self) -> Compiled:
        names = self._program.names
        wanted = (
            f'extern "C" __device__ const void *__name{n} = (void *)&{name};'
            for n, name in enumerate(names)
        )
        ir, log = self._front_end("\n".join(wanted), "-S", "-emit-llvm")
        symbols = {}
        for number, symbol in re.findall(r'^@__name(\d+) = .*@"?([\w.$]+)', ir, re.MULTILINE):
            symbols[names[int(number)]] = symbol
        code_object = self._back_end()
        return Compiled(code_object, symbols, self._signatures(ir), log)

    def _front_end(self, epilogue: str, *action: str) -> tuple[str, str]:
        """What clang writes for the source with `epilogue` after it, and its log."""
        program, directory = self._program, self._directory
        prelude.write_headers(directory / "standard", prelude.standard_headers())
        prelude.write_headers(directory, program.headers)
        source = directory / f"source.{_SUFFIXES[program.language]}"
        source.write_text(
            f'{program.source.removeprefix(chr(0xFEFF))}\n#line 1 "names"\n{epilogue}\n',
            encoding="utf-8",
        )
        flags = [
            *self._language_flags(),
            *("-O3", "-nostdinc", "-nogpulib", "-mcode-object-version=5", "-fno-crash-diagnostics"),
            *(
                f"-I{directory}",
                f"-idirafter{directory}/standard",
                f"-ffile-prefix-map={directory}/=",
            ),
            *("-include", str(prelude.INCLUDE / f"{program.language}.h")),
            f"-D__PUMICE_WAVE_SIZE={self._wave_size}",
            f'-D__PUMICE_ADVICE="{device_libraries.ADVICE}"',
            *["-D__PUMICE_DEVICE_LIBRARIES"] * bool(self._libraries),
            *["-D__PUMICE_PRINTS"] * bool(re.search("printf|assert", self._text)),
        ]
        for library in self._libraries[program.language != "opencl" :]:
            flags += ["-Xclang", "-mlink-builtin-bitcode", "-Xclang", str(library)]
        output = directory / "source.ll"
        try:
            log = clang.run(
                "clang",
                *flags,
                *program.options,
                *action,
                source,
                "-o",
                output,
                directory=directory,
            )
        except CompileError as error:
            if self._libraries or not _UNDECLARED_IN_OPENCL.search(str(error)):
                raise
            raise CompileError(
                f"{error}\nIf that is a built-in function: {device_libraries.ADVICE}."
            ) from None
        return output.read_text(encoding="utf-8", errors="replace"), log

    def _language_flags(self) -> list[str]:
        target = self._program.target.name
        if self._program.language == "hip":
            return [
                *("-x", "hip", f"--offload-arch={target}", "--cuda-device-only", "-nogpuinc"),
                *(
                    "-std=c++20",
                    "-fdeclspec",
                    "-fhip-kernel-arg-name",
                    "-D__HIPCC_RTC__",
                    "-cuid=pumice",
                ),
                *("-D__HIP_PLATFORM_AMD__",),
            ]
        return [
            *("-x", "cl", "-cl-std=CL2.0", "-cl-no-stdinc", "-target", "amdgcn-amd-amdhsa"),
            *(f"-mcpu={target}", "-cl-kernel-arg-info", "-cl-uniform-work-group-size"),
            *["-Xclang", "-fdeclare-opencl-builtins"] * bool(self._libraries),
            *prelude.opencl_casts(bool(self._libraries)),
        ]

    def _back_end(self) -> bytes:
        directory, options = self._directory, self._program.options
        flags = [
            "-target",
            "amdgcn-amd-amdhsa",
            f"-mcpu={self._program.target.name}",
            "-nogpulib",
            "-O3",
            "-mcode-object-version=5",
        ]
        for index, option in enumerate(options):
            if (
                _BACK_END_OPTION.fullmatch(option)
                or "-mllvm" in options[max(index - 1, 0) : index + 1]
            ):
                flags.append(option)
        flags += ["-Xclang", "-disable-llvm-optzns", "-fno-crash-diagnostics"]
        ir, unlinked, linked = (directory / f"source.{suffix}" for suffix in ("ll", "o", "co"))
        clang.run("clang", *flags, "-c", ir, "-o", unlinked, directory=directory)
        clang.run(
            "ld.lld", "-shared", "--no-undefined", unlinked, "-o", linked, directory=directory
        )
        return linked.read_bytes()

    def _signatures(self, ir: str) -> dict[str, str]:
        """HIP's metadata has no types, so have clang mangle those of the extern "C" kernels."""
        kernels = re.findall(r"^define .*amdgpu_kernel void @(?!_Z)(\w+)\(", ir, re.MULTILINE)
        if self._program.language != "hip" or not kernels:
            return {}
        epilogue = "\n".join(
            [
                "template <int, class> __device__ void __type() {}",
                *(
                    f"template __device__ void __type<{n}, decltype({name})>();"
                    for n, name in enumerate(kernels)
                ),
            ]
        )
        try:
            ir = self._front_end(epilogue, "-S", "-emit-llvm", "-O0")[0]
        except CompileError:  # a kernel is inside a namespace
            return {}
        found = re.findall(r"^define .*@(_Z6__typeILi(\d+)E\w+)", ir, re.MULTILINE)
        # Each reads as `void __type<0, void (float*, int)>()`.
        types = {kernels[int(n)]: demangle(symbol).partition(", void ")[2] for symbol, n in found}
        return {name: name + text.removesuffix(">()").strip() for name, text in types.items()}
