"""The GPUs that Pumice can be."""

import re
from dataclasses import dataclass, replace
from enum import Flag, IntEnum, auto
from functools import cache

from pumice.errors import Error
from pumice.isa.cards import CARDS, Card


class Generation(IntEnum):
    GFX8 = 8
    GFX9 = 9
    GFX10 = 10
    GFX11 = 11
    GFX12 = 12
    GFX125 = 125  # LLVM's name for gfx1250's, which has grown out of gfx12


class Feature(Flag):
    """How chips of one generation differ, beyond which opcodes they have."""

    NONE = 0
    XNACK = auto()  # can retry an access after a page fault
    SRAMECC = auto()
    APU = auto()
    CDNA2 = auto()  # accumulation registers in memory instructions; packed workitem ids
    CDNA3 = auto()  # scratch addressed as on gfx11; f64 matrices can be negated
    OCP_FP8 = auto()  # 8-bit floats are the Open Compute Project's, not the FNUZ kind
    LARGE_LDS = auto()
    RDNA2 = auto()


@dataclass(frozen=True)
class Target:
    name: str
    family: int  # AMDGPU_FAMILY_*
    external_revision: int  # tells addrlib the chip within its family
    features: Feature
    model: Card
    xnack: bool = False
    sramecc: bool = False
    is_card: bool = False  # it was named as one, and so has that card's size

    @property
    def version(self) -> int:
        """The name as KFD's gfx_target_version: gfx90a is 90010."""
        digits = self.name.removeprefix("gfx")
        return int(digits[:-2]) * 10000 + int(digits[-2], 16) * 100 + int(digits[-1], 16)

    @property
    def generation(self) -> Generation:
        return Generation(int(self.name[3 : -1 if self.name.startswith("gfx125") else -2]))

    @property
    def card(self) -> str:
        return self.model.name

    @property
    def device_id(self) -> int:
        return self.model.device_id

    @property
    def pci_revision(self) -> int:
        return self.model.pci_revision

    @property
    def wave_sizes(self) -> tuple[int, ...]:
        """The default comes first."""
        if self.generation >= Generation.GFX125:
            return (32,)
        return (32, 64) if self.generation >= Generation.GFX10 else (64,)

    @property
    def is_apu(self) -> bool:
        return Feature.APU in self.features

    @property
    def lds_size(self) -> int:
        if self.generation >= Generation.GFX125:
            return 320 << 10
        return 160 << 10 if Feature.LARGE_LDS in self.features else 64 << 10

    @property
    def lds_banks(self) -> int:
        """Those that one wave can use."""
        return 64 if Feature.LARGE_LDS in self.features else 32

    @property
    def cache_line(self) -> int:
        """In bytes, of the first cache that a vector access meets."""
        return 128 if self.generation >= Generation.GFX10 or Feature.CDNA3 in self.features else 64

    @property
    def packed_workitem_ids(self) -> bool:
        """Whether x, y and z share v0, ten bits each."""
        return Feature.CDNA2 in self.features or self.generation >= Generation.GFX11

    @property
    def generic_names(self) -> tuple[str, ...]:
        """The generic targets whose code it runs."""
        return tuple(name for name, members in _GENERIC.items() if re.fullmatch(members, self.name))

    @property
    def full_name(self) -> str:
        """The shortest text from which `find_target` gives this one back."""
        usual = TARGETS[self.name]
        changed = (each for each in _SETTINGS if getattr(self, each) != getattr(usual, each))
        settings = (f":{each}{'+' if getattr(self, each) else '-'}" for each in changed)
        return (_key(self.card) if self.is_card else self.name) + "".join(settings)

    @property
    def isa(self) -> str:
        """As much of the full name as changes what an instruction does."""
        return self.name + ":sramecc-" * (TARGETS[self.name].sramecc and not self.sramecc)

    def runs(self, target_id: str) -> bool:
        """Whether code for `target_id`, such as gfx90a:xnack-, is meant for this GPU."""
        name, *settings = target_id.split(":")
        return name in (self.name, *self.generic_names) and all(
            getattr(self, each[:-1]) == (each[-1] == "+")
            for each in settings
            if each[:-1] in _SETTINGS
        )


_SETTINGS = {"sramecc": Feature.SRAMECC, "xnack": Feature.XNACK}
_GENERIC = {
    "gfx9-generic": "gfx90[02469c]",
    "gfx9-4-generic": "gfx9(42|50)",
    "gfx10-1-generic": "gfx101.",
    "gfx10-3-generic": "gfx103.",
    "gfx11-generic": "gfx11..",
    "gfx12-generic": "gfx120.",
}

