"""One GPU as the driver describes it."""

from pumice.driver.config import Config
from pumice.isa.cards import Card, Memory
from pumice.isa.targets import Generation, Target, find_target

CLOCK_KHZ = 100_000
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
        self.simds_per_unit = 2 if Generation.GFX10 <= target.generation <= Generation.GFX12 else 4
        self.card = target.model if target.is_card else _small(target.model, self.simds_per_unit)
        if config.nvidia_gpu:
            # A multiprocessor holds as many waves as two units. A cooperative grid must fit, and
            # printf needs room for all.
            self.card = _small(self.card, self.simds_per_unit, 2 * config.nvidia_gpu[0])
        self.shows_vram = not config.nvidia_gpu or target.is_apu
        fitted = target.is_card and not config.is_vram_chosen and target.model.memory.size << 30
        self.vram_size = min(config.vram, fitted or config.vram)
        self.vram_used = 0
        self.unique_id = int.from_bytes(b"pumice\0") << 8 | index
        self.pci_address = f"{PCI_DOMAIN:04x}:{self.node:02x}:00.0"
        self.device_path = f"devices/pci{PCI_DOMAIN:04x}:00/{self.pci_address}"  # in sysfs

    @property
    def resident_waves(self) -> int:
        return self.card.compute_units * self.simds_per_unit * self.card.chip.waves_per_simd


def _small(card: Card, simds_per_unit: int, units: int = 16) -> Card:
    """With the card's identifiers and firmware. Libraries size their launches by the rest."""
    chip = card.chip._replace(
        arrays_per_engine=1,
        units_per_array=units // 2,
        waves_per_simd=32 // simds_per_unit,
        l1=16,
        l2=4,
    )
    return Card(
        card.name,
        chip,
        card.device_id,
        card.pci_revision,
        compute_units=units,
        shader_engines=2,
        mhz=1700,
        l3=0,
        memory=Memory(0, 256, 1000),
    )


def make_gpus(config: Config) -> list[Gpu]:
    return [Gpu(n, find_target(name), config) for n, name in enumerate(config.targets)]
