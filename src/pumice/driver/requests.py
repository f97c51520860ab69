"""Answering one request of a process."""

import ctypes
import errno
import struct
from collections.abc import Callable

from pumice.driver import code, comgr, drm, kfd
from pumice.driver.process import IOCTLS, Call
from pumice.errors import Error
from pumice.native import abi
from pumice.native.abi import Message, Order, Request

_FAMILIES = {"K": kfd, "d": drm}  # importing them fills IOCTLS
_IOC_READ = 2


def _ioctl(call: Call, message: Message, payload: bytes) -> bytes:
    family, number, size = (
        chr(message.address >> 8 & 0xFF),
        message.address & 0xFF,
        message.address >> 16 & 0x3FFF,
    )
    if (family == "K") != (call.node == abi.KFD_NODE):
        raise OSError(errno.ENOTTY, "the other node's")
    if (family, number) not in IOCTLS:
        name = _FAMILIES[family].__name__.rpartition(".")[2].upper()
        call.system.warn(f"the {name} ioctl {number:#04x} is not supported")
        raise OSError(errno.EINVAL if family == "d" else errno.ENOTTY, "no such ioctl")
    # An argument may be shorter or longer than ours, as it is between versions of Linux.
    ioctl, handler = IOCTLS[family, number]
    args = ioctl.argument()
    ctypes.resize(args, max(size, ctypes.sizeof(args)))
    ctypes.memmove(ctypes.addressof(args), payload, len(payload))
    handler(call, args)
    return (
        ctypes.string_at(ctypes.addressof(args), size) if message.address >> 30 & _IOC_READ else b""
    )


def _mmap(call: Call, message: Message, payload: bytes) -> bytes:
    if call.node == abi.KFD_NODE and message.address & kfd.DOORBELL_OFFSET:
        return b""
    allocation = call.process.memory.at_offset(message.address)
    if allocation.has_view:
        call.system.warn("mapping GPU memory at a second address is not supported")
    if allocation.has_view or message.size > allocation.size:
        raise OSError(errno.EINVAL, "not that allocation")
    allocation.has_view = True
    return b""


def _event_page(call: Call, message: Message, payload: bytes) -> bytes:
    allocation = call.process.memory[message.address]
    if allocation.size < message.size:
        raise OSError(errno.EINVAL, "too small")
    return struct.pack("<Q", allocation.address)


def _report(call: Call, message: Message, payload: bytes) -> bytes:
    from pumice.driver.reports import explain  # it needs the decoder, which a warm run does not

    call.connection.say(explain(call, abi.Report.from_buffer_copy(payload)))
    return b""


_HANDLERS: dict[int, Callable[[Call, Message, bytes], bytes]] = {
    Request.IOCTL: _ioctl,
    Request.MMAP: _mmap,
    Request.EVENT_PAGE: _event_page,
    Request.KERNEL: code.kernel,
    Request.UNIT: code.unit,
    Request.VERSION: code.version,
    Request.REPORT: _report,
    Request.RECALL: comgr.recall,
    Request.REMEMBER: comgr.remember,
}


def answer(call: Call, message: Message, payload: bytes) -> None:
    result, reply = 0, b""
    try:
        reply = _HANDLERS[message.kind](call._replace(node=message.value), message, payload)
    except OSError as error:
        result = -(error.errno or errno.EIO)
    except Error as error:
        call.system.has_failed = True
        call.connection.say(str(error))
        result = -errno.ENOEXEC
    unsaid, call.system.unsaid = call.system.unsaid, []
    for text in unsaid:
        call.connection.say(text)
    call.connection.order(Order.DONE, reply, value=result)
