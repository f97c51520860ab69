"""The ioctls of a render node: as much as libdrm needs to open a device and name it."""

import errno
import struct
from itertools import product
from typing import Any

from pumice.driver.ioctls import tiling
from pumice.driver.ioctls.table import handles
from pumice.driver.state.gpu import CLOCK_KHZ, Gpu
from pumice.driver.state.memory import ADDRESS_LIMIT
from pumice.driver.state.process import Call
from pumice.native import uapi
from pumice.native.abi import PAGE

_ACCEL_WORKING, _VRAM_USAGE, _READ_REGISTER, _DEVICE, _MEMORY = 0x00, 0x10, 0x15, 0x16, 0x19
_ENGINE_COUNT, _FUSION = 0x03, 1
_CAPABILITIES = {0x05: 3, 0x13: 1, 0x14: 1}  # PRIME both ways; sync objects, with timelines


@handles(uapi.DRM_VERSION)
def _version(call: Call, args: Any) -> None:
    args.version_major, args.version_minor, args.version_patchlevel = 3, 57, 0
    for field, text in (("name", b"amdgpu"), ("date", b"0"), ("desc", b"Pumice")):
        if room := getattr(args, f"{field}_len"):
            call.connection.write(getattr(args, field), text[:room])
        setattr(args, f"{field}_len", len(text))


@handles(uapi.DRM_GET_CLIENT)
def _get_client(call: Call, args: Any) -> None:
    args.auth, args.pid, args.uid = 1, call.connection.pid, call.connection.uid


@handles(uapi.DRM_GET_CAP)
def _get_capability(call: Call, args: Any) -> None:
    args.value = _CAPABILITIES.get(args.capability, 0)


@handles(uapi.AMDGPU_INFO)
def _info(call: Call, args: Any) -> None:
    gpu = call.gpu
    if args.query == _ACCEL_WORKING:
        answer = struct.pack("<I", 1)
    elif args.query == _ENGINE_COUNT:  # work is submitted only through KFD
        answer = struct.pack("<I", 0)
    elif args.query == _READ_REGISTER:  # only Mesa uses any other than this one
        answer = struct.pack("<I", tiling.address_config(gpu.target))
    elif args.query == _DEVICE:
        answer = bytes(_device_info(gpu))
    elif args.query == _VRAM_USAGE:
        answer = struct.pack("<Q", gpu.vram_used)
    elif args.query == _MEMORY:
        vram = gpu.vram_size, gpu.vram_used
        heaps = vram, vram, (call.system.host_memory, call.process.pinned)
        answer = b"".join(struct.pack("<4Q", size, size, used, size) for size, used in heaps)
    else:
        call.system.warn(f"the AMDGPU_INFO query {args.query:#x} is not supported")
        raise OSError(errno.EINVAL, "no such query")
    size = min(args.return_size, PAGE)
    call.connection.write(args.return_pointer, answer[:size].ljust(size, b"\0"))


def _device_info(gpu: Gpu) -> Any:
    card = gpu.card
    engines, arrays = card.shader_engines // card.xccs, card.chip.arrays_per_engine
    info = uapi.DeviceInfo(
        device_id=gpu.target.device_id,
        external_rev=gpu.target.external_revision,
        pci_rev=gpu.target.pci_revision,
        family=gpu.target.family,
        ids_flags=_FUSION * gpu.target.is_apu,
        num_shader_engines=engines,
        num_shader_arrays_per_engine=arrays,
        gpu_counter_freq=CLOCK_KHZ,
        max_engine_clock=1000 * card.mhz,
        max_memory_clock=1000 * card.memory.mhz,
        cu_active_number=card.compute_units,
        virtual_address_offset=2 << 20,
        virtual_address_max=ADDRESS_LIMIT,
        virtual_address_alignment=PAGE,
        pte_fragment_size=2 << 20,
        gart_page_size=PAGE,
    )
    # The units of one XCC. The map has four rows, and further engines lie beside the first.
    for number, (engine, array) in enumerate(product(range(engines), range(arrays))):
        units = len(range(number, card.compute_units // card.xccs, engines * arrays))
        info.cu_bitmap[4 * (engine % 4) + engine // 4 * arrays + array] = (1 << units) - 1
    return info
