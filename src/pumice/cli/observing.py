"""Running a program with one of the tools' observers, and reading back its journal."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from pumice.cli import launch
from pumice.driver.config import Config
from pumice.driver.directory import Outcome
from pumice.driver.journal import Entry, decode
from pumice.errors import Error
from pumice.native.abi import Tool

CHECK_VARIABLES = {
    # So that every copy is a kernel, which is checked too and carries the shadows along.
    "HSA_ENABLE_SDMA": "0",
    "ROC_ENABLE_LARGE_BAR": "0",
    "GPU_MAX_HW_QUEUES": "32",  # streams that share a queue are ordered, which hides their races
    "AMD_DIRECT_DISPATCH": "1",  # so that a launch's packet is written when its call returns
    # So that each allocation, and each block of a pool, has pages of its own.
    "HSA_DISABLE_FRAGMENT_ALLOCATOR": "1",
    "DEBUG_HIP_MEM_POOL_VMHEAP": "0",
    "HSA_TOOLS_ROCPROFILER_V1_TOOLS": "1",  # or beside a profiler ROCr would load no other tool
    # So that each of a framework's arrays is an allocation.
    "XLA_PYTHON_CLIENT_ALLOCATOR": "platform",
    "PYTORCH_NO_CUDA_MEMORY_CACHING": "1",
    "PYTORCH_NO_HIP_MEMORY_CACHING": "1",
    **launch.untuned_xla_variables(),  # or each product would first check hundreds of candidates
    **launch.opencl_debug_variables(),
}


class Observed(NamedTuple):
    status: int
    outcome: Outcome
    entries: Iterator[Entry]


def checking(config: Config, finds_leaks: bool = False, finds_nans: bool = False) -> Config:
    tool = Tool.CHECK_LEAKS if finds_leaks else Tool.CHECK
    hook = "check-nans" if finds_nans else "check"
    return config._replace(tool=tool.value, hook=hook, is_exact=True)


@contextmanager
def observe(
    config: Config, command: Sequence[str], variables: Mapping[str, str]
) -> Iterator[Observed]:
    try:
        journal = tempfile.NamedTemporaryFile(prefix="pumice-journal-")  # noqa: SIM115
    except OSError as error:
        raise Error(f"cannot create a temporary file ({error.strerror}); set TMPDIR") from None
    with journal:
        config = config._replace(journal=journal.name)
        status, outcome = launch.run_program(config, command, variables)
        yield Observed(status, outcome, (decode(line) for line in journal if line.endswith(b"\n")))
