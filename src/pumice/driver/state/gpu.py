"""One GPU as the driver describes it. It is small, since libraries size their launches by it."""

from pumice.driver.config import Config
from pumice.isa.targets import Generation, Target, find_target

COMPUTE_UNITS, SHADER_ENGINES = 16, 2
ENGINE_MHZ, MEMORY_MHZ, CLOCK_KHZ = 1700, 1000, 100_000
FIRST_RENDER_MINOR, FIRST_GPU_ID = 128, 0x5000
GWS_RESOURCES = 64
AMD, PCI_DOMAIN = 0x1002, 0xF0  # `native/preload/paths.c` knows the domain


class Gpu:
    def __init__(self, index: int, target: Target, config: Config) -> None:
        self.target = target
        self.index = index
        self.node = index + 1  # node 0 is the CPU
        self.gpu_id = FIRST_GPU_ID + index
        self.render_minor = FIRST_RENDER_MINOR + index
        is_rdna = target.generation >= Generation.GFX10
        self.simds_per_unit, self.waves_per_simd = (2, 16) if is_rdna else (4, 8)
        # An NVIDIA multiprocessor holds as many waves as two units, and printf needs room for all.
        self.compute_units = 2 * config.nvidia_gpu[0] if config.nvidia_gpu else COMPUTE_UNITS
        self.shows_vram = not config.nvidia_gpu or target.is_apu
        self.vram_size = config.vram
        self.vram_used = 0
        self.unique_id = int.from_bytes(b"pumice\0") << 8 | index
        self.pci_address = f"{PCI_DOMAIN:04x}:{self.node:02x}:00.0"
        self.device_path = f"devices/pci{PCI_DOMAIN:04x}:00/{self.pci_address}"  # in sysfs

    @property
    def resident_waves(self) -> int:
        return self.compute_units * self.simds_per_unit * self.waves_per_simd


def make_gpus(config: Config) -> list[Gpu]:
    return [Gpu(n, find_target(name), config) for n, name in enumerate(config.targets)]
