"""One compilation: source to LLVM IR, to an object, to a linked code object, through a cache."""

import re
import tempfile
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from pumice.binary import declarations
from pumice.cache import Cache, cache_directory, digest
from pumice.compiler import clang, debug_info, device_libraries, inputs, prelude
from pumice.compiler.clang import CompileError
from pumice.errors import Error
from pumice.isa.targets import Generation, Target

_SUFFIXES = {"hip": "hip", "opencl": "cl"}
_BOTH_ENDS = "-O3", "-nogpulib", "-fno-crash-diagnostics"
# clang 22 gives gfx1250's packed bfloat16 instructions the wrong half of an inline constant.
_NO_PACKED_BFLOATS = "-Xclang", "-target-feature", "-Xclang", "-bf16-pk-insts"
# Options that the code generator must see again, after the front end has had all of them.
_BACK_END_OPTION = re.compile(
    r"-O.*|-mcpu=.*|-m(no-)?(wavefrontsize64|cumode|xnack|sram-ecc)|-mcode-object-version=[56]"
)
_UNDECLARED_IN_OPENCL = re.compile(
    r"\.cl:.*(undeclared (identifier|function)|no matching function)"
)

_NAME = re.compile(r'^@__name(\d+) = [^@\n]*@("[^"]*"|[\w.$]+)', re.MULTILINE)
_PRINTING = re.compile(r"@(printf|__ockl_printf_begin)\(")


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
    log: str


@cache
def _cache(directory: Path) -> Cache:
    files = [*sorted(Path(__file__).parent.glob("*.py")), *sorted(prelude.INCLUDE.iterdir())]
    return Cache(directory, [*files, Path(declarations.__file__)], warnings.warn)


def compile_program(program: Program) -> Compiled:
    if program.language not in _SUFFIXES:
        raise Error(f"unknown language {program.language!r}; choose from {', '.join(_SUFFIXES)}")
    if program.names and program.language != "hip":
        raise Error("only HIP has templates, so only HIP takes names")
    program = replace(program, options=inputs.expanded(program.options))
    if "-mcode-object-version=4" in program.options:
        raise Error("Pumice's headers need code objects of version 5 or 6")
    with tempfile.TemporaryDirectory(prefix="pumice-") as directory:
        build, store = _Build(program, Path(directory)), _cache(cache_directory())
        if (key := build.key()) is None:
            return build.run()
        if (cached := store.get(key)) is None:
            cached = build.run()
            # A file may have been saved meanwhile.
            if _Build(program, Path(directory)).key() == key:
                store.put(key, cached)
    return Compiled(*cached)


