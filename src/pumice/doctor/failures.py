"""Where a log first reports a failure, for when no known cause explains it."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from pumice.doctor.text import Block, excerpt


class Layer(NamedTuple):
    name: str
    summary: str
    signs: str  # of a line that it prints, in lower case
    command: str  # which makes it say more


# A line belongs to the first that it has a sign of: MIOpen's lines also say HIP, for one.
_STACK = (
    Layer(
        "kernel",
        "the amdgpu driver",
        r"\bamdgpu[: ]|\[drm[\]:]|\bkfd\b|\bdkms\b",
        "sudo dmesg | grep -iE 'amdgpu|kfd'; pumice doctor",
    ),
    Layer(
        "loader",
        "the dynamic loader",
        r"shared (object|librar)|symbol lookup|\.so[.\d]*: (undefined symbol|version)|dlopen",
        "LD_DEBUG=libs PROGRAM 2>&1 | tail -40; pumice doctor -- PROGRAM",
    ),
    Layer(
        "compiler",
        "clang, its linker, comgr or hipRTC",
        r"comgr|hiprtc|hipcc|clang|\blld\b|llvm|cmake|when compiling for|:\d+:\d+: .*error",
        "AMD_COMGR_EMIT_VERBOSE_LOGS=1 AMD_COMGR_REDIRECT_LOGS=stderr PROGRAM  # or build with -v",
    ),
    Layer(
        "libraries",
        "ROCm's libraries, such as rocBLAS, MIOpen and RCCL",
        r"miopen|[rn]ccl|tensile|migraphx|(roc|hip|cu)(blas|fft|rand|solver|sparse)",
        "MIOPEN_LOG_LEVEL=5 ROCBLAS_LAYER=1 NCCL_DEBUG=INFO PROGRAM",
    ),
    Layer(
        "rocr",
        "the HSA runtime and its thunk",
        r"\bhsa|rocminfo|\brocr\b|agent handle",
        "rocminfo; HSAKMT_DEBUG_LEVEL=7 PROGRAM",
    ),
    Layer(
        "hip",
        "the HIP runtime",
        r"\bhip(?!p)|\b(rocm|cuda) (error|kernel|device|stream)|\broc[a-z]+\.cpp",
        "AMD_LOG_LEVEL=3 AMD_SERIALIZE_KERNEL=3 PROGRAM 2>&1 | tail -60; pumice doctor -- PROGRAM",
    ),
    Layer(
        "opencl",
        "OpenCL",
        r"opencl|\bcl_[a-z]|\bcl(get|create|build|enqueue)",
        "clinfo; AMD_LOG_LEVEL=3 PROGRAM",
    ),
)
_FRAMEWORK = Layer(
    "framework",
    "PyTorch, JAX, vLLM or another client of ROCm",
    r"torch|\bjax|\bxla|vllm|triton|tensorflow|cupy|ggml|ollama|onnxruntime",
    "python -m torch.utils.collect_env  # or: python -c 'import jax; jax.print_environment_info()'",
)
_PROGRAM = Layer("program", "the program's own code", "", "pumice doctor -- PROGRAM")

_WORDS = (
    *("error", "fail", "fatal", "fault", "abort", "exception", "cannot", "can't", "could not"),
    *("couldn't", "unable to", "not found", "invalid", "denied", "timed out", "timeout,", "errno"),
    *("nccl warn", "no such file", "rejects", "is lost", "not loaded"),
    "\n:1:",  # HIP's level for errors
)
_INNOCENT = ("lasterror", "error.cpp", "default")
_HARMLESS = re.compile(
    r"(?<!nccl )warn(ing)?\b|\b(info|debug|note)\b|^w:|^\s*(file \"|raise |except |assert |#)"
    r"|\b(0|no) (\w+ ){0,2}(error|fail)|(errors?|fail\w*|faults?) ?[:=] ?(0|none|false)\b"
    r"|amdgpu\.ids|direct firmware load|\bbar \d|from kernel command line|provided by user"
    r"|returned hipsuccess|kernel errors might be|search for .hiperror|during handling of"
    r"|the above exception"
)
# Outside the stack, many healthy lines speak of errors.
_PLAINLY_BAD = re.compile(
    r"^[\s\w.]*(error|exception)(:|$)|\b(error|fatal):|segmentation fault|^\s*aborted|core dumped"
    r"|assertion.*failed|terminate called|^\s*(failed|unable) to|errno ?=? ?[1-9]"
)
_FRAME = '  File "'
_MOST_LINES, _LONGEST_LINE, _LONGEST_FRAME = 2000, 2000, 1000  # looked at in each block


class Failure(NamedTuple):
    layer: Layer
    line: str


class FailureSearch:
    def __init__(self) -> None:
        self.first: Failure | None = None

    def read(self, block: Block) -> Block:
        """A failure in the GPU's stack counts before an earlier one above it."""
        if not (self.first and self.first.layer in _STACK):
            for failure in _failures(block.text):
                if failure.layer in _STACK:
                    self.first = failure
                    break
                self.first = self.first or failure
        return block


def _places(word: str, text: str) -> Iterator[int]:
    """Of its second character. Over 100 MB, a regular expression would take far longer."""
    place = 0
    for _ in range(_MOST_LINES):
        if not (place := text.find(word, place) + 1):
            return
        yield place


def _failures(text: str) -> Iterator[Failure]:
    lower = text.encode("ascii", "replace").lower().decode()  # with each character in its place
    for word in _INNOCENT:
        lower = lower.replace(word, "_" * len(word))
    end = 0
    for hit in sorted(place for word in _WORDS for place in _places(word, lower))[:_MOST_LINES]:
        if hit < end:
            continue
        start = max(lower.rfind("\n", 0, hit) + 1, hit - _LONGEST_LINE // 2)
        line = lower[start : start + _LONGEST_LINE].partition("\n")[0]
        end = start + len(line)
        if _HARMLESS.search(line):
            continue
        layer = next((each for each in _STACK if re.search(each.signs, line)), None)
        if not layer and _PLAINLY_BAD.search(line):
            frame = text.rfind(_FRAME, max(0, start - _LONGEST_FRAME), start)
            where = lower[frame:start].partition("\n")[0] if frame >= 0 else ""
            layer = _FRAMEWORK if re.search(_FRAMEWORK.signs, f"{where} {line}") else _PROGRAM
        if layer:
            yield Failure(layer, excerpt(text[start:end], 0))
