"""AQL packets, without their last eight bytes, which name the signal to count down."""

import math
import struct
from collections.abc import Sequence

INVALID = 1
_VENDOR, _DISPATCH, _BARRIER_AND = 0, 2, 3
# Wait for the packet before, and make all writes visible to the whole system on both sides.
_IN_ORDER = 1 << 8 | 2 << 9 | 2 << 11
_DISPATCH_LAYOUT = struct.Struct("<HH3H2x3IIIQQ8x")
_CLUSTER_LAYOUT = struct.Struct("<HBB3H2xIHH3BxIIQQ8x")
_BARRIER_LAYOUT = struct.Struct("<H6xQ40x")
_PM4_LAYOUT = struct.Struct("<HHIQII32x")
_PM4_FORMAT, _INDIRECT_BUFFER, _ACQUIRE_MEM = 1, 0x3F, 0x58
_CLUSTER_FORMAT = 3


def dispatch(
    dimensions: int,
    grid: Sequence[int],
    workgroup: Sequence[int],
    scratch: int,
    lds: int,
    kernel: int,
    kernarg: int,
    cluster: Sequence[int] = (1, 1, 1),
) -> bytes:
    """The grid counts workitems, and a cluster workgroups. Clusters take a vendor packet."""
    code = scratch, lds, kernel, kernarg
    if math.prod(cluster) == 1:
        return _DISPATCH_LAYOUT.pack(_DISPATCH | _IN_ORDER, dimensions, *workgroup, *grid, *code)
    axes = zip(grid, workgroup, cluster, strict=True)
    clusters = (items // (size * members) for items, size, members in axes)
    head = _VENDOR | _IN_ORDER, _CLUSTER_FORMAT, 3
    return _CLUSTER_LAYOUT.pack(*head, *workgroup, *clusters, *cluster, *code)


def barrier(signal: int = 0) -> bytes:
    """Done once the signal, if there is one, is zero."""
    return _BARRIER_LAYOUT.pack(_BARRIER_AND | _IN_ORDER, signal)


def _pm4_header(opcode: int, dwords: int) -> int:
    return 3 << 30 | dwords - 2 << 16 | opcode << 8


def run_commands(address: int, size: int) -> bytes:
    """Hands the command processor a buffer in its own language, PM4."""
    jump = _pm4_header(_INDIRECT_BUFFER, 4), address, size // 4 | 1 << 23
    return _PM4_LAYOUT.pack(_VENDOR | _IN_ORDER, _PM4_FORMAT, *jump, 10)


def invalidate_caches(has_cache_control: bool) -> bytes:
    """PM4 that drops cached code, everywhere. From gfx10 on, an extra dword says which caches."""
    everywhere = 0xFFFFFFFF, 0xFF, 0, 0, 0
    body = (0, *everywhere, 0x4381) if has_cache_control else (0x28840000, *everywhere)
    return struct.pack(f"<{len(body) + 1}I", _pm4_header(_ACQUIRE_MEM, len(body) + 1), *body)
