"""One GPU as the driver describes it. It is small, since libraries size their launches by it."""

import errno
import threading

from pumice.driver.config import Config, usable_memory
from pumice.isa.targets import Generation, Target, find_target

COMPUTE_UNITS, SHADER_ENGINES = 16, 2
ENGINE_MHZ, MEMORY_MHZ, CLOCK_KHZ = 1700, 1000, 100_000
FIRST_RENDER_MINOR = 128
_MOST_VRAM = 64 << 30


class Gpu:
    def __init__(self, index: int, target: Target, vram_size: int) -> None:
        self.target = target
        self.index = index
        self.node = index + 1  # node 0 is the CPU
        self.gpu_id = 0x5000 + index
        self.render_minor = FIRST_RENDER_MINOR + index
        self.simds_per_unit, self.waves_per_simd = (
            (2, 16) if target.generation >= Generation.GFX10 else (4, 8)
        )
        self.vram_size = vram_size
        self.vram_used = 0
        self._lock = threading.Lock()

    @property
    def resident_waves(self) -> int:
        return COMPUTE_UNITS * self.simds_per_unit * self.waves_per_simd

    def charge(self, size: int) -> None:
        """Account for VRAM, which all processes share. A negative size gives it back."""
        with self._lock:
            if self.vram_used + size > self.vram_size:
                raise OSError(errno.ENOMEM, "VRAM is full")
            self.vram_used += size


def make_gpus(config: Config) -> list[Gpu]:
    """Each has half of the host's memory as VRAM, backed only as it is touched."""
    vram_size = min(usable_memory() // 2 >> 26 << 26, _MOST_VRAM)
    return [Gpu(n, find_target(name), vram_size) for n, name in enumerate(config.targets)]