class _Build:
    def __init__(self, program: Program, directory: Path) -> None:
        self._program = program
        self._directory = directory
        # Code suits either setting of a feature, unless the device has the unusual one.
        self._target_id = ":".join([program.target.name, *program.target.full_name.split(":")[1:]])
        sizes = [option for option in program.options if option.endswith("wavefrontsize64")]
        is_wide = sizes[-1:] == ["-mwavefrontsize64"]
        self._wave_size = 64 if is_wide else program.target.wave_sizes[0]
        self._is_gfx125 = program.target.generation >= Generation.GFX125
        version = 6 if self._is_gfx125 else 5  # only the later records a kernel's cluster size
        self._both_ends = *_BOTH_ENDS, f"-mcode-object-version={version}"
        self._libraries = device_libraries.find(program.target, self._wave_size)

    @cached_property
    def _raw(self) -> tuple[str, str]:
        """IR that no pass has touched, with every type in its debug information, and the log."""
        return self._front_end(
            *("-g", "-fstandalone-debug", "-gno-simple-template-names"),
            *("-Xclang", "-disable-llvm-passes"),
        )

    def key(self) -> tuple[object, ...] | None:
        """All that the result depends on, or None if that cannot be known."""
        program, compiler = self._program, clang.executable().stat()
        texts = [program.source, *program.headers.values(), *program.names, *program.options]
        seen: list[str] = []
        if inputs.may_name_files(program.options):
            return None
        if inputs.is_open(texts, program.options):
            seen = [text.replace(str(self._directory), "") for text in self._raw]
            if inputs.assembler_reads_files(seen[0]):
                return None
        has_paths = any(option.startswith("-g") for option in program.options)
        return (
            digest(*(text.encode(errors="surrogatepass") for text in [*texts, *seen])),
            (self._target_id, program.language, list(program.headers), len(program.names)),
            (len(program.options), compiler.st_size, compiler.st_mtime_ns),
            [bytes(Path.cwd()), bytes(prelude.INCLUDE)] if has_paths else [],
            [digest(library.read_bytes()) for library in self._libraries],
        )

    def run(self) -> Compiled:
        raw, names = self._raw[0], self._program.names
        symbols = {names[int(n)]: debug_info.unquoted(symbol) for n, symbol in _NAME.findall(raw)}
        ir, log = self._front_end(*["-D__PUMICE_PRINTS"] * bool(_PRINTING.search(raw)))
        section = declarations.write(debug_info.declarations(raw, symbols))
        return Compiled(self._back_end(ir + _section_in_ir(declarations.SECTION, section)), log)

    def _front_end(self, *last_options: str) -> tuple[str, str]:
        """The IR, and clang's log."""
        program, directory = self._program, self._directory
        epilogue = "\n".join(
            f'extern "C" __device__ const void *__name{n} = (void *)&{name};'
            for n, name in enumerate(program.names)
        )
        prelude.write_headers(directory / "standard", prelude.standard_headers())
        prelude.write_headers(directory, program.headers)
        source = directory / f"source.{_SUFFIXES[program.language]}"
        source.write_text(
            f'{program.source.removeprefix(chr(0xFEFF))}\n#line 1 "names"\n{epilogue}\n',
            encoding="utf-8",
        )
        flags = [
            *self._language_flags(),
            *self._both_ends,
            *_NO_PACKED_BFLOATS * self._is_gfx125,
            *("-nostdinc", f"-I{directory}", f"-idirafter{directory}/standard"),
            f"-ffile-prefix-map={directory}/=",
            *("-include", str(prelude.INCLUDE / f"{program.language}.h")),
            f"-D__PUMICE_WAVE_SIZE={self._wave_size}",
            f'-D__PUMICE_ADVICE="{device_libraries.ADVICE}"',
            *["-D__PUMICE_DEVICE_LIBRARIES"] * bool(self._libraries),
        ]
        for library in self._libraries[program.language != "opencl" :]:
            flags += ["-Xclang", "-mlink-builtin-bitcode", "-Xclang", str(library)]
        output = directory / "source.ll"
        # Coverage and the profile need the text, which lies in no file.
        flags += ["-gembed-source"] * ("-g" in program.options)
        flags += [*program.options, *last_options, "-S", "-emit-llvm"]
        try:
            log = clang.run("clang", *flags, source, "-o", output, directory=directory)
        except CompileError as error:
            if self._libraries or not _UNDECLARED_IN_OPENCL.search(str(error)):
                raise
            advice = f"If that is a built-in function: {device_libraries.ADVICE}."
            raise CompileError(f"{error}\n{advice}") from None
        return output.read_text(encoding="utf-8", errors="surrogateescape"), log

    def _language_flags(self) -> list[str]:
        target = self._target_id
        if self._program.language == "hip":
            return [
                *("-x", "hip", f"--offload-arch={target}", "--cuda-device-only", "-nogpuinc"),
                *("-std=c++20", "-fdeclspec", "-fhip-kernel-arg-name", "-cuid=pumice"),
                *("-D__HIPCC_RTC__", "-D__HIP_PLATFORM_AMD__"),
            ]
        return [
            *("-x", "cl", "-cl-std=CL2.0", "-cl-no-stdinc", "-target", "amdgcn-amd-amdhsa"),
            *(f"-mcpu={target}", "-cl-kernel-arg-info", "-cl-uniform-work-group-size"),
            *["-Xclang", "-fdeclare-opencl-builtins"] * bool(self._libraries),
            *prelude.opencl_casts(bool(self._libraries)),
        ]

    def _back_end(self, ir: str) -> bytes:
        directory, options = self._directory, self._program.options
        flags = ["-target", "amdgcn-amd-amdhsa", f"-mcpu={self._target_id}", *self._both_ends]
        for before, option in pairwise(["", *options]):
            if _BACK_END_OPTION.fullmatch(option) or "-mllvm" in (before, option):
                flags.append(option)
        flags += ["-Xclang", "-disable-llvm-optzns"]
        source, unlinked, linked = (directory / f"source.{each}" for each in ("ll", "o", "co"))
        source.write_text(ir, encoding="utf-8", errors="surrogateescape")
        clang.run("clang", *flags, "-c", source, "-o", unlinked, directory=directory)
        clang.run(
            "ld.lld", "-shared", "--no-undefined", unlinked, "-o", linked, directory=directory
        )
        return linked.read_bytes()


def _section_in_ir(name: str, text: str) -> str:
    """A section that is not loaded, which only assembly can ask for."""
    numbers = ",".join(map(str, text.encode()))
    lines = f".pushsection {name}", f".byte {numbers}", ".popsection"
    return "".join(f'module asm "{line}"\n' for line in lines)
