"""The GPUs that Pumice can be."""

from dataclasses import dataclass
from enum import IntEnum

from pumice.errors import Error


class Generation(IntEnum):
    GFX9 = 9
    GFX10 = 10


@dataclass(frozen=True)
class Target:
    name: str
    card: str
    generation: Generation
    wave_sizes: tuple[int, ...]  # the default comes first
    device_id: int  # PCI; the thunk derives the target from it
    pci_revision: int  # with the device id, selects libdrm's marketing name
    family: int  # AMDGPU_FAMILY_*
    external_revision: int  # tells addrlib the chip within its family
    sramecc: bool = False
    packed_workitem_ids: bool = False  # x, y and z share v0, ten bits each

    @property
    def version(self) -> int:
        """The name as KFD's gfx_target_version: gfx90a is 90010."""
        digits = self.name.removeprefix("gfx")
        return int(digits[:-2]) * 10000 + int(digits[-2], 16) * 100 + int(digits[-1], 16)


TARGETS = {
    target.name: target
    for target in (
        Target(
            "gfx90a",
            "Instinct MI210",
            Generation.GFX9,
            wave_sizes=(64,),
            device_id=0x740F,
            pci_revision=0x02,
            family=141,
            external_revision=0x3C,
            sramecc=True,
            packed_workitem_ids=True,
        ),
        Target(
            "gfx1030",
            "Radeon RX 6800",
            Generation.GFX10,
            wave_sizes=(32, 64),
            device_id=0x73BF,
            pci_revision=0xC3,
            family=143,
            external_revision=0x28,
        ),
    )
}
DEFAULT_TARGET = "gfx1030"


def find_target(name: str) -> Target:
    try:
        return TARGETS[name.strip().lower()]
    except KeyError:
        raise Error(f"unknown GPU {name!r}; choose from {', '.join(TARGETS)}") from None
