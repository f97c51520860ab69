"""Requests for code: a digested descriptor, a unit for the first tier, a compiled version."""

import errno
import struct
from collections.abc import Iterator
from contextlib import suppress
from ctypes import sizeof

from pumice.binary.descriptor import DESCRIPTOR_SIZE, PRELOAD_PROLOGUE, Descriptor, Property
from pumice.driver.state.images import Loaded, Text
from pumice.driver.state.process import Call
from pumice.errors import Error
from pumice.isa.targets import Feature, Generation, Target
from pumice.native import abi
from pumice.native.uapi import MemoryFlag
from pumice.translate.cpu.analysis import speculation
from pumice.translate.cpu.workgroups.paths import usual_path
from pumice.translate.requests import Layout, Machine, Source

_USES_SCRATCH = 1  # in RSRC2
_BARE_WINDOWS = (1 << 12, 1 << 18, 1 << 24)
_MANY_MISSES, _MOST_KERNELS_PER_MISS = 16, 32
_MOST_BYTES_AHEAD = 8 << 20  # of code, which takes eight times that in the cache


def kernel(call: Call, message: abi.Message, payload: bytes) -> bytes:
    key = abi.CodeKey.from_buffer_copy(payload)
    return bytes(kernel_at(call, key, abi.Shader.from_buffer_copy(payload, sizeof(key))))


def kernel_at(call: Call, key: abi.CodeKey, shader: abi.Shader) -> abi.Kernel:
    target = call.system.gpu(key.gpu_id).target
    loaded = call.loaded_at(key.address, key.code_epoch)
    if shader.wave_size:
        descriptor = _descriptor_for(shader, target)
    else:
        descriptor = Descriptor.parse(call.connection.read(key.address, DESCRIPTOR_SIZE))
    if loaded.is_bare_and_the_runtimes:  # an amd_kernel_code_t, which has other flags in that place
        descriptor = descriptor._replace(preload=0)
    digested = digest_descriptor(descriptor, key.address, target)
    digested.is_internal = loaded.is_the_runtimes
    allocation = call.process.memory.containing(digested.entry)
    if allocation and _is_checked(call, loaded):
        allocation.kernels[digested.entry] = descriptor
    return digested


def _descriptor_for(shader: abi.Shader, target: Target) -> Descriptor:
    has_own_scratch = Feature.CDNA3 in target.features or target.generation >= Generation.GFX11
    if shader.rsrc2 & _USES_SCRATCH and not has_own_scratch:
        raise Error(f"on {target.name}, a kernel that PM4 launches cannot use scratch memory")
    properties = Property.WAVE32 * (shader.wave_size == 32)
    return Descriptor(0, 0, 0, 0, 0, shader.rsrc1, shader.rsrc2, properties, 0)


def digest_descriptor(descriptor: Descriptor, address: int, target: Target) -> abi.Kernel:
    user, free = descriptor.user_sgprs()
    preloaded, system = descriptor.preloaded_dwords, descriptor.system_sgprs(target)
    always_preloads = target.generation >= Generation.GFX125  # and has twice the room
    if max(free + len(preloaded), descriptor.user_sgpr_count(target)) > 16 << always_preloads:
        raise OSError(errno.EFAULT, "not a kernel descriptor")
    if descriptor.wave_size not in target.wave_sizes:
        raise Error(f"{target.name} has no waves of {descriptor.wave_size} lanes")
    *ids, info = (abi.NO_SGPR if number is None else number for number in system)
    has_prologue = bool(preloaded) and not always_preloads
    return abi.Kernel(
        entry=address + descriptor.entry_offset + PRELOAD_PROLOGUE * has_prologue,
        wave_size=descriptor.wave_size,
        mode=descriptor.mode,
        vgprs=descriptor.vgprs(target),
        preload_offset=preloaded.start,
        preload_count=len(preloaded),
        preload=free,
        id_count=descriptor.workitem_ids,
        packs_ids=target.packed_workitem_ids,
        has_ids_in_ttmps=target.generation >= Generation.GFX12,
        named_barriers=descriptor.named_barriers(target),
        scratch_descriptor=user.get(Property.SCRATCH_DESCRIPTOR, abi.NO_SGPR),
        dispatch_pointer=user.get(Property.DISPATCH_POINTER, abi.NO_SGPR),
        queue_pointer=user.get(Property.QUEUE_POINTER, abi.NO_SGPR),
        kernarg_pointer=user.get(Property.KERNARG_POINTER, abi.NO_SGPR),
        dispatch_id=user.get(Property.DISPATCH_ID, abi.NO_SGPR),
        scratch_size=user.get(Property.SCRATCH_SIZE, abi.NO_SGPR),
        workgroup_id=tuple(ids),
        workgroup_info=info,
    )


def machine(call: Call, gpu_id: int, address: int, wave_size: int) -> Machine:
    """What the code at an address is to be translated for."""
    config, home = call.system.config, call.process.memory.containing(address)
    is_exact = config.is_exact or bool(home and home.buffer.flags & MemoryFlag.EXACT)
    return Machine(call.system.gpu(gpu_id).target.isa, wave_size, config.hook, is_exact)


def _machine(call: Call, key: abi.CodeKey) -> Machine:
    return machine(call, key.gpu_id, key.address, key.wave_size)


