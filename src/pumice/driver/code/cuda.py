"""The driver's side of the NVIDIA back end: which memory is that GPU's, and kernels as PTX."""

import errno
from array import array
from contextlib import suppress
from ctypes import sizeof

from pumice.binary.names import demangle
from pumice.driver.code import units
from pumice.driver.nvidia import NvidiaGpu
from pumice.driver.state.images import Text
from pumice.driver.state.memory import Allocation
from pumice.driver.state.process import Call
from pumice.native import abi
from pumice.native.uapi import MemoryFlag
from pumice.translate.cuda import abi as cuda_abi
from pumice.translate.requests import Source

REQUEST_SIZE = sizeof(cuda_abi.Request)
_MOST_SCRATCH, _SCRATCH_GRANULE = 1 << 18, 32
_BARE_WINDOW, _MOST_SEARCHED = 1 << 16, 1 << 22


def _change(call: Call, change: int, address: int, size: int) -> int:
    call.connection.order(abi.Order.BACKEND, value=change, address=address, size=size)
    return call.connection.answer()[0]


def allocate(call: Call, allocation: Allocation) -> None:
    """Put VRAM on the NVIDIA GPU. An APU's stays with the host, which reaches it freely."""
    buffer = allocation.buffer
    is_wanted = buffer.flags & MemoryFlag.VRAM and not buffer.gpu.target.is_apu
    if call.system.config.nvidia_gpu and is_wanted and allocation.address:
        try:
            answer = _change(call, cuda_abi.CHANGE_ALLOCATE, allocation.address, allocation.size)
        except OSError:
            call.free(allocation)
            raise
        buffer.is_nvidia_memory = bool(answer)


def free(call: Call, allocation: Allocation) -> None:
    if allocation.buffer.is_nvidia_memory:
        _change(call, cuda_abi.CHANGE_FREE, allocation.address, allocation.size)


def forget(call: Call, address: int, size: int) -> None:
    """Shared memory that the process has unmapped."""
    if call.system.config.nvidia_gpu:
        _change(call, cuda_abi.CHANGE_FORGET, address, size)


def cooperate(call: Call, queue: int, is_wanted: bool) -> None:
    """ROCm asks for GWS for the one queue that takes its cooperative launches."""
    if call.system.config.nvidia_gpu:
        _change(call, cuda_abi.CHANGE_COOPERATE, queue, is_wanted)


def _pointed_to(call: Call, text: Text) -> bytes:
    """The offsets of the functions in the tables, virtual or not, that follow the code."""
    allocation, start = call.process.memory.containing(text.address), text.address + len(text.code)
    assert allocation
    start += -start % 8
    size = min(max(allocation.address + allocation.size - start, 0), _MOST_SEARCHED) & -8
    words = memoryview(call.connection.read(start, size)).cast("Q")
    offsets, inside = {each - text.address for each in words}, range(0, len(text.code), 4)
    return array("I", sorted(each for each in offsets if each in inside)).tobytes()


def _is_given_other_code(call: Call, request: cuda_abi.Request, own: Text) -> bool:
    """Whether an argument points to a function of another code object, as a callback does."""
    pointers = request.variant.pointers
    values = memoryview(call.connection.read(request.kernarg, 8 * pointers.bit_length())).cast("Q")
    for address in (value for n, value in enumerate(values) if pointers >> n & 1):
        with suppress(OSError):
            loaded = call.loaded_at(address, request.key.code_epoch)
            if loaded.image and loaded.text_at(address, 0).address != own.address:
                return True
    return False


def kernel(call: Call, message: abi.Message, payload: bytes) -> bytes:
    request, config = cuda_abi.Request.from_buffer_copy(payload), call.system.config
    if not config.nvidia_gpu:
        raise OSError(errno.EINVAL, "no NVIDIA GPU")
    key, variant = request.key, request.variant
    start = units.kernel_at(call, key, abi.Shader())
    entry, start.entry = start.entry, 0  # the translation is the same wherever it is loaded
    loaded = call.loaded_at(entry, key.code_epoch)
    text = loaded.text_at(entry, _BARE_WINDOW)
    if not loaded.image:  # the size of its arguments is not known
        variant.pointers = variant.aligned = variant.on_host = variant.multiples = 0
    variant.resident *= not start.is_internal
    scratch = min(variant.scratch_size, _MOST_SCRATCH)
    variant.scratch_size = scratch + -scratch % _SCRATCH_GRANULE

    machine = units.machine(call, key.gpu_id, entry, start.wave_size)
    source = Source(machine, text.code, entry - text.address, start.mode)
    details = bytes(start), bytes(variant), NvidiaGpu(*config.nvidia_gpu).chip
    result = call.system.translator.ptx(source, text.digest, *details, b"")
    may_guess = isinstance(result, str) and not _is_given_other_code(call, request, text)
    if may_guess and (pointed_to := _pointed_to(call, text)):
        result = call.system.translator.ptx(source, text.digest, *details, pointed_to)
    symbol = call.process.kernel_symbols[key.address] = loaded.symbol_at(key.address)
    if isinstance(result, str):
        name = demangle(symbol.name.removesuffix(".kd")) if symbol else f"at {key.address:#x}"
        call.system.warn(f"kernel {name} runs on the CPU, because {result}")
        result = bytes(cuda_abi.Translation())
    head = cuda_abi.Translation.from_buffer_copy(result)
    head.entry, head.is_internal = entry, start.is_internal
    head.arguments *= bool(loaded.image)
    return bytes(head) + result[sizeof(head) :]
