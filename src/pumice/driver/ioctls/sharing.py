"""Memory that is seen at more than one place: IPC handles, dma-bufs, and virtual memory.

A buffer that is shared moves into a file in memory, and that file is also its dma-buf.
"""

import errno
import fcntl
import os
import re
import struct
from ctypes import c_int32, memmove
from pathlib import Path
from typing import Any

from pumice.driver.ioctls import sync_objects
from pumice.driver.ioctls.table import handles
from pumice.driver.state.gpu import Gpu
from pumice.driver.state.memory import Allocation, Buffer, check_range
from pumice.driver.state.process import Call, Mapping
from pumice.native import uapi
from pumice.native.abi import PAGE, Order
from pumice.native.uapi import MemoryFlag, PageFlag

_VA_MAP, _VA_UNMAP = 1, 2
_SET_METADATA, _GET_METADATA, _GET_CREATE_INFO = 1, 2, 0
_GTT_DOMAIN, _VRAM_DOMAIN = 2, 4
_METADATA = struct.Struct("<16xI256s4x")


def file_of(call: Call, allocation: Allocation) -> int:
    buffer = allocation.buffer
    if buffer.file is not None:
        return buffer.file
    if buffer.is_nvidia_memory:
        call.system.warn("with the CUDA back end, VRAM cannot be shared or mapped twice")
        raise OSError(errno.EPERM, "it is the NVIDIA GPU's memory")
    if not buffer.flags & (MemoryFlag.VRAM | MemoryFlag.GTT):
        raise OSError(errno.EPERM, "it is not the driver's memory")
    # The name lets the file be imported after every handle to its buffer has gone.
    name = f"pumice-buffer-{buffer.gpu.gpu_id}-{buffer.flags}"
    file = os.memfd_create(name, os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING)
    try:
        os.ftruncate(file, buffer.size + -buffer.size % PAGE)
        fcntl.fcntl(file, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW)
        if allocation.viewed:
            size = allocation.viewed + -allocation.viewed % PAGE
            call.connection.order(
                Order.MOVE_TO_FILE, address=allocation.address, size=size, file=file
            )
            call.connection.answer()
        elif allocation.address:
            _view(call, allocation.address, allocation.size, file)
    except BaseException:
        os.close(file)
        raise
    buffer.file = file
    call.system.shared_buffers[os.fstat(file).st_ino] = buffer
    return file


def _view(
    call: Call, address: int, size: int, file: int | None, offset: int = 0, writable: bool = True
) -> None:
    payload = struct.pack("<Q", offset)
    call.connection.order(
        Order.VIEW_FILE, payload, value=writable, address=address, size=size, file=file
    )
    call.connection.answer()


def _buffer_behind(call: Call, descriptor: int) -> Buffer:
    file = call.connection.take_file(c_int32(descriptor).value)
    try:
        status, link = os.fstat(file), Path(f"/proc/self/fd/{file}").readlink()
        if not (named := re.match(r"/memfd:pumice-buffer-(\d+)-(\d+) ", str(link))):
            raise OSError(errno.EINVAL, "not a dma-buf")
        if buffer := call.system.shared_buffers.get(status.st_ino):
            return buffer
        buffer = Buffer(call.system.gpu(int(named[1])), status.st_size, int(named[2]))
        buffer.file = os.dup(file)
        return call.system.shared_buffers.setdefault(status.st_ino, buffer)
    finally:
        os.close(file)


def _import(call: Call, buffer: Buffer, address: int) -> Allocation:
    check_range(address, buffer.size)
    allocation = call.allocate(buffer, address)
    try:
        if address:
            _view(call, address, buffer.size, buffer.file)
    except OSError:
        call.free(allocation)
        raise
    return allocation


@handles(uapi.IPC_EXPORT_HANDLE)
def _export_handle(call: Call, args: Any) -> None:
    allocation = call.process.memory.find(args.handle)
    file_of(call, allocation)
    buffer = allocation.buffer
    # The thunk's own flags come back on import, so they travel in the name.
    buffer.ipc_name = buffer.ipc_name or os.urandom(12)
    call.system.shared_buffers[buffer.ipc_name] = buffer
    args.share_handle[:] = *struct.unpack("<3I", buffer.ipc_name), args.flags


@handles(uapi.IPC_IMPORT_HANDLE)
def _import_handle(call: Call, args: Any) -> None:
    buffer = call.system.shared_buffers.get(bytes(args.share_handle)[:12])
    if not buffer:
        raise OSError(errno.EINVAL, "no such handle, or its memory was freed")
    allocation = _import(call, buffer, args.va_addr)
    args.handle, args.mmap_offset = allocation.handle, allocation.mmap_offset
    args.gpu_id, args.flags = buffer.gpu.gpu_id, args.share_handle[3]


@handles(uapi.EXPORT_DMABUF)
def _export_dmabuf(call: Call, args: Any) -> None:
    file = file_of(call, call.process.memory.find(args.handle))
    args.dmabuf_fd = call.connection.give_file(file, bool(args.flags & os.O_CLOEXEC))


@handles(uapi.GET_DMABUF_INFO)
def _get_dmabuf_info(call: Call, args: Any) -> None:
    buffer = _buffer_behind(call, args.dmabuf_fd)
    size, data = _METADATA.unpack(buffer.metadata.ljust(_METADATA.size, b"\0"))
    if args.metadata_ptr and size:
        if args.metadata_size < size:
            raise OSError(errno.EINVAL, "no room for the metadata")
        call.connection.write(args.metadata_ptr, data[:size])
    args.size, args.gpu_id, args.metadata_size = buffer.size, buffer.gpu.gpu_id, size
    args.flags = buffer.flags & (MemoryFlag.VRAM | MemoryFlag.GTT | MemoryFlag.PUBLIC)


