"""The state of an open Device, which it shares with all that it makes."""

import os
from typing import TYPE_CHECKING

from pumice.errors import Error
from pumice.isa.targets import Generation
from pumice.runtime.api.timeline import Timeline, Work
from pumice.runtime.api.timelines import Timelines
from pumice.runtime.hsa import packets
from pumice.runtime.hsa.gpu import Gpu

if TYPE_CHECKING:
    from pumice.runtime.api.device import Device


class Context:
    def __init__(self, gpu: Gpu, is_exact: bool) -> None:
        self.gpu = gpu
        self.is_exact = is_exact
        self.target = gpu.thunk.target_of(gpu.agent)
        self.is_closed = False
        self.timelines = Timelines(gpu)
        self.default_timeline = self.timelines.create()
        self.timelines.tie(self.default_timeline, self)

    def check_open(self) -> Gpu:
        if self.is_closed:
            raise Error("the device is closed")
        if self.gpu.thunk.pid != os.getpid():
            raise Error("the device belongs to the parent process; open a new one after a fork")
        return self.gpu

    def synchronize(self) -> None:
        self.check_open()
        self.timelines.wait()

    def close(self) -> None:
        if not self.is_closed and self.gpu.thunk.pid == os.getpid():
            try:
                self.synchronize()
            finally:
                self.is_closed = True
                self.timelines.cancel("the device was closed")
                self.gpu.pool.trim()

    def invalidate_code(self) -> None:
        """The GPU caches instructions, and must be told. A stream of its own is never held up."""
        commands = packets.invalidate_caches(self.target.generation >= Generation.GFX10)
        buffer = self.gpu.pool.allocate(len(commands))
        buffer.view()[:] = commands
        timeline = Timeline(self.gpu)
        try:
            packet = packets.run_commands(buffer.address, buffer.size)
            timeline.submit(Work("a cache flush", keeps=buffer), lambda _: packet)
            timeline.wait()
        finally:
            timeline.cancel("the flush was interrupted")


Owner = tuple["Device", Context]


class Resource:
    """What a Device makes. It works through the context, and keeps `device` only for the user."""

    def __init__(self, owner: Owner) -> None:
        self.device, self._context = self._owner = owner
