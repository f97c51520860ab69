"""Answering one request of a process."""

import ctypes
import errno
import struct
from collections.abc import Callable
from typing import NamedTuple

from pumice.driver.code import comgr, cuda, units
from pumice.driver.ioctls import drm, kfd, queues, sharing, sync_objects
from pumice.driver.ioctls.table import IOCTLS
from pumice.driver.state.memory import ADDRESS_LIMIT
from pumice.driver.state.process import Call
from pumice.errors import Error
from pumice.native import abi
from pumice.native.abi import PAGE, Message, Order, Request

_MODULES = drm, kfd, queues, sharing, sync_objects  # importing them fills IOCTLS
_FAMILIES = {"K": "KFD", "d": "DRM"}
_IOC_READ = 2
_OLD_DEBUGGER = "K", 0x82  # ROCm 5.2 asks for it at every start, and Linux has never had it


def _ioctl(call: Call, message: Message, payload: bytes) -> bytes:
    request = message.address
    family, number, size = chr(request >> 8 & 0xFF), request & 0xFF, request >> 16 & 0x3FFF
    if family != ("K" if call.node == abi.KFD_NODE else "d"):
        raise OSError(errno.ENOTTY, "the other node's")
    if family == "d":
        _ = call.gpu  # which fails if the node is none of ours
    if (family, number) not in IOCTLS:
        if (family, number) != _OLD_DEBUGGER:
            call.system.warn(f"the {_FAMILIES[family]} ioctl {number:#04x} is not supported")
        raise OSError(errno.EINVAL if family == "d" else errno.ENOTTY, "no such ioctl")
    # An argument may be shorter or longer than ours, as it is between versions of Linux.
    ioctl, handler = IOCTLS[family, number]
    args = ioctl.argument()
    ctypes.resize(args, max(size, ctypes.sizeof(args)))
    ctypes.memmove(ctypes.addressof(args), payload, min(len(payload), size))
    handler(call, args)
    return ctypes.string_at(ctypes.addressof(args), size) if request >> 30 & _IOC_READ else b""


def _mmap(call: Call, message: Message, payload: bytes) -> bytes | int:
    """The first mapping of an allocation, at its own address, is private memory."""
    if call.node == abi.KFD_NODE and message.address & queues.DOORBELL_OFFSET:
        return b""
    allocation = call.process.memory.at_offset(message.address)
    if not 0 < message.size <= allocation.size + -allocation.size % PAGE:
        raise OSError(errno.EINVAL, "not that allocation")
    is_in_place = allocation.address and allocation.address == int.from_bytes(payload, "little")
    is_private = is_in_place and not allocation.viewed and allocation.buffer.file is None
    file = b"" if is_private else sharing.file_of(call, allocation)
    allocation.viewed = max(allocation.viewed, message.size)
    return file


def _event_page(call: Call, message: Message, payload: bytes) -> bytes:
    allocation = call.process.memory.find(message.address)
    if allocation.size < message.size:
        raise OSError(errno.EINVAL, "too small")
    return struct.pack("<Q", allocation.address)


def _unmapped(call: Call, message: Message, payload: bytes) -> bytes:
    for address, size in struct.iter_unpack("<QQ", payload):
        if size and address + size <= ADDRESS_LIMIT:
            call.process.shared_ranges.forget(address, address + size)
            cuda.forget(call, address, size)
    return b""


def _restore(call: Call, message: Message, payload: bytes) -> bytes:
    call.system.vram.restore(call.process.tenant)
    return b""


def _sysfs(call: Call, message: Message, payload: bytes) -> bytes:
    from pumice.driver.sysfs.pci import refresh

    refresh(call.system)
    return b""


def _report(call: Call, message: Message, payload: bytes) -> bytes:
    from pumice.driver.explain import death_tests, faults  # a warm run needs no decoder

    head, size = ctypes.sizeof(abi.Report), ctypes.sizeof(abi.WavePosition)
    report = abi.Report.from_buffer_copy(payload)
    offsets = range(head, len(payload), size)
    positions = [abi.WavePosition.from_buffer_copy(payload, at) for at in offsets]
    call.connection.say(text := faults.explain(call, report, positions))
    is_own_failure = report.fault in faults.OWN_FAILURES
    return death_tests.entry(call, text, is_own_failure) if message.value else b""


def _journal(call: Call, message: Message, payload: bytes) -> bytes:
    from pumice.driver.explain.recorder import record

    return record(call, message, payload)


def _unit(call: Call, message: Message, payload: bytes) -> bytes:
    unit = units.unit(call, message, payload)
    if not call.system.config.tallies:
        return unit
    from pumice.driver.explain.tallied_code import numbered

    return numbered(call, abi.CodeKey.from_buffer_copy(payload), unit)