_NONE, _XNACK, _APU, _RDNA2 = Feature.NONE, Feature.XNACK, Feature.APU, Feature.RDNA2
_SERVER = Feature.XNACK | Feature.SRAMECC
_CDNA3 = _SERVER | Feature.CDNA2 | Feature.CDNA3
# Each target's family, external revision and features.
_CHIPS = {
    "gfx803": (130, 0x3C, _NONE),
    "gfx900": (141, 0x01, _XNACK),
    "gfx902": (142, 0x01, _XNACK | _APU),
    "gfx904": (141, 0x14, _XNACK),
    "gfx906": (141, 0x28, _SERVER),
    "gfx908": (141, 0x32, _SERVER),
    "gfx90a": (141, 0x3C, _SERVER | Feature.CDNA2),
    "gfx90c": (142, 0x91, _XNACK | _APU),
    "gfx942": (141, 0x46, _CDNA3),
    "gfx950": (141, 0x50, _CDNA3 | Feature.OCP_FP8 | Feature.LARGE_LDS),
    "gfx1010": (143, 0x01, _XNACK),
    "gfx1011": (143, 0x0A, _XNACK),
    "gfx1012": (143, 0x14, _XNACK),
    "gfx1030": (143, 0x28, _RDNA2),
    "gfx1031": (143, 0x32, _RDNA2),
    "gfx1032": (143, 0x3C, _RDNA2),
    "gfx1033": (144, 0x01, _RDNA2 | _APU),
    "gfx1034": (143, 0x46, _RDNA2),
    "gfx1035": (146, 0x01, _RDNA2 | _APU),
    "gfx1036": (149, 0x01, _RDNA2 | _APU),
    "gfx1100": (145, 0x01, _RDNA2),
    "gfx1101": (145, 0x20, _RDNA2),
    "gfx1102": (145, 0x10, _RDNA2),
    "gfx1103": (148, 0x01, _RDNA2 | _APU),
    "gfx1150": (150, 0x01, _RDNA2 | _APU),
    "gfx1151": (150, 0xC1, _RDNA2 | _APU),
    "gfx1152": (150, 0x40, _RDNA2 | _APU),
    "gfx1153": (150, 0x50, _RDNA2 | _APU),
    "gfx1200": (152, 0x40, _RDNA2 | Feature.OCP_FP8),
    "gfx1201": (152, 0x50, _RDNA2 | Feature.OCP_FP8),
    "gfx1250": (152, 0x46, _SERVER | _RDNA2 | Feature.OCP_FP8 | Feature.LARGE_LDS),
}


def _key(card: str) -> str:
    """A card's name as people abbreviate it: Radeon RX 6800 is rx6800."""
    return re.sub(r"^(amd)?(radeon|instinct)?(pro)?", "", re.sub(r"[ _-]", "", card.lower()))


def _usual(name: str, family: int, revision: int, features: Feature) -> Target:
    """As Linux sets a GPU up: ECC where there is any, and XNACK only on an APU."""
    xnack = Feature.XNACK | Feature.APU in features
    card = next(card for card in CARDS if card.chip.target == name)
    return Target(name, family, revision, features, card, xnack, Feature.SRAMECC in features)


TARGETS = {name: _usual(name, *chip) for name, chip in _CHIPS.items()}
DEFAULT_TARGET = "gfx1030"


@cache
def _cards() -> dict[str, Target]:
    return {
        _key(alias): replace(TARGETS[card.chip.target], model=card, is_card=True)
        for card in CARDS
        for alias in (card.name, *card.aliases.split())
    }


@cache
def find_target(text: str) -> Target:
    """A target or a card, in any letter case, with any features: gfx90a:xnack+ or MI250X."""
    name, *settings = text.strip().lower().split(":")
    target = TARGETS.get(name) or _cards().get(_key(name))
    if not target:
        raise Error(
            f"unknown GPU {text!r}; choose from {', '.join(TARGETS)}, or name a card, such as mi210"
        )
    chosen: dict[str, bool] = {}
    for setting in settings:
        feature, sign = setting[:-1], setting[-1:]
        if feature not in _SETTINGS or sign not in "+-" or feature in chosen:
            raise Error(
                f"bad feature {setting!r} in {text!r}; write xnack+, xnack-, sramecc+ or sramecc-, "
                "each at most once"
            )
        if sign == "+" and _SETTINGS[feature] not in target.features:
            raise Error(f"{target.name} has no {feature}")
        chosen[feature] = sign == "+"
    xnack, sramecc = chosen.get("xnack", target.xnack), chosen.get("sramecc", target.sramecc)
    return replace(target, xnack=xnack, sramecc=sramecc)
