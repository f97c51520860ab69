"""DRM's sync objects, through which the thunk waits for a change to the GPU's page table.

Such a change is made at once, so a wait never has to sleep.
"""

import errno
import struct
from itertools import count
from typing import Any

from pumice.driver.ioctls.table import handles
from pumice.driver.state.process import Call
from pumice.native import uapi

_CREATE_SIGNALLED, _WAIT_FOR_ALL, _WAIT_FOR_SUBMIT, _WAIT_AVAILABLE = 1, 1, 2, 4
_NO_FENCE, _MOST_HANDLES = -1, 1024


def point_of(call: Call, handle: int) -> int:
    """The last that was signalled."""
    if (call.node, handle) not in call.process.sync_objects:
        raise OSError(errno.ENOENT, "no such sync object")
    return call.process.sync_objects[call.node, handle]


def signal(call: Call, handle: int, point: int) -> None:
    call.process.sync_objects[call.node, handle] = max(point, point_of(call, handle))


@handles(uapi.DRM_SYNCOBJ_CREATE)
def _create(call: Call, args: Any) -> None:
    known = call.process.sync_objects
    args.handle = next(handle for handle in count(1) if (call.node, handle) not in known)
    known[call.node, args.handle] = 0 if args.flags & _CREATE_SIGNALLED else _NO_FENCE


@handles(uapi.DRM_SYNCOBJ_DESTROY)
def _destroy(call: Call, args: Any) -> None:
    if call.process.sync_objects.pop((call.node, args.handle), None) is None:
        raise OSError(errno.EINVAL, "no such sync object")


def _listed_points(call: Call, args: Any) -> list[int]:
    if not 0 < args.count_handles <= _MOST_HANDLES:
        raise OSError(errno.EINVAL, "no handles")
    listed = call.connection.read(args.handles, 4 * args.count_handles)
    return [point_of(call, handle) for (handle,) in struct.iter_unpack("<I", listed)]


@handles(uapi.DRM_SYNCOBJ_TIMELINE_WAIT)
def _wait(call: Call, args: Any) -> None:
    points = _listed_points(call, args)
    wanted = memoryview(call.connection.read(args.points, 8 * len(points))).cast("Q")
    reached = [point >= goal for point, goal in zip(points, wanted, strict=True)]
    if not all(reached) and not args.flags & (_WAIT_FOR_SUBMIT | _WAIT_AVAILABLE):
        raise OSError(errno.EINVAL, "nothing will signal it")
    if not (all if args.flags & _WAIT_FOR_ALL else any)(reached):
        raise OSError(errno.ETIME, "nothing has signalled it")
    args.first_signaled = reached.index(True)


@handles(uapi.DRM_SYNCOBJ_QUERY)
def _query(call: Call, args: Any) -> None:
    points = [max(point, 0) for point in _listed_points(call, args)]
    call.connection.write(args.points, struct.pack(f"<{len(points)}Q", *points))
