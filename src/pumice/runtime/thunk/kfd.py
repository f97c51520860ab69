"""The thunk: memory, events and queues as KFD's ioctls offer them. A process has one."""

import ctypes
import errno
import mmap
import os
import struct
import threading
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from pumice.driver.instance import plug
from pumice.errors import Error, on_os_error
from pumice.isa.targets import Feature, Target, find_target
from pumice.native import uapi
from pumice.native.uapi import Ioctl, MemoryFlag, SvmType
from pumice.runtime.thunk.debug_list import DebugList
from pumice.runtime.thunk.nodes import LIBC, Nodes, linux_nodes, pumice_nodes
from pumice.runtime.thunk.topology import Agent, find_agents

PAGE = mmap.PAGESIZE
_READ_WRITE, _MAP_FIXED, _MAP_NORESERVE = mmap.PROT_READ | mmap.PROT_WRITE, 0x10, 0x4000
_ANONYMOUS = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_NORESERVE
_EVENT_PAGE_SIZE, _DOORBELL_PAGE_SIZE = 32 << 10, 8 << 10
_SIGNAL_EVENT, _MEMORY_EVENT = 0, 8
# A kfd_event_data: a signal event's age or a fault's kind, a fault's address and GPU, and the id.
_EVENT_DATA = struct.Struct("<Q8xQI12xI4x")
_ANY_USE = MemoryFlag.WRITABLE | MemoryFlag.EXECUTABLE | MemoryFlag.PUBLIC


class Mapping(NamedTuple):
    """Pages that the CPU and the GPUs see at one address, with an inaccessible page after them."""

    address: int
    size: int
    handle: int


