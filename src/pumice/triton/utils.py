"""What Triton calls a driver's utils: the GPU's properties, as HIP gives them, and loading."""

import os
from functools import cache
from typing import Any

from pumice.inspection.occupancy import registers
from pumice.runtime.api.device import Device
from pumice.runtime.api.kernel import Kernel
from pumice.runtime.api.module import Module


def open_device(target: str | None, **options: Any) -> Device:
    """The same one each time, so that the kernels that Triton has loaded on it are kept."""
    return _device(os.getpid(), target, **options)


@cache
def _device(pid: int, target: str | None, **options: Any) -> Device:
    return Device(target, **options)


class Utils:
    def __init__(self, device: Device) -> None:
        self._device = device

    def get_device_properties(self, device: object = None) -> dict[str, Any]:
        """Programs pass the index of their tensors' device, which means nothing here."""
        context = (device if isinstance(device, Device) else self._device)._context
        agent = context.gpu.agent
        units = 2 if agent.wave_size == 32 else 1  # HIP counts RDNA's workgroup processors
        return {
            "arch": agent.target,
            "warpSize": agent.wave_size,
            "multiprocessor_count": agent.compute_units // units,
            "max_threads_per_sm": agent.resident_waves
            // agent.compute_units
            * units
            * agent.wave_size,
            "max_shared_mem": agent.lds_size,
            "max_num_regs": registers(agent.target),
            "sm_clock_rate": agent.megahertz * 1000,
            "mem_clock_rate": agent.memory_megahertz * 1000,
            "mem_bus_width": agent.memory_width,
            "cooperativeLaunch": 1,
        }

    def load_binary(
        self, name: str, binary: bytes, lds_size: int, device: Device
    ) -> tuple[Module, Kernel, int, int, int]:
        module = device.load(binary)
        kernel = module[name]
        info = kernel._info
        return module, kernel, info.vgprs, info.scratch_size // 4, kernel.max_workgroup_size

    def unload_module(self, module: Module) -> None:
        """It frees itself."""
