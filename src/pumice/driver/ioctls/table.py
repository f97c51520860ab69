"""The handler of each ioctl."""

from collections.abc import Callable
from typing import Any

from pumice.driver.state.process import Call
from pumice.native.uapi import Ioctl

# A handler changes its argument in place, and fails with an OSError.
IoctlHandler = Callable[[Call, Any], None]
IOCTLS: dict[tuple[str, int], tuple[Ioctl, IoctlHandler]] = {}


def handles(*ioctls: Ioctl) -> Callable[[IoctlHandler], IoctlHandler]:
    def register(handler: IoctlHandler) -> IoctlHandler:
        IOCTLS.update({(ioctl.family, ioctl.number): (ioctl, handler) for ioctl in ioctls})
        return handler

    return register
