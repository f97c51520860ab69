"""How many workgroups a multiprocessor should hold, where NVIDIA's own choice would be poor."""

from collections.abc import Mapping
from typing import NamedTuple

from pumice.semantics.ssa import ACCESSES, Op, Space
from pumice.translate.cuda import abi
from pumice.translate.cuda.accesses.moves import Transfer
from pumice.translate.cuda.plan import Body
from pumice.translate.cuda.program import Program, Region

HOPPER = 90
_MANY_REGISTERS = 96
_THREADS_WITH_INTERPRETER = 768  # which leaves each 80 registers
# Hopper's multiprocessor, whose shared memory is carved out of its cache.
_CACHE, _MOST_SHARED, _MOST_WARPS = 256 << 10, 228 << 10, 64
_CARVEOUTS = 8 << 10, 16 << 10, 32 << 10
_RESERVED, _GRANULE = 1 << 10, 128  # of each block's shared memory
_FEWEST_WARPS = 12  # that hide the cache's latency


class Limit(NamedTuple):
    """Shared memory that is so short that it holds only a few blocks."""

    padding: int = 0
    carveout: int = 0  # in percent of the most


def least_resident(
    program: Program, bodies: Mapping[Region, Body], threads: int, has_interpreter: bool
) -> int:
    """Left to itself, ptxas may give a large kernel 32 registers, and the interpreter 130."""
    live = max(body.demand.any_vectors.bit_count() for body in bodies.values())
    if live * program.wave_size // abi.WARP > _MANY_REGISTERS:
        return 1
    return max(_THREADS_WITH_INTERPRETER // threads, 1) if has_interpreter else 0


def _lives_in_scratch(program: Program, bodies: Mapping[Region, Body]) -> bool:
    """Whether loops index private arrays more than global memory, and no wave waits for another."""
    balance = 0
    for region, body in bodies.items():
        for node in (each for each in body.graph.effects if each.op in ACCESSES):
            transfer = Transfer.of(body.graph, node)
            if node.op is Op.ATOMIC or transfer.site.is_coherent:
                return False
            if transfer.is_indexed and program.may_repeat(region):
                balance += 1 if node.detail.space is Space.PRIVATE else -1
    return balance > 0


def shared_for_each(blocks: int, shared: int = _MOST_SHARED) -> int:
    return (shared // blocks & -_GRANULE) - _RESERVED


def _limit_to(blocks: int, shared: int) -> Limit:
    return Limit(shared_for_each(blocks, shared), 100 * shared // _MOST_SHARED)


def _limit_for_scratch(
    program: Program, bodies: Mapping[Region, Body], scratch_size: int, warps: int
) -> Limit | None:
    """So that the scratch of all stays in the cache."""
    blocks = scratch_size and _CACHE // (scratch_size * program.wave_size * warps)
    if not _FEWEST_WARPS <= blocks * warps < _MOST_WARPS or not _lives_in_scratch(program, bodies):
        return None
    carveout = next((each for each in _CARVEOUTS if each >= _RESERVED * blocks), None)
    return _limit_to(blocks, carveout) if carveout else None


def _limit_for_balance(program: Program, bodies: Mapping[Region, Body], warps: int) -> Limit | None:
    """For a wave64's divergent loops that only compute. Such workgroups differ in length, and the
    fewer have their places in advance, the more evenly the rest are shared out."""
    loops = [body for region, body in bodies.items() if program.may_repeat(region)]
    if program.wave_size == abi.WARP or any(body.graph.effects for body in loops):
        return None
    return _limit_to(_MOST_WARPS // 2 // warps, _MOST_SHARED)


def limit(
    program: Program,
    bodies: Mapping[Region, Body],
    variant: abi.Variant,
    threads: int,
    chip: int,
    has_lane_loops: bool,
) -> Limit:
    if chip != HOPPER or variant.resident or variant.lds_size:
        return Limit()
    warps = threads // abi.WARP
    for_scratch = _limit_for_scratch(program, bodies, variant.scratch_size, warps)
    for_balance = _limit_for_balance(program, bodies, warps) if has_lane_loops else None
    return for_scratch or for_balance or Limit()
