"""The files that rocm-smi, amd-smi, lspci and libdrm read about a PCI device, written on demand."""

import shutil
import struct
import threading
from collections.abc import Iterator
from pathlib import Path

from pumice.driver.state.gpu import AMD, Gpu
from pumice.driver.state.process import Process, System
from pumice.isa.cards import Chip

_DISPLAY_CLASS = 0x038000
_BLOCKS = 11, 42, 108  # the hardware ids of GC, SDMA and NBIO
_HOST_DEVICES = Path("/sys/bus/pci/devices")
_lock = threading.Lock()
_written: dict[Path, bytes] = {}


def refresh(system: System) -> None:
    root = system.directory / "sys"
    with _lock:
        _write(root / "module/amdgpu/version", "pumice")
        for gpu in system.gpus:
            _describe(root, system, gpu)
        for device in _HOST_DEVICES.glob("*"):  # a listing of the bus is ours, and must show both
            _link(root / "bus/pci/devices" / device.name, str(device))
        _list_processes(root / "devices/virtual/kfd/kfd/proc", system)


def _describe(root: Path, system: System, gpu: Gpu) -> None:
    device = root / gpu.device_path
    if device / "vendor" not in _written:
        _link(root / "bus/pci/devices" / gpu.pci_address, f"../../../{gpu.device_path}")
        _link(device / "subsystem", "../../../bus/pci")
        _link(device / "driver", "../../../bus/pci/drivers/amdgpu")
        (root / "bus/pci/drivers/amdgpu").mkdir(parents=True, exist_ok=True)
        for node in (f"card{gpu.index}", f"renderD{gpu.render_minor}"):
            _link(root / "class/drm" / node, f"../../{gpu.device_path}/drm/{node}")
            _link(device / "drm" / node / "device", f"../../../{gpu.pci_address}")
    for name, content in _device_files(system, gpu):
        _write(device / name, content)


def _device_files(system: System, gpu: Gpu) -> Iterator[tuple[str, str | bytes]]:
    chip, revision = gpu.target.device_id, gpu.target.pci_revision
    for prefix in ("", "subsystem_"):
        yield f"{prefix}vendor", f"{AMD:#06x}"
        yield f"{prefix}device", f"{chip:#06x}"
    yield "revision", f"{revision:#04x}"
    yield "class", f"{_DISPLAY_CLASS:#08x}"
    header = struct.pack("<HH4xI32xHH16x", AMD, chip, _DISPLAY_CLASS << 8 | revision, AMD, chip)
    yield "config", header
    yield "uevent", f"DRIVER=amdgpu\nPCI_ID={AMD:04X}:{chip:04X}\nPCI_SLOT_NAME={gpu.pci_address}"
    yield "unique_id", f"{gpu.unique_id:016x}"
    yield "product_name", gpu.target.card
    yield "numa_node", "0"
    yield "irq", "0"
    yield "resource", "\n".join([" ".join([f"{0:#018x}"] * 3)] * 7)  # six BARs and a ROM, all unset
    if gpu.card.xccs > 1:  # all in one partition
        yield "current_compute_partition", "SPX"
        yield "current_memory_partition", "NPS1"
    yield from _versions(gpu.card.chip)
    pinned = sum(process.pinned for process in list(system.processes.values()))
    for heap, total, used in (
        ("vram", gpu.vram_size, gpu.vram_used),
        ("vis_vram", gpu.vram_size, gpu.vram_used),
        ("gtt", system.host_memory, pinned),
    ):
        yield f"mem_info_{heap}_total", str(total)
        yield f"mem_info_{heap}_used", str(used)


def _versions(chip: Chip) -> Iterator[tuple[str, str]]:
    for engine, version in (("mec", chip.mec_firmware), ("sdma", chip.sdma_firmware)):
        yield f"fw_version/{engine}_fw_version", f"{version:#010x}"
    for block, text in zip(_BLOCKS, chip.versions.split(), strict=False):
        for part, number in zip(("major", "minor", "revision"), text.split("."), strict=True):
            yield f"ip_discovery/die/0/{block}/0/{part}", number


def _list_processes(directory: Path, system: System) -> None:
    users = {str(each.pid): each for each in list(system.processes.values()) if _uses_a_gpu(each)}
    directory.mkdir(exist_ok=True)
    for ended in [each for each in directory.iterdir() if each.name not in users]:
        for file in ended.rglob("*"):
            _written.pop(file, None)
        shutil.rmtree(ended)
    for name, process in users.items():
        _write(directory / name / "pasid", str(process.number))
        for gpu in system.gpus:
            _write(directory / name / f"vram_{gpu.gpu_id}", str(process.tenant.sizes[gpu]))
            _write(directory / name / f"sdma_{gpu.gpu_id}", "0")
            _write(directory / name / f"stats_{gpu.gpu_id}/cu_occupancy", "0")
        for number, gpu in enumerate(list(process.page_tables)):
            _write(directory / name / f"queues/{number}/gpuid", str(gpu.gpu_id))


def _uses_a_gpu(process: Process) -> bool:
    return bool(process.page_tables or process.tenant.held)


def _write(path: Path, content: str | bytes) -> None:
    """Whole or not at all, since another tool may be reading."""
    data = f"{content}\n".encode() if isinstance(content, str) else content
    if _written.get(path) != data:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(".draft")
        draft.write_bytes(data)
        draft.replace(path)
        _written[path] = data


def _link(path: Path, target: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.is_symlink():
        path.symlink_to(target)