def unit(call: Call, message: abi.Message, payload: bytes) -> bytes:
    key, translator = abi.CodeKey.from_buffer_copy(payload), call.system.translator
    if key.mode & abi.MODE_SHADOWED and not call.system.config.hook.startswith("check"):
        raise OSError(errno.EINVAL, "only the checker has shadow units")
    loaded = call.loaded_at(key.address, key.code_epoch)
    allocation = call.process.memory.containing(key.address)
    descriptor = allocation.kernels.get(key.address) if allocation else None
    for window in _BARE_WINDOWS:
        text = loaded.text_at(key.address, window)
        source = _source(call, key, text, descriptor)
        threaded = translator.threaded(source, text.digest)
        if loaded.image or abi.UnitHeader.from_buffer_copy(threaded.unit).code_size < window:
            break
    if unsent := [each for each in threaded.handlers if each not in call.process.handlers]:
        blobs = translator.handlers(source, unsent).items()
        records = (struct.pack("<Q", handler) + blob for handler, blob in blobs)
        call.connection.order(abi.Order.HANDLERS, b"".join(records))
        call.process.handlers.update(unsent)
    if _is_widely_used(translator.misses(text.digest), loaded, text):
        translator.translate_ahead(list(_kernels_in(call, key.gpu_id, loaded, text)), text.digest)
    return threaded.unit


def _source(call: Call, key: abi.CodeKey, text: Text, checked: Descriptor | None) -> Source:
    given = checked.given(call.system.gpu(key.gpu_id).target) if checked else (0, 0)
    return _source_at(call, key, text.code, key.address - text.address, given)


def _source_at(
    call: Call, key: abi.CodeKey, code: bytes, entry: int, given: tuple[int, int]
) -> Source:
    config = call.system.config
    is_watched = config.hook or config.tool or config.tallies or config.debugs
    return Source(_machine(call, key), code, entry, key.mode, given, may_reorder=not is_watched)


def _is_widely_used(misses: int, loaded: Loaded, text: Text) -> bool:
    """A test suite launches all of its kernels in the end, while a library's users launch few."""
    if misses < _MANY_MISSES or len(text.code) > _MOST_BYTES_AHEAD:
        return False
    return len(loaded.descriptors) <= misses * _MOST_KERNELS_PER_MISS


def _kernels_in(call: Call, gpu_id: int, loaded: Loaded, text: Text) -> Iterator[Source]:
    for address, descriptor in loaded.descriptors.items():
        with suppress(OSError, Error):  # which a launch will report
            kernel = digest_descriptor(descriptor, address, call.system.gpu(gpu_id).target)
            key = abi.CodeKey(kernel.entry, gpu_id, kernel.wave_size, kernel.mode)
            yield _source(call, key, text, descriptor if _is_checked(call, loaded) else None)


def _is_checked(call: Call, loaded: Loaded) -> bool:
    return call.system.config.hook.startswith("check") and not loaded.is_the_runtimes


def _variant(
    call: Call, head: abi.Profile | abi.TraceRequest, payload: bytes
) -> tuple[Source, Layout]:
    key, code = head.key, payload[-head.unit.code_size :]
    source = _source_at(call, key, code, -head.unit.code_offset, tuple(head.unit.given))
    lane_bits, ids = key.wave_size.bit_length() - 1, head.layout.strides[: head.layout.count]
    return source, tuple(tuple(strides[:lane_bits]) for strides in ids)


def trace(call: Call, message: abi.Message, payload: bytes) -> bytes:
    request = abi.TraceRequest.from_buffer_copy(payload)
    source, layout = _variant(call, request, payload)
    if not source.may_reorder or not (path := usual_path(request)):
        return b""
    workgroups = None if call.system.config.tier == abi.Tier.TRACED else request.untraced
    try:
        return call.system.translator.trace(source, layout, path, workgroups)
    except Error as error:
        call.system.warn(f"a kernel's waves are not compiled together, because {error}")
        return b""


def version(call: Call, message: abi.Message, payload: bytes) -> bytes:
    head = abi.Profile.from_buffer_copy(payload)
    blocks = head.unit.block_count
    counts = memoryview(payload)[sizeof(head) : len(payload) - head.unit.code_size].cast("I")
    runs, partial, refused = (counts[field : 3 * blocks : 3] for field in range(3))
    profile = speculation.Profile(
        runs, partial, refused, counts[3 * blocks :], head.unit.entry_block
    )
    source, layout = _variant(call, head, payload)
    config, translator = call.system.config, call.system.translator
    if head.unit.tally:
        for_profile = ("waves", "splits") * (config.tool == abi.Tool.PROFILE)
        source = source._replace(tallies=("lanes", "diverted", *for_profile))
    if config.debugs and not config.tool:  # the debugger watches only the first tier
        source = source._replace(machine=source.machine._replace(hook=""))
    if config.tier == abi.Tier.COMPILED:
        assumed = speculation.unprofiled(profile, config.stress)
        return translator.version_with(source, layout, assumed)
    if head.heat == abi.HEAT_COLD:
        return translator.latest_version(source, layout)
    if head.heat == abi.HEAT_WARM and not translator.warm(source, layout):
        return b""
    try:
        return translator.next_version(source, layout, profile)
    except Error as error:
        call.system.warn(f"a kernel stays in the slow tier, because {error}")
        return b""