def _loaded(call: Call, message: Message, payload: bytes) -> bytes:
    if call.system.config.debugs:
        from pumice.driver.explain.gdb_images import new_images

        return new_images(call)
    from pumice.driver.explain.tallied_code import note_code

    note_code(call)
    return b""


def _tallies(call: Call, message: Message, payload: bytes) -> int:
    if not call.system.config.tallies or message.size >= ADDRESS_LIMIT:
        raise OSError(errno.EINVAL, "nothing is counted")
    return call.system.tallies.new_file(call.process.number, message.size)


class _Kind(NamedTuple):
    handler: Callable[[Call, Message, bytes], bytes | int]  # gives bytes, or a file to pass
    head: int = 0  # a payload is this many bytes, then any number of items
    item: int = 1
    is_exclusive: bool = False


_KEY_SIZE = ctypes.sizeof(abi.CodeKey)
_KINDS: dict[int, _Kind] = {
    Request.IOCTL: _Kind(_ioctl, is_exclusive=True),
    Request.MMAP: _Kind(_mmap, 8, is_exclusive=True),
    Request.EVENT_PAGE: _Kind(_event_page, is_exclusive=True),
    Request.UNMAPPED: _Kind(_unmapped, 0, ctypes.sizeof(abi.Extent), is_exclusive=True),
    Request.KERNEL: _Kind(units.kernel, _KEY_SIZE + ctypes.sizeof(abi.Shader)),
    Request.UNIT: _Kind(_unit, _KEY_SIZE),
    Request.VERSION: _Kind(units.version, ctypes.sizeof(abi.Profile)),
    Request.TRACE: _Kind(units.trace, ctypes.sizeof(abi.TraceRequest)),
    Request.CUDA: _Kind(cuda.kernel, cuda.REQUEST_SIZE),
    Request.REPORT: _Kind(_report, ctypes.sizeof(abi.Report), ctypes.sizeof(abi.WavePosition)),
    Request.RECALL: _Kind(comgr.recall),
    Request.REMEMBER: _Kind(comgr.remember, ctypes.sizeof(abi.Part)),
    Request.JOURNAL: _Kind(_journal),
    Request.LOADED: _Kind(_loaded),
    Request.TALLIES: _Kind(_tallies),
    Request.RESTORE: _Kind(_restore),
    Request.SYSFS: _Kind(_sysfs),
}


def _perform(call: Call, message: Message, payload: bytes) -> bytes | int:
    kind = _KINDS.get(message.kind)
    if not kind or len(payload) < kind.head or (len(payload) - kind.head) % kind.item:
        raise OSError(errno.EINVAL, "not a request")
    if message.kind == Request.VERSION:
        _check_profile(payload)
    elif message.kind == Request.TRACE:
        _check_code(abi.TraceRequest.from_buffer_copy(payload), 0, payload)
    if not kind.is_exclusive:
        return kind.handler(call, message, payload)
    with call.process.lock:
        if call.process.has_ended:
            raise EOFError
        return kind.handler(call, message, payload)


def _check_profile(payload: bytes) -> None:
    profile = abi.Profile.from_buffer_copy(payload)
    unit = profile.unit
    counts = ctypes.sizeof(abi.BlockProfile) * unit.block_count
    counts += 4 * (unit.op_count + abi.UNIT_GUARDS)
    _check_code(profile, counts, payload)


def _check_code(head: abi.Profile | abi.TraceRequest, between: int, payload: bytes) -> None:
    is_whole = len(payload) == ctypes.sizeof(head) + between + head.unit.code_size
    if not is_whole or not head.unit.code_size or head.key.wave_size not in (32, 64):
        raise OSError(errno.EINVAL, "not a profile")


def answer(call: Call, message: Message, payload: bytes) -> None:
    result = 0
    reply: bytes | int = b""
    try:
        reply = _perform(call._replace(node=message.value), message, payload)
    except OSError as error:
        result = -(error.errno or errno.EIO)
        if error.errno in (errno.EMFILE, errno.ENFILE):
            call.system.warn("file descriptors have run out; raise `ulimit -n`")
    except Error as error:
        call.system.has_failed = True
        call.connection.say(str(error))
        result = -errno.ENOEXEC
    pending_notes, call.system.pending_notes = call.system.pending_notes, []
    for text in pending_notes:
        call.connection.say(text)
    if isinstance(reply, int):
        call.connection.order(Order.DONE, file=reply)
    else:
        call.connection.order(Order.DONE, reply, value=result)
