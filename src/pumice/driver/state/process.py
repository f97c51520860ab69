"""The driver's state: what all processes share, what each has, and a call from one of them."""

import errno
import threading
from functools import cached_property
from pathlib import Path
from typing import NamedTuple
from weakref import WeakValueDictionary

from pumice.binary.elf import Symbol
from pumice.cache import Cache, cache_directory
from pumice.driver.config import Config
from pumice.driver.connection import Connection
from pumice.driver.limits import usable_memory
from pumice.driver.state.gpu import FIRST_GPU_ID, FIRST_RENDER_MINOR, Gpu, make_gpus
from pumice.driver.state.images import Images, Loaded
from pumice.driver.state.memory import Allocation, Buffer, Memory
from pumice.driver.state.page import Page
from pumice.driver.state.svm import SharedRanges
from pumice.driver.state.tallies import Tallies
from pumice.driver.state.vram import Tenant, Vram
from pumice.native.abi import Order, Tool
from pumice.native.uapi import PageFlag
from pumice.translate.service.translator import Translator

_MOST_TRANSLATORS, _MEMORY_PER_TRANSLATOR = 4, 1 << 30


class System:
    def __init__(self, directory: Path, config: Config) -> None:
        self.directory = directory
        self.config = config
        self.gpus = make_gpus(config)
        self.host_memory = usable_memory()
        self.vram = Vram()
        self.processes: dict[int, Process] = {}
        # By their file's inode, and by their name for IPC.
        self.shared_buffers: WeakValueDictionary[int | bytes, Buffer] = WeakValueDictionary()
        most = min(_MOST_TRANSLATORS, max(self.host_memory // _MEMORY_PER_TRANSLATOR, 1))
        self.translator = Translator(min(config.threads, most), config.cpu, self.warn)
        self.tallies = Tallies(directory, config.tool == Tool.PROFILE)
        self.has_failed = False  # for a reason of Pumice's own, rather than the program's
        self.has_timed_out = False
        self.pending_notes: list[str] = []
        self._warnings: set[str] = set()

    @cached_property
    def comgr_cache(self) -> Cache:
        names = "driver/code/comgr.py", "native/abi.py", "native/preload/comgr.c"
        maker = [Path(__file__).parents[2] / name for name in names]
        return Cache(cache_directory(), maker, self.warn)

    def warn(self, text: str) -> None:
        """Once in a run, through whichever process is answered next."""
        if text not in self._warnings:
            self._warnings.add(text)
            self.pending_notes.append(f"warning: {text}")

    def gpu(self, gpu_id: int) -> Gpu:
        if not 0 <= gpu_id - FIRST_GPU_ID < len(self.gpus):
            raise OSError(errno.EINVAL, "no such GPU")
        return self.gpus[gpu_id - FIRST_GPU_ID]


class Mapping(NamedTuple):
    """Part of a buffer, at an address that a render node was given for it."""

    owner: Allocation
    offset: int
    size: int
    flags: int

    @property
    def is_accessible(self) -> bool:
        return bool(self.flags & (PageFlag.READABLE | PageFlag.WRITEABLE))


class Process:
    def __init__(self, number: int, pid: int) -> None:
        self.number = number
        self.pid = pid
        self.page = Page()
        self.tenant = Tenant(self.page.tell_eviction)
        self.lock = threading.Lock()  # held through each request that changes what follows
        self.has_ended = False
        self.memory = Memory()
        self.pinned = 0  # bytes of the host's memory
        self.gem_handles: dict[tuple[int, Buffer], Allocation] = {}  # by render node
        self.mappings: dict[int, dict[Gpu, Mapping]] = {}  # by address
        self.sync_objects: dict[tuple[int, int], int] = {}  # the point, by render node and handle
        self.shared_ranges = SharedRanges()
        self.page_tables: set[Gpu] = set()  # a GPU gets one with its first queue
        self.xnack: bool | None = None  # until it is set or asked for, each GPU has its own
        self.queues: dict[int, int] = {}  # each one's ring
        self.debug_lists: set[int] = set()  # each runtime's r_debug
        self.images = Images(self.memory)
        # Of those on an NVIDIA GPU, whose memory cannot be read after a fault of its own.
        self.kernel_symbols: dict[int, Symbol | None] = {}
        self.handlers: set[int] = set()  # those that it has been sent


class Call(NamedTuple):
    system: System
    process: Process
    connection: Connection
    node: int = 0

    @property
    def gpu(self) -> Gpu:
        """That of the render node."""
        return self.system.gpu(self.node - FIRST_RENDER_MINOR + FIRST_GPU_ID)

    def loaded_at(self, address: int, code_epoch: int) -> Loaded:
        return self.process.images.at(self.connection, address, code_epoch)

    def change_pages(self, order: Order, gpu: Gpu, address: int, size: int) -> None:
        if gpu in self.process.page_tables:
            self.connection.order(order, value=gpu.index, address=address, size=size)

    def set_mapped(self, allocation: Allocation, gpu: Gpu, is_mapped: bool) -> None:
        address, size = allocation.address, allocation.size
        if not allocation.host_address:
            self.change_pages(Order.MAP if is_mapped else Order.UNMAP, gpu, address, size)
        elif gpu in self.process.page_tables:
            host = (allocation.host_address * is_mapped).to_bytes(8, "little")
            self.connection.order(Order.ALIAS, host, value=gpu.index, address=address, size=size)

    def allocate(self, buffer: Buffer, address: int) -> Allocation:
        process = self.process
        if buffer.is_vram:
            self.system.vram.hold(process.tenant, buffer)
        elif process.pinned + buffer.size > self.system.host_memory:
            raise OSError(errno.ENOMEM, "the host's memory is full")
        else:
            process.pinned += buffer.size
        return process.memory.add(self.node, buffer, address)

    def free(self, allocation: Allocation) -> None:
        self.process.memory.remove(allocation)
        if allocation.buffer.is_vram:
            self.system.vram.release(self.process.tenant, allocation.buffer)
        else:
            self.process.pinned -= allocation.size
