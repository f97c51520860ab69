"""What translation is asked for. These are also cache keys, so importing them is cheap."""

from typing import NamedTuple

# For each register that starts with workitem ids, what each bit of the lane number adds to it.
Layout = tuple[tuple[int, ...], ...]


class Machine(NamedTuple):
    target: str
    wave_size: int
    hook: str = ""  # a name in `hooks.HOOKS`
    is_exact: bool = False  # matrix instructions give their models' bits


class Source(NamedTuple):
    """Code, where in it a wave starts, and the MODE that it starts with."""

    machine: Machine
    code: bytes
    entry: int
    mode: int
    given: tuple[int, int] = (
        0,
        0,
    )  # for the checker: how many VGPRs and SGPRs a kernel starts with
    tallies: tuple[str, ...] = ()  # the fields of `BlockTally` that compiled code is to count
    may_reorder: bool = False  # since no tool follows its instructions


class Host(NamedTuple):
    """The processor to compile for, in LLVM's words."""

    cpu: str
    features: str

    def has(self, *features: str) -> bool:
        return {f"+{each}" for each in features} <= {*self.features.split(",")}

    @property
    def vector_bits(self) -> int:
        return 512 if self.has("avx512f") else 256 if self.has("avx2") else 128

    @property
    def slice_width(self) -> int:
        return max(8, self.vector_bits // 32)


class Step(NamedTuple):
    wave: int
    block: int
    exec: int | None  # at its start, if that is always the same


class Path(NamedTuple):
    """The blocks that all waves of a workgroup run, in order."""

    steps: tuple[Step, ...]
    shape: tuple[int, ...]  # as `abi.TraceHeader` has it
    ids: tuple[tuple[int, ...], ...]  # for each wave, the bases of the layout's ramps
    execs: tuple[int, ...]  # with which they start


class Assumptions(NamedTuple):
    """What compiled code may assume. Any choice gives right results; a poor one is only slow."""

    seen: frozenset[int] = frozenset()  # the blocks worth compiling
    divergent: frozenset[int] = frozenset()  # those where EXEC is not expected to be full
    failed: frozenset[int] = frozenset()  # the instructions whose guards on values failed
    stress: bool = False  # also deoptimize at random, for tests
    runs: tuple[int, ...] = ()  # of each block that has been seen, when it first was
    partial: tuple[int, ...] = ()  # those of them in which EXEC was not full