@handles(uapi.IMPORT_DMABUF)
def _import_dmabuf(call: Call, args: Any) -> None:
    call.system.gpu(args.gpu_id)
    args.handle = _import(call, _buffer_behind(call, args.dmabuf_fd), args.va_addr).handle


@handles(uapi.DRM_PRIME_FD_TO_HANDLE)
def _fd_to_handle(call: Call, args: Any) -> None:
    buffer, known = _buffer_behind(call, args.fd), call.process.gem_handles
    if (call.node, buffer) not in known:
        known[call.node, buffer] = call.allocate(buffer, 0)
    args.handle = known[call.node, buffer].handle


@handles(uapi.DRM_PRIME_HANDLE_TO_FD)
def _handle_to_fd(call: Call, args: Any) -> None:
    file = file_of(call, call.process.memory.find(args.handle, call.node))
    args.fd = call.connection.give_file(file, bool(args.flags & os.O_CLOEXEC))


@handles(uapi.DRM_GEM_CLOSE)
def _gem_close(call: Call, args: Any) -> None:
    allocation, gpu = call.process.memory.find(args.handle, call.node), call.gpu
    for address in list(allocation.places):
        _unmap(call, gpu, address)
    del call.process.gem_handles[call.node, allocation.buffer]
    call.free(allocation)


@handles(uapi.AMDGPU_GEM_MMAP)
def _gem_mmap(call: Call, args: Any) -> None:
    """The handle comes in where the offset goes out."""
    args.addr_ptr = call.process.memory.find(args.addr_ptr & 0xFFFF_FFFF, call.node).mmap_offset


@handles(uapi.AMDGPU_GEM_METADATA)
def _gem_metadata(call: Call, args: Any) -> None:
    buffer = call.process.memory.find(args.handle, call.node).buffer
    size, data = _METADATA.unpack(bytes(args.data))
    if args.op == _GET_METADATA:
        memmove(args.data, buffer.metadata.ljust(_METADATA.size, b"\0"), _METADATA.size)
    elif args.op == _SET_METADATA and size <= len(data):
        buffer.metadata = bytes(args.data)
    else:
        raise OSError(errno.EINVAL, "not metadata")


@handles(uapi.AMDGPU_GEM_OP)
def _gem_op(call: Call, args: Any) -> None:
    buffer = call.process.memory.find(args.handle, call.node).buffer
    if args.op != _GET_CREATE_INFO:
        raise OSError(errno.EINVAL, "a shared buffer stays where it is")
    domain = _VRAM_DOMAIN if buffer.flags & MemoryFlag.VRAM else _GTT_DOMAIN
    call.connection.write(args.value, bytes(uapi.GemCreateInfo(buffer.size, PAGE, domain)))


@handles(uapi.AMDGPU_GEM_VA)
def _gem_va(call: Call, args: Any) -> None:
    allocation, gpu = call.process.memory.find(args.handle, call.node), call.gpu
    if timeline := args.vm_timeline_syncobj_out:
        sync_objects.point_of(call, timeline)
    if args.operation == _VA_MAP:
        mapping = Mapping(allocation, args.offset_in_bo, args.map_size, args.flags)
        _map(call, gpu, args.va_address, mapping)
    elif args.operation != _VA_UNMAP:
        call.system.warn(f"the GEM_VA operation {args.operation} is not supported")
        raise OSError(errno.EINVAL, "no such operation")
    elif args.va_address in allocation.places:
        _unmap(call, gpu, args.va_address)
    else:
        raise OSError(errno.ENOENT, "not mapped there")
    if timeline:
        sync_objects.signal(call, timeline, args.vm_timeline_point)


def _map(call: Call, gpu: Gpu, address: int, mapping: Mapping) -> None:
    """The GPUs and the CPU have one view between them, which is writable if any may write."""
    check_range(address, mapping.size)
    buffer, others = mapping.owner.buffer, call.process.mappings.get(address, {})
    end = mapping.offset + mapping.size
    if not address or mapping.offset % PAGE or end > buffer.size + -buffer.size % PAGE:
        raise OSError(errno.EINVAL, "not part of the buffer")
    if gpu in others or any(each.owner.buffer is not buffer for each in others.values()):
        raise OSError(errno.EINVAL, "the address is taken")
    mappings = others | {gpu: mapping}
    writable = any(
        each.flags & PageFlag.WRITEABLE or each.owner.viewed for each in mappings.values()
    )
    _view(call, address, mapping.size, buffer.file, mapping.offset, writable)
    call.process.mappings[address] = mappings
    mapping.owner.places.add(address)
    if mapping.is_accessible:
        call.change_pages(Order.MAP, gpu, address, mapping.size)


def _unmap(call: Call, gpu: Gpu, address: int) -> None:
    mappings = call.process.mappings[address]
    mapping = mappings.pop(gpu)
    mapping.owner.places.remove(address)
    if mapping.is_accessible:
        call.change_pages(Order.UNMAP, gpu, address, mapping.size)
    if not mappings:
        del call.process.mappings[address]
        _view(call, address, mapping.size, None)
