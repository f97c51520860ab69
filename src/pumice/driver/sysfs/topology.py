"""The files that ROCm reads to find its GPUs: the device nodes and KFD's part of sysfs."""

import os
import stat
from pathlib import Path

from pumice.driver.limits import usable_memory
from pumice.driver.state import gpu as shape
from pumice.driver.state.gpu import AMD, PCI_DOMAIN, Gpu
from pumice.isa.targets import Generation, Target
from pumice.native import abi

_TOPOLOGY = "sys/devices/virtual/kfd/kfd/topology"
_SYSTEM_HEAP, _VISIBLE_VRAM_HEAP, _HIDDEN_VRAM_HEAP = range(3)
_GPU_DATA_CACHE = 9
_PCIE_WITH_ATOMICS = {"type": 2, "weight": 20, "flags": 1}
# Shared virtual memory, and queue errors through the save area.
_CAPABILITIES, _SRAMECC, _DOORBELL_TYPE = 1 << 27 | 1 << 29, 1 << 26, 1 << 12
_REVISION_1 = 1 << 22  # Debian's ROCr hands it to addrlib, which knows no RDNA APU of revision 0

_Properties = dict[str, int]


def write_topology(root: Path, gpus: list[Gpu]) -> None:
    _device_node(root / "dev/kfd", abi.KFD_NODE)
    _write(root / "sys/module/amdgpu/initstate", "live")
    _write(root / _TOPOLOGY / "generation_id", "1")
    platform = {"platform_oem": 0, "platform_id": 0, "platform_rev": 0}
    _properties(root / _TOPOLOGY / "system_properties", platform)
    (root / "sys/class").mkdir()
    (root / "sys/class/kfd").symlink_to("../devices/virtual/kfd")
    (root / "sys/dev/char").mkdir(parents=True)
    for gpu in gpus:
        _gpu(root, gpu)
    _cpu(root, gpus)


def add_gpu(root: Path, gpu: Gpu, others: list[Gpu]) -> None:
    _gpu(root, gpu)
    _cpu(root, [*others, gpu])
    _write(root / _TOPOLOGY / "generation_id", str(gpu.index + 2))


def _cpu(root: Path, gpus: list[Gpu]) -> None:
    cpu = {"cpu_cores_count": os.cpu_count() or 1, "simd_count": 0, "cpu_core_id_base": 0}
    bank = {"heap_type": _SYSTEM_HEAP, "size_in_bytes": min(usable_memory(), 1 << 40), "width": 64}
    # ROCm touches a GPU's VRAM if the CPU has a link to it, whatever the kind of heap.
    links = [_link(0, gpu.node) for gpu in gpus if gpu.shows_vram]
    _node(root, 0, 0, cpu, mem_banks=[bank], caches=[], io_links=links)


def _gpu(root: Path, gpu: Gpu) -> None:
    _device_node(root / f"dev/dri/renderD{gpu.render_minor}", gpu.render_minor)
    # libdrm tells GPUs apart by the name of the card that lies beside the render node.
    for name in (f"card{gpu.index}", f"renderD{gpu.render_minor}"):
        (root / f"sys/{gpu.device_path}/drm/{name}").mkdir(parents=True)
    node = root / f"sys/dev/char/226:{gpu.render_minor}"
    node.mkdir()
    (node / "device").symlink_to(f"../../../{gpu.device_path}")
    first_simd = 0x8000_0000 + (gpu.index << 12)
    properties = {
        "cpu_cores_count": 0,
        "simd_count": gpu.compute_units * gpu.simds_per_unit,
        "simd_id_base": first_simd,
        "max_waves_per_simd": gpu.waves_per_simd,
        "lds_size_in_kb": gpu.target.lds_size >> 10,
        "num_gws": shape.GWS_RESOURCES * (gpu.target.generation > Generation.GFX8),
        "wave_front_size": gpu.target.wave_sizes[0],
        "array_count": shape.SHADER_ENGINES,
        "simd_arrays_per_engine": 1,
        "cu_per_simd_array": gpu.compute_units // shape.SHADER_ENGINES,
        "simd_per_cu": gpu.simds_per_unit,
        "max_slots_scratch_cu": 32,
        "gfx_target_version": gpu.target.version,
        "vendor_id": AMD,
        "device_id": gpu.target.device_id,
        "location_id": gpu.node << 8,
        "domain": PCI_DOMAIN,
        "hive_id": 0,
        "drm_render_minor": gpu.render_minor,
        "num_sdma_engines": 2,
        "num_sdma_queues_per_engine": 8,
        "num_cp_queues": 24,
        "max_engine_clk_fcompute": shape.ENGINE_MHZ,
        "fw_version": _firmware(gpu.target),
        "capability": _CAPABILITIES
        | _SRAMECC * gpu.target.sramecc
        | _REVISION_1 * (gpu.target.is_apu and gpu.target.generation >= Generation.GFX10)
        | _DOORBELL_TYPE * (1 if gpu.target.generation is Generation.GFX8 else 2),
        "unique_id": gpu.unique_id,
    }
    heap = _VISIBLE_VRAM_HEAP if gpu.shows_vram else _HIDDEN_VRAM_HEAP
    bank = {"heap_type": heap, "size_in_bytes": gpu.vram_size, "width": 256}
    banks, links = [bank | {"mem_clk_max": shape.MEMORY_MHZ}], [_link(gpu.node, 0)]
    cache = {"processor_id_low": first_simd, "cache_line_size": 64, "type": _GPU_DATA_CACHE}
    caches = [cache | {"level": level, "size": kib} for level, kib in ((1, 16), (2, 4096))]
    _node(root, gpu.node, gpu.gpu_id, properties, mem_banks=banks, caches=caches, io_links=links)


def _firmware(target: Target) -> int:
    """ROCr says that code has changed only to gfx8 firmware from 685 on, and from some version on
    it expects gfx942's and gfx950's to give scratch back."""
    return {"gfx803": 730, "gfx950": 20}.get(target.name, 100)


def _link(start: int, end: int) -> _Properties:
    bandwidth = {"min_bandwidth": 0, "max_bandwidth": 32000}
    return {"node_from": start, "node_to": end, **_PCIE_WITH_ATOMICS, **bandwidth}


def _node(
    root: Path, number: int, gpu_id: int, properties: _Properties, **parts: list[_Properties]
) -> None:
    directory = root / _TOPOLOGY / "nodes" / str(number)
    _write(directory / "gpu_id", str(gpu_id))
    counts = {f"{name}_count": len(items) for name, items in parts.items()}
    _properties(directory / "properties", properties | counts)
    (directory / "p2p_links").mkdir(exist_ok=True)  # with no count, the thunk derives them
    for name, items in parts.items():
        (directory / name).mkdir(exist_ok=True)
        for index, item in enumerate(items):
            _properties(directory / name / str(index) / "properties", item)


def _properties(path: Path, properties: _Properties) -> None:
    _write(path, "\n".join(f"{name} {value}" for name, value in properties.items()))


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text + "\n")


def _device_node(path: Path, node: int) -> None:
    """`native/preload/paths.c` knows a node by its sticky bit, and which one by its size."""
    _write(path, " " * (node - 1))
    path.chmod(stat.S_ISVTX | 0o600)
