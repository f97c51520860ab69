"""The driver's state: what all processes share, what each has, and a call from one of them."""

import errno
from collections.abc import Callable
from typing import Any, NamedTuple

from pumice.driver.config import Config
from pumice.driver.connection import Connection
from pumice.driver.gpu import Gpu, make_gpus
from pumice.driver.images import Images
from pumice.driver.memory import Memory
from pumice.driver.svm import SharedRanges
from pumice.driver.uapi import Ioctl
from pumice.translate.translator import Translator

_MOST_TRANSLATORS = 4


class System:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.gpus = make_gpus(config)
        self.translator = Translator(min(config.threads, _MOST_TRANSLATORS), config.cpu, self.warn)
        self.has_failed = False  # for a reason of Pumice's own, rather than the program's
        self.unsaid: list[str] = []
        self._warnings: set[str] = set()

    def warn(self, text: str) -> None:
        """Once in a run, through whichever process is answered next."""
        if text not in self._warnings:
            self._warnings.add(text)
            self.unsaid.append(f"warning: {text}")

    def gpu(self, gpu_id: int) -> Gpu:
        for gpu in self.gpus:
            if gpu.gpu_id == gpu_id:
                return gpu
        raise OSError(errno.EINVAL, "no such GPU")


class Process:
    def __init__(self, number: int) -> None:
        self.number = number
        self.memory = Memory()
        self.shared_ranges = SharedRanges()
        self.images = Images(self.memory)
        self.queues: dict[int, int] = {}  # each one's ring
        self.handlers: set[int] = set()  # those that it has been sent


class Call(NamedTuple):
    system: System
    process: Process
    connection: Connection
    node: int = 0


# A handler changes its argument in place, and fails with an OSError.
IoctlHandler = Callable[[Call, Any], None]
IOCTLS: dict[tuple[str, int], tuple[Ioctl, IoctlHandler]] = {}


def handles(*ioctls: Ioctl) -> Callable[[IoctlHandler], IoctlHandler]:
    def register(handler: IoctlHandler) -> IoctlHandler:
        IOCTLS.update({(ioctl.family, ioctl.number): (ioctl, handler) for ioctl in ioctls})
        return handler

    return register
