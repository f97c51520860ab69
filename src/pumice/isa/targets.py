"""The GPUs that Pumice can be."""

import re
from dataclasses import dataclass, replace
from enum import Flag, IntEnum, auto
from functools import cache
from typing import NamedTuple

from pumice.errors import Error


class Generation(IntEnum):
    GFX8 = 8
    GFX9 = 9
    GFX10 = 10
    GFX11 = 11
    GFX12 = 12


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


class Card(NamedTuple):
    name: str
    device_id: int  # PCI; up to gfx10, the thunk derives the target from it
    pci_revision: int  # with the device id, selects libdrm's marketing name
    aliases: str = ""  # what `--gpu` takes, besides the name


@dataclass(frozen=True)
class Target:
    name: str
    family: int  # AMDGPU_FAMILY_*
    external_revision: int  # tells addrlib the chip within its family
    features: Feature
    model: Card
    xnack: bool = False
    sramecc: bool = False

    @property
    def version(self) -> int:
        """The name as KFD's gfx_target_version: gfx90a is 90010."""
        digits = self.name.removeprefix("gfx")
        return int(digits[:-2]) * 10000 + int(digits[-2], 16) * 100 + int(digits[-1], 16)

    @property
    def generation(self) -> Generation:
        return Generation(int(self.name[3:-2]))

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
        return (32, 64) if self.generation >= Generation.GFX10 else (64,)

    @property
    def is_apu(self) -> bool:
        return Feature.APU in self.features

    @property
    def lds_size(self) -> int:
        return 160 << 10 if Feature.LARGE_LDS in self.features else 64 << 10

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
        return (self.name if self.model == usual.model else _key(self.card)) + "".join(settings)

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
# fmt: off
# A chip: its target, family, external revision and features, then its cards, the usual one first.
_CHIPS: tuple[tuple[str, int, int, Feature, list[Card]], ...] = (
    ("gfx803", 130, 0x3C, _NONE, [
        Card("Radeon R9 Fury", 0x7300, 0xC8, "fiji r9nano mi8"),
        Card("Radeon RX 580", 0x67DF, 0xE7, "polaris10 rx480 rx570"),
    ]),
    ("gfx900", 141, 0x01, _XNACK, [
        Card("Radeon RX Vega 64", 0x687F, 0xC1, "vega10 vega56 vega64"),
        Card("Instinct MI25", 0x6860, 0x00),
    ]),
    ("gfx902", 142, 0x01, _XNACK | _APU, [Card("Radeon Vega 8", 0x15DD, 0xC4, "raven")]),
    ("gfx904", 141, 0x14, _XNACK, [Card("Radeon Pro Vega 20", 0x69AF, 0xC0, "vega12")]),
    ("gfx906", 141, 0x28, _SERVER, [
        Card("Instinct MI50", 0x66A1, 0x02, "mi60"),
        Card("Radeon VII", 0x66AF, 0xC1, "radeonvii"),
    ]),
    ("gfx908", 141, 0x32, _SERVER, [Card("Instinct MI100", 0x738C, 0x01)]),
    ("gfx90a", 141, 0x3C, _SERVER | Feature.CDNA2, [
        Card("Instinct MI210", 0x740F, 0x02),
        Card("Instinct MI250", 0x740C, 0x01),
        Card("Instinct MI250X", 0x7408, 0x00),
    ]),
    ("gfx90c", 142, 0x91, _XNACK | _APU, [Card("Radeon Vega 7", 0x1636, 0xC6, "renoir")]),
    ("gfx942", 141, 0x46, _CDNA3, [
        Card("Instinct MI300X", 0x74A1, 0x00, "mi300"),
        Card("Instinct MI300A", 0x74A0, 0x00),
        Card("Instinct MI325X", 0x74A5, 0x00),
    ]),
    ("gfx950", 141, 0x50, _CDNA3 | Feature.OCP_FP8 | Feature.LARGE_LDS, [
        Card("Instinct MI350X", 0x75A0, 0x00),
        Card("Instinct MI355X", 0x75A3, 0x00),
    ]),
    ("gfx1010", 143, 0x01, _XNACK, [Card("Radeon RX 5700 XT", 0x731F, 0xC1, "rx5700")]),
    ("gfx1011", 143, 0x0A, _XNACK, [Card("Radeon Pro V520", 0x7360, 0xC3)]),
    ("gfx1012", 143, 0x14, _XNACK, [Card("Radeon RX 5500 XT", 0x7340, 0xC5, "rx5500")]),
    ("gfx1030", 143, 0x28, _RDNA2, [
        Card("Radeon RX 6800", 0x73BF, 0xC3),
        Card("Radeon RX 6800 XT", 0x73BF, 0xC1),
        Card("Radeon RX 6900 XT", 0x73BF, 0xC0),
        Card("Radeon Pro W6800", 0x73A3, 0x00),
    ]),
    ("gfx1031", 143, 0x32, _RDNA2, [Card("Radeon RX 6700 XT", 0x73DF, 0xC1, "rx6700")]),
    ("gfx1032", 143, 0x3C, _RDNA2, [Card("Radeon RX 6600", 0x73FF, 0xC7, "rx6600xt")]),
    ("gfx1033", 144, 0x01, _RDNA2 | _APU, [Card("Van Gogh", 0x163F, 0xAE, "steamdeck")]),
    ("gfx1034", 143, 0x46, _RDNA2, [Card("Radeon RX 6500 XT", 0x743F, 0xC1)]),
    ("gfx1035", 146, 0x01, _RDNA2 | _APU, [Card("Radeon 680M", 0x1681, 0x06)]),
    ("gfx1036", 149, 0x01, _RDNA2 | _APU, [Card("Radeon 610M", 0x164E, 0xD8)]),
    ("gfx1100", 145, 0x01, _RDNA2, [
        Card("Radeon RX 7900 XTX", 0x744C, 0xC8),
        Card("Radeon RX 7900 XT", 0x744C, 0xCC),
        Card("Radeon Pro W7900", 0x7448, 0x00),
    ]),
    ("gfx1101", 145, 0x20, _RDNA2, [Card("Radeon RX 7800 XT", 0x747E, 0xC8, "rx7700xt")]),
    ("gfx1102", 145, 0x10, _RDNA2, [Card("Radeon RX 7600", 0x7480, 0xCF, "rx7600xt")]),
    ("gfx1103", 148, 0x01, _RDNA2 | _APU, [Card("Radeon 780M", 0x15BF, 0x00)]),
    ("gfx1150", 150, 0x01, _RDNA2 | _APU, [Card("Radeon 890M", 0x150E, 0xC1)]),
    ("gfx1151", 150, 0xC1, _RDNA2 | _APU, [Card("Radeon 8060S", 0x1586, 0xC1, "strixhalo")]),
    ("gfx1152", 150, 0x40, _RDNA2 | _APU, [Card("Radeon 860M", 0x1114, 0xC2)]),
    ("gfx1200", 152, 0x40, _RDNA2 | Feature.OCP_FP8, [Card("Radeon RX 9060 XT", 0x7590, 0xC0)]),
    ("gfx1201", 152, 0x50, _RDNA2 | Feature.OCP_FP8, [
        Card("Radeon RX 9070 XT", 0x7550, 0xC0, "rx9070"),
    ]),
)
# fmt: on


def _key(card: str) -> str:
    """A card's name as people abbreviate it: Radeon RX 6800 is rx6800."""
    return re.sub(r"^(amd)?(radeon|instinct)?(pro)?", "", re.sub(r"[ _-]", "", card.lower()))


def _usual(name: str, family: int, revision: int, features: Feature, cards: list[Card]) -> Target:
    """As Linux sets a GPU up: ECC where there is any, and XNACK only on an APU."""
    xnack = Feature.XNACK | Feature.APU in features
    return Target(name, family, revision, features, cards[0], xnack, Feature.SRAMECC in features)


TARGETS = {chip[0]: _usual(*chip) for chip in _CHIPS}
DEFAULT_TARGET = "gfx1030"


@cache
def _cards() -> dict[str, Target]:
    return {
        _key(alias): replace(TARGETS[name], model=card)
        for name, *_, cards in _CHIPS
        for card in cards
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
