"""The files that ROCm reads to find its GPUs: the device nodes and KFD's part of sysfs."""

import os
import stat
from pathlib import Path

from pumice.driver.limits import usable_memory
from pumice.driver.state.gpu import AMD, GWS_RESOURCES, PCI_DOMAIN, Gpu
from pumice.isa.targets import Generation, Target
from pumice.native import abi

_TOPOLOGY = "sys/devices/virtual/kfd/kfd/topology"
_SYSTEM_HEAP, _VISIBLE_VRAM_HEAP, _HIDDEN_VRAM_HEAP = range(3)
_GPU_DATA_CACHE = 9
_PCIE_WITH_ATOMICS = {"type": 2, "weight": 20, "flags": 1}
# Shared virtual memory, and queue errors through the save area.
_CAPABILITIES, _SRAMECC, _DOORBELL_TYPE = 1 << 27 | 1 << 29, 1 << 26, 1 << 12
_REVISION_1 = 1 << 22
# What Linux lists for each node and part, in its order. rocprofiler-sdk misses any that is absent.
_NAMES = {
    "node": "cpu_cores_count simd_count mem_banks_count caches_count io_links_count "
    "cpu_core_id_base simd_id_base max_waves_per_simd lds_size_in_kb gds_size_in_kb num_gws "
    "wave_front_size array_count simd_arrays_per_engine cu_per_simd_array simd_per_cu "
    "max_slots_scratch_cu gfx_target_version vendor_id device_id location_id domain "
    "drm_render_minor hive_id num_sdma_engines num_sdma_xgmi_engines num_sdma_queues_per_engine "
    "num_cp_queues max_engine_clk_ccompute",
    "mem_banks": "heap_type size_in_bytes flags width mem_clk_max",
    "caches": "processor_id_low level size cache_line_size cache_lines_per_tag association "
    "latency type",
    "io_links": "type version_major version_minor node_from node_to weight min_latency "
    "max_latency min_bandwidth max_bandwidth recommended_transfer_size "
    "recommended_sdma_engine_id_mask flags",
}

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
    cpu = {"cpu_cores_count": os.cpu_count() or 1}
    bank = {"heap_type": _SYSTEM_HEAP, "size_in_bytes": min(usable_memory(), 1 << 40), "width": 64}
    # ROCm touches a GPU's VRAM if the CPU has a link to it, whatever the kind of heap.
    links = [_link(0, gpu.node) for gpu in gpus if gpu.shows_vram]
    _node(root, 0, 0, "", cpu, mem_banks=[bank], caches=[], io_links=links)


def _gpu(root: Path, gpu: Gpu) -> None:
    _device_node(root / f"dev/dri/renderD{gpu.render_minor}", gpu.render_minor)
    # libdrm tells GPUs apart by the name of the card that lies beside the render node.
    for name in (f"card{gpu.index}", f"renderD{gpu.render_minor}"):
        (root / f"sys/{gpu.device_path}/drm/{name}").mkdir(parents=True, exist_ok=True)
    node = root / f"sys/dev/char/226:{gpu.render_minor}"
    if not node.exists():  # it does if this GPU takes another's place
        node.mkdir()
        (node / "device").symlink_to(f"../../../{gpu.device_path}")
    card, chip, first_simd = gpu.card, gpu.card.chip, 0x8000_0000 + (gpu.index << 12)
    properties = {
        "simd_count": card.compute_units * gpu.simds_per_unit,
        "simd_id_base": first_simd,
        "max_waves_per_simd": chip.waves_per_simd,
        "lds_size_in_kb": gpu.target.lds_size >> 10,
        "num_gws": GWS_RESOURCES * (gpu.target.generation > Generation.GFX8),
        "wave_front_size": gpu.target.wave_sizes[0],
        "array_count": card.shader_engines * chip.arrays_per_engine,
        "simd_arrays_per_engine": chip.arrays_per_engine,
        "cu_per_simd_array": chip.units_per_array,
        "simd_per_cu": gpu.simds_per_unit,
        "max_slots_scratch_cu": 32,
        "gfx_target_version": gpu.target.version,
        "vendor_id": AMD,
        "device_id": gpu.target.device_id,
        "location_id": gpu.node << 8,
        "domain": PCI_DOMAIN,
        "drm_render_minor": gpu.render_minor,
        "num_sdma_engines": 2,
        "num_sdma_queues_per_engine": 8,
        "num_cp_queues": 24,
        "max_engine_clk_fcompute": card.mhz,
        "local_mem_size": 0,
        "fw_version": chip.mec_firmware,
        "capability": _capabilities(gpu.target),
        "capability2": 0,
        "debug_prop": 0,
        "sdma_fw_version": chip.sdma_firmware,
        "unique_id": gpu.unique_id,
        "num_xcc": card.xccs,
    }
    bank = {
        "heap_type": _VISIBLE_VRAM_HEAP if gpu.shows_vram else _HIDDEN_VRAM_HEAP,
        "size_in_bytes": gpu.vram_size,
        "width": card.memory.width,
        "mem_clk_max": card.memory.mhz,
    }
    cache = {
        "processor_id_low": first_simd,
        "cache_line_size": gpu.target.cache_line,
        "type": _GPU_DATA_CACHE,
    }
    levels = enumerate((chip.l1, chip.l2 << 10, card.l3 << 10), 1)
    caches = [cache | {"level": level, "size": kib} for level, kib in levels if kib]
    parts = {"mem_banks": [bank], "caches": caches, "io_links": [_link(gpu.node, 0)]}
    _node(root, gpu.node, gpu.gpu_id, gpu.target.name, properties, **parts)


def _capabilities(target: Target) -> int:
    # Debian's ROCr hands the revision to addrlib, which knows no RDNA APU of revision 0.
    is_rdna_apu = target.is_apu and target.generation >= Generation.GFX10
    return (
        _CAPABILITIES
        | _SRAMECC * target.sramecc
        | _REVISION_1 * (is_rdna_apu or target.name == "gfx942")
        | _DOORBELL_TYPE * (1 if target.generation is Generation.GFX8 else 2)
    )


def _link(start: int, end: int) -> _Properties:
    return {"node_from": start, "node_to": end, "max_bandwidth": 32000, **_PCIE_WITH_ATOMICS}


def _node(
    root: Path, number: int, gpu_id: int, name: str, own: _Properties, **parts: list[_Properties]
) -> None:
    directory = root / _TOPOLOGY / "nodes" / str(number)
    _write(directory / "gpu_id", str(gpu_id))
    _write(directory / "name", name)
    counts = {f"{kind}_count": len(items) for kind, items in parts.items()}
    _properties(directory / "properties", _zeros("node") | own | counts)
    (directory / "p2p_links").mkdir(exist_ok=True)  # with no count, the thunk derives them
    for kind, items in parts.items():
        (directory / kind).mkdir(exist_ok=True)
        for index, item in enumerate(items):
            _properties(directory / kind / str(index) / "properties", _zeros(kind) | item)


def _zeros(kind: str) -> _Properties:
    return dict.fromkeys(_NAMES[kind].split(), 0)


def _properties(path: Path, properties: _Properties) -> None:
    _write(path, "\n".join(f"{name} {value}" for name, value in properties.items()))


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text + "\n")


def _device_node(path: Path, node: int) -> None:
    """`native/preload/paths.c` knows a node by its sticky bit, and which one by its size."""
    _write(path, " " * (node - 1))
    path.chmod(stat.S_ISVTX | 0o600)
