"""What one driver is asked to be."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, Self

from pumice.driver.limits import usable_cpus, usable_memory
from pumice.errors import Error
from pumice.isa.targets import find_target
from pumice.native.abi import MOST_GPUS, Tier, Tool

if TYPE_CHECKING:
    from pumice.driver.journal import FindingEntry

LEAST_VRAM, MOST_VRAM = 64 << 20, 1 << 40  # ROCr takes no larger bank
_MOST_DEFAULT_VRAM = 64 << 30
BACKENDS = ("cpu", "cuda")
_HOOKS = ("count-bytes",)


class Config(NamedTuple):
    targets: tuple[str, ...]  # one for each GPU
    threads: int
    vram: int  # of each GPU, in bytes
    is_vram_chosen: bool = False  # if not, a card has no more than the real one
    timeout: float = 0  # of each kernel, in seconds; zero for none
    nvidia_gpu: tuple[int, ...] = ()  # a `nvidia.NvidiaGpu`, if kernels run on one
    shuffle: int | None = None  # a seed
    is_exact: bool = False  # matrix instructions give their models' bits
    tool: int = Tool.NONE.value
    journal: str = ""  # the file to which a tool's entries go
    adapts: bool = False  # whether the first GPU becomes one that a process has code for
    tallies: bool = False  # waves count, for coverage or a profile
    counts: str = ""  # the file to which those counts go when the program has ended
    plugs: bool = False  # whether the Python API may add the GPUs that it asks for
    debugs: bool = False
    # For the debugger: what to stop with at a process's finding, or nothing to go on.
    word_finding: "Callable[[FindingEntry, int], str] | None" = None
    # The rest serve Pumice's own tests; docs/development.md describes them.
    tier: int = Tier.AUTO.value
    stress: int = 0
    hook: str = ""
    cpu: str = ""

    @classmethod
    def choose(
        cls,
        targets: list[str],
        threads: int | None = None,
        vram: int | None = None,
        timeout: float | None = None,
        backend: str | None = None,
    ) -> Self:
        if len(targets) > MOST_GPUS:
            raise Error(f"{len(targets)} GPUs are too many; the most is {MOST_GPUS}")
        tier = _choice("PUMICE_TIER", tuple(each.name.lower() for each in Tier)) or "auto"
        stress = os.environ.get("PUMICE_STRESS") or "0"
        if not stress.isdecimal():
            raise Error(f"PUMICE_STRESS must be a number, not {stress!r}")
        nvidia_gpu = None
        if (backend or _choice("PUMICE_BACKEND", BACKENDS)) == "cuda":
            from pumice.driver.nvidia import find_nvidia_gpu

            nvidia_gpu = find_nvidia_gpu()
        return cls(
            tuple(find_target(name).full_name for name in targets),
            threads or usable_cpus(),
            vram or default_vram(len(targets), nvidia_gpu and nvidia_gpu.memory),
            bool(vram),
            timeout or 0,
            nvidia_gpu=tuple(nvidia_gpu or ()),
            is_exact=_choice("PUMICE_EXACT", ("0", "1")) == "1",
            tier=Tier[tier.upper()].value,
            stress=int(stress) % (1 << 32),
            hook=_choice("PUMICE_HOOK", _HOOKS),
            cpu=os.environ.get("PUMICE_HOST_CPU", ""),
        )


def default_vram(gpus: int, nvidia_memory: int | None = None) -> int:
    """The NVIDIA GPU's memory, or half of the host's that we may use, divided among the GPUs."""
    share = (nvidia_memory or min(usable_memory() // 2, gpus * _MOST_DEFAULT_VRAM)) // gpus
    return max(share - share % LEAST_VRAM, LEAST_VRAM)


def _choice(variable: str, choices: tuple[str, ...]) -> str:
    value = os.environ.get(variable, "")
    if value and value not in choices:
        raise Error(f"{variable} must be one of {', '.join(choices)}, not {value!r}")
    return value