class Thunk:
    def __init__(self, nodes: Nodes, kfd: str, is_hardware: bool) -> None:
        self.pid = os.getpid()
        self.is_hardware = is_hardware
        self.faults: dict[int, int] = {}  # the latest address, by GPU
        self._nodes = nodes
        self.agents: list[Agent] = []
        self._plugged: dict[Agent, Target] = {}
        self._renders: dict[Agent, int] = {}
        self._doorbells: dict[Agent, int] = {}
        self._handles: set[int] = set()
        self._lock = threading.RLock()
        with on_os_error(f"cannot open the GPUs behind {kfd}"):
            self._kfd = nodes.open(kfd)
            self._adopt_new_agents()
        if not self.agents:
            raise Error(f"{kfd} has no GPUs")
        self._event_page = self.allocate(self.agents[0], _EVENT_PAGE_SIZE, MemoryFlag.GTT)
        first = self.call(
            uapi.CREATE_EVENT,
            event_type=_MEMORY_EVENT,
            auto_reset=1,
            event_page_offset=self._event_page.handle,
        )
        self._fault_event = first.event_id
        self.debug_list = DebugList()
        if not is_hardware:
            self.call(uapi.RUNTIME_ENABLE, r_debug=self.debug_list.address, mode_mask=1)

    def agents_for(self, target: str | None) -> list[Agent]:
        """Those that are such a target or card. With no `--gpu`, the driver adds one if need be."""
        if target is None:
            return self.agents
        wanted = find_target(str(target))
        if not self._nodes.own_driver:
            target_id = ":".join([wanted.name, *str(target).strip().lower().split(":")[1:]])
            alike = (agent for agent in self.agents if agent.target == wanted.name)
            found = [agent for agent in alike if self.target_of(agent).runs(target_id)]
            if found or self.is_hardware:
                return found
        with self._lock:
            if (index := plug(self._nodes.root, wanted.full_name)) is None:
                return []
            if index >= len(self.agents):
                self._adopt_new_agents()
            self._plugged[self.agents[index]] = wanted
        return [self.agents[index]]

    def target_of(self, agent: Agent) -> Target:
        """With its features. XNACK is a mode of the process, but GPUs that were added differ."""
        target = replace(find_target(agent.target), sramecc=agent.has_sramecc)
        if self._nodes.own_driver or agent in self._plugged or Feature.XNACK not in target.features:
            return self._plugged.get(agent, target)
        mode = self.call(uapi.SET_XNACK_MODE, xnack_enabled=-1)
        return replace(target, xnack=bool(mode.xnack_enabled))

    def _adopt_new_agents(self) -> None:
        for agent in find_agents(self._nodes.root)[len(self.agents) :]:
            self._renders[agent] = self._nodes.open(f"/dev/dri/renderD{agent.render_minor}")
            self.call(uapi.ACQUIRE_VM, drm_fd=self._renders[agent], gpu_id=agent.gpu_id)
            self.agents.append(agent)
        self._gpu_ids = (ctypes.c_uint32 * len(self.agents))(*(each.gpu_id for each in self.agents))
        for handle in self._handles:
            self._on_all_gpus(uapi.MAP_MEMORY_TO_GPU, handle)

    def call(self, ioctl: Ioctl, **fields: int) -> Any:
        return self._call(ioctl.request, ioctl.argument(**fields))

    def _call(self, request: int, argument: Any) -> Any:
        while True:
            try:
                self._nodes.ioctl(self._kfd, request, argument)
                return argument
            except (InterruptedError, BlockingIOError):
                continue
            except OSError as error:
                if error.errno == errno.ENOMEM:
                    raise MemoryError from None
                cause = "the driver is gone" if error.errno == errno.EIO else error.strerror
                raise Error(f"KFD's ioctl {request & 0xFF:#04x} failed: {cause}") from None

    def available(self, agent: Agent) -> int:
        return int(self.call(uapi.AVAILABLE_MEMORY, gpu_id=agent.gpu_id).available)

    def allocate(self, agent: Agent, size: int, kind: MemoryFlag) -> Mapping:
        """Zeroed pages. The thunk picks the address; the driver then puts memory behind it."""
        size += -size % PAGE
        try:
            address = self._nodes.mmap(0, size + PAGE, 0, _ANONYMOUS)
        except OSError:
            raise MemoryError from None
        try:
            if kind is MemoryFlag.USERPTR:
                self._nodes.mmap(address, size, _READ_WRITE, _ANONYMOUS | _MAP_FIXED)
            flags = kind | _ANY_USE | (0 if MemoryFlag.VRAM in kind else MemoryFlag.COHERENT)
            made = self.call(
                uapi.ALLOC_MEMORY_OF_GPU,
                va_addr=address,
                size=size,
                mmap_offset=address,
                gpu_id=agent.gpu_id,
                flags=flags,
            )
        except BaseException:
            self._nodes.munmap(address, size + PAGE)
            raise
        if kind is not MemoryFlag.USERPTR:
            how, node = mmap.MAP_SHARED | _MAP_FIXED, self._renders[agent]
            self._nodes.mmap(address, size, _READ_WRITE, how, node, made.mmap_offset)
        with self._lock:
            self._on_all_gpus(uapi.MAP_MEMORY_TO_GPU, made.handle)
            self._handles.add(made.handle)
        return Mapping(address, size, made.handle)

    def free(self, mapping: Mapping) -> None:
        with self._lock:
            self._handles.remove(mapping.handle)
            self._on_all_gpus(uapi.UNMAP_MEMORY_FROM_GPU, mapping.handle)
        self.call(uapi.FREE_MEMORY_OF_GPU, handle=mapping.handle)
        self._nodes.munmap(mapping.address, mapping.size + PAGE)

    def _on_all_gpus(self, ioctl: Ioctl, handle: int) -> None:
        ids = ctypes.addressof(self._gpu_ids)
        self.call(ioctl, handle=handle, device_ids_array_ptr=ids, n_devices=len(self.agents))

    def share(self, address: int, size: int) -> None:
        """Let the GPUs use memory that the process already has."""
        start, end = address - address % PAGE, address + size + -(address + size) % PAGE
        parts = [uapi.SVM.argument(start, end - start, 0, len(self.agents))]
        parts += [uapi.SvmAttribute(SvmType.ACCESS, agent.gpu_id) for agent in self.agents]
        data = b"".join(map(bytes, parts))
        request = uapi.SVM.request & ~(0x3FFF << 16) | len(data) << 16
        self._call(request, ctypes.create_string_buffer(data))

    def create_event(self) -> tuple[int, int]:
        """Its id, and the mailbox through which a GPU fires it."""
        made = self.call(uapi.CREATE_EVENT, event_type=_SIGNAL_EVENT, auto_reset=1)
        return made.event_id, self._event_page.address + 8 * made.event_slot_index

    def wait(self, events: Sequence[int], ages: list[int], milliseconds: int) -> None:
        """Until a fault, or an event is older than `ages` says; those are then updated."""
        rows = zip([*ages, 0], [*events, self._fault_event], strict=True)
        records = [_EVENT_DATA.pack(age, 0, 0, event) for age, event in rows]
        data = ctypes.create_string_buffer(b"".join(records))
        start = ctypes.addressof(data)
        self.call(uapi.WAIT_EVENTS, events_ptr=start, num_events=len(records), timeout=milliseconds)
        *signals, (_, address, gpu_id, _) = _EVENT_DATA.iter_unpack(data.raw[:-1])
        ages[:] = [age for age, *_ in signals]
        if gpu_id:
            self.faults[gpu_id] = address

    def create_queue(self, agent: Agent, **addresses: int) -> tuple[int, int]:
        """Its id, and the address of its doorbell."""
        made = self.call(
            uapi.CREATE_QUEUE,
            gpu_id=agent.gpu_id,
            queue_type=uapi.QUEUE_TYPE_AQL,
            queue_percentage=100,
            queue_priority=7,
            **addresses,
        )
        within = made.doorbell_offset % _DOORBELL_PAGE_SIZE
        with self._lock:
            if agent not in self._doorbells:
                page = made.doorbell_offset - within
                self._doorbells[agent] = self._nodes.mmap(
                    0, _DOORBELL_PAGE_SIZE, _READ_WRITE, mmap.MAP_SHARED, self._kfd, page
                )
        return made.queue_id, self._doorbells[agent] + within

    def allocate_gws(self, queue_id: int) -> None:
        self.call(uapi.ALLOC_QUEUE_GWS, queue_id=queue_id, num_gws=1)

    def destroy_queue(self, queue_id: int) -> None:
        self.call(uapi.DESTROY_QUEUE, queue_id=queue_id)


_thunks: dict[tuple[int, bool], Thunk] = {}
_opening = threading.Lock()


def open_thunk(kfd: str | None, backend: str | None = None) -> Thunk:
    """A forked child gets a new one, as KFD demands."""
    is_hardware = kfd is not None and not (kfd == "/dev/kfd" and hasattr(LIBC, "pumice_ioctl"))
    with _opening:
        key = os.getpid(), is_hardware
        if key not in _thunks:
            nodes = linux_nodes() if is_hardware else pumice_nodes(backend)
            _thunks[key] = Thunk(nodes, kfd or "/dev/kfd", is_hardware)
        return _thunks[key]
