"""The cards that `--gpu` can name, as Linux describes them. docs/targets.md gives the sources."""

from typing import NamedTuple


class Chip(NamedTuple):
    target: str
    arrays_per_engine: int
    units_per_array: int  # those that a card leaves unused included
    waves_per_simd: int
    l1: int  # KiB, of a compute unit
    l2: int  # MiB, of an XCC
    mec_firmware: int  # the command processor's
    sdma_firmware: int
    versions: str = ""  # of the GC, SDMA and NBIO blocks, where the chip lists them


class Memory(NamedTuple):
    size: int  # GiB, or zero for a share of the host's
    width: int  # bits
    mhz: int


class Card(NamedTuple):
    name: str
    chip: Chip
    device_id: int  # PCI; up to gfx10, the thunk derives the target from it
    pci_revision: int  # with the device id, selects libdrm's marketing name
    compute_units: int
    shader_engines: int
    mhz: int
    l3: int  # MiB
    memory: Memory
    aliases: str = ""  # what `--gpu` takes, besides the name
    xccs: int = 1


_FIJI = Chip("gfx803", 1, 16, 10, 16, 2, 729, 34)
_POLARIS10 = Chip("gfx803", 1, 9, 10, 16, 2, 705, 58)
_VEGA10 = Chip("gfx900", 1, 16, 10, 16, 4, 33249, 434)
_RAVEN = Chip("gfx902", 1, 11, 10, 16, 1, 472, 169)
_VEGA12 = Chip("gfx904", 1, 5, 10, 16, 1, 481, 36)
_VEGA20 = Chip("gfx906", 1, 16, 10, 16, 4, 481, 145)
_ARCTURUS = Chip("gfx908", 1, 16, 10, 16, 8, 71, 18)
_ALDEBARAN = Chip("gfx90a", 1, 14, 8, 16, 8, 101, 10, "9.4.2 4.4.0")
_RENOIR = Chip("gfx90c", 1, 8, 10, 16, 1, 483, 40, "9.3.0 4.1.2")
_MI300 = Chip("gfx942", 1, 10, 8, 32, 4, 194, 27, "9.4.3 4.4.2 7.9.0")
_MI350 = Chip("gfx950", 1, 9, 8, 32, 4, 44, 14, "9.5.0 4.4.4 7.9.0")
_NAVI10 = Chip("gfx1010", 2, 10, 20, 16, 4, 157, 35, "10.1.10 5.0.0")
_NAVI12 = Chip("gfx1011", 2, 10, 20, 16, 4, 157, 45, "10.1.2 5.0.5")
_NAVI14 = Chip("gfx1012", 2, 12, 20, 16, 2, 157, 44, "10.1.1 5.0.2")
_NAVI21 = Chip("gfx1030", 2, 10, 16, 16, 4, 134, 88, "10.3.0 5.2.0")
_NAVI22 = Chip("gfx1031", 2, 10, 16, 16, 3, 134, 84, "10.3.2 5.2.2")
_NAVI23 = Chip("gfx1032", 2, 8, 16, 16, 2, 134, 80, "10.3.4 5.2.4")
_VAN_GOGH = Chip("gfx1033", 1, 8, 16, 16, 1, 134, 70, "10.3.1 5.2.1")
_NAVI24 = Chip("gfx1034", 2, 8, 16, 16, 1, 134, 39, "10.3.5 5.2.5")
_REMBRANDT = Chip("gfx1035", 2, 6, 16, 16, 2, 134, 52, "10.3.3 5.2.3")
_RAPHAEL = Chip("gfx1036", 1, 2, 16, 16, 2, 28, 9, "10.3.6 5.2.6")
_NAVI31 = Chip("gfx1100", 2, 8, 16, 32, 6, 2790, 27, "11.0.0 6.0.0 4.3.0")
_NAVI32 = Chip("gfx1101", 2, 10, 16, 32, 4, 2790, 29, "11.0.3 6.0.3 4.3.0")
_NAVI33 = Chip("gfx1102", 2, 8, 16, 32, 2, 2790, 24, "11.0.2 6.0.2 4.3.0")
_PHOENIX = Chip("gfx1103", 2, 6, 16, 32, 2, 70, 24, "11.0.1 6.0.1 7.7.0")
_STRIX_POINT = Chip("gfx1150", 2, 8, 16, 32, 2, 36, 15, "11.5.0 6.1.0 7.11.0")
_STRIX_HALO = Chip("gfx1151", 2, 10, 16, 32, 2, 36, 18, "11.5.1 6.1.1 7.11.0")
_KRACKAN = Chip("gfx1152", 2, 4, 16, 32, 1, 36, 16, "11.5.2 6.1.2 7.11.0")
_KRACKAN2 = Chip("gfx1153", 1, 4, 16, 32, 1, 36, 16, "11.5.3 6.1.3 7.11.0")
_NAVI44 = Chip("gfx1200", 2, 8, 16, 32, 4, 3450, 7966358, "12.0.0 7.0.0 6.3.1")
_NAVI48 = Chip("gfx1201", 2, 8, 16, 32, 8, 3450, 7966358, "12.0.1 7.0.1 6.3.1")
_MI450 = Chip("gfx1250", 2, 8, 16, 64, 24, 1, 1, "12.1.0 7.1.0")

_HOSTS, _HBM4 = Memory(0, 128, 1000), Memory(432, 24576, 1600)
_HBM, _HBM2E = Memory(4, 4096, 500), Memory(64, 4096, 1600)

# A target's usual card comes first. An MI250 or MI250X is two GPUs, and this is one of them.
# fmt: off
CARDS = (
    Card("Radeon R9 Fury X",   _FIJI, 0x7300, 0xC8, 64, 4, 1050, 0, _HBM, "fiji"),
    Card("Radeon R9 Fury",     _FIJI, 0x7300, 0xCB, 56, 4, 1000, 0, _HBM),
    Card("Radeon R9 Nano",     _FIJI, 0x7300, 0xCA, 64, 4, 1000, 0, _HBM, "mi8"),
    Card("Radeon RX 580", _POLARIS10, 0x67DF, 0xE7, 36, 4, 1340, 0, Memory(8, 256, 2000),
         "polaris10"),
    Card("Radeon RX 570", _POLARIS10, 0x67DF, 0xEF, 32, 4, 1244, 0, Memory(4, 256, 1750)),
    Card("Radeon RX 480", _POLARIS10, 0x67DF, 0xC7, 36, 4, 1266, 0, Memory(8, 256, 2000)),

    Card("Radeon RX Vega 64",  _VEGA10, 0x687F, 0xC1, 64, 4, 1546, 0, Memory(8, 2048, 945),
         "vega10 vega64"),
    Card("Radeon RX Vega 56",  _VEGA10, 0x687F, 0xC3, 56, 4, 1471, 0, Memory(8, 2048, 800),
         "vega56"),
    Card("Instinct MI25",      _VEGA10, 0x6860, 0x00, 64, 4, 1500, 0, Memory(16, 2048, 852)),
    Card("Radeon Vega 8",       _RAVEN, 0x15DD, 0xC4,  8, 1, 1100, 0, _HOSTS, "raven"),
    Card("Radeon Pro Vega 20", _VEGA12, 0x69AF, 0xC0, 20, 4, 1283, 0, Memory(4, 1024, 740),
         "vega12"),
    Card("Instinct MI50",      _VEGA20, 0x66A1, 0x02, 60, 4, 1746, 0, Memory(32, 4096, 1000)),
    Card("Instinct MI60",      _VEGA20, 0x66A1, 0x02, 64, 4, 1800, 0, Memory(32, 4096, 1000)),
    Card("Radeon VII",         _VEGA20, 0x66AF, 0xC1, 60, 4, 1750, 0, Memory(16, 4096, 1000)),
    Card("Radeon Vega 7",      _RENOIR, 0x1636, 0xC6,  7, 1, 1600, 0, _HOSTS, "renoir"),

    Card("Instinct MI100",   _ARCTURUS, 0x738C, 0x01, 120, 8, 1502, 0, Memory(32, 4096, 1200)),
    Card("Instinct MI210",  _ALDEBARAN, 0x740F, 0x02, 104, 8, 1700, 0, _HBM2E),
    Card("Instinct MI250",  _ALDEBARAN, 0x740C, 0x01, 104, 8, 1700, 0, _HBM2E),
    Card("Instinct MI250X", _ALDEBARAN, 0x7408, 0x00, 110, 8, 1700, 0, _HBM2E),
    Card("Instinct MI300X", _MI300, 0x74A1, 0, 304, 32, 2100, 256, Memory(192, 8192, 1300),
         "mi300", xccs=8),
    Card("Instinct MI300A", _MI300, 0x74A0, 0, 228, 24, 2100, 256, Memory(128, 8192, 1300), xccs=6),
    Card("Instinct MI325X", _MI300, 0x74A5, 0, 304, 32, 2100, 256, Memory(256, 8192, 1500), xccs=8),
    Card("Instinct MI350X", _MI350, 0x75A0, 0, 256, 32, 2200, 256, Memory(288, 8192, 2000), xccs=8),
    Card("Instinct MI355X", _MI350, 0x75A3, 0, 256, 32, 2400, 256, Memory(288, 8192, 2000), xccs=8),

    Card("Radeon RX 5700 XT",  _NAVI10, 0x731F, 0xC1, 40, 2, 1905,   0, Memory(8, 256, 875)),
    Card("Radeon RX 5700",     _NAVI10, 0x731F, 0xC4, 36, 2, 1725,   0, Memory(8, 256, 875)),
    Card("Radeon Pro V520",    _NAVI12, 0x7360, 0xC3, 36, 2, 1600,   0, Memory(8, 2048, 1000)),
    Card("Radeon RX 5500 XT",  _NAVI14, 0x7340, 0xC5, 22, 1, 1845,   0, Memory(4, 128, 875)),
    Card("Radeon RX 5500",     _NAVI14, 0x7340, 0xC7, 22, 1, 1845,   0, Memory(4, 128, 875)),
    Card("Radeon RX 6800",     _NAVI21, 0x73BF, 0xC3, 60, 3, 2105, 128, Memory(16, 256, 1000)),
    Card("Radeon RX 6800 XT",  _NAVI21, 0x73BF, 0xC1, 72, 4, 2250, 128, Memory(16, 256, 1000)),
    Card("Radeon RX 6900 XT",  _NAVI21, 0x73BF, 0xC0, 80, 4, 2250, 128, Memory(16, 256, 1000)),
    Card("Radeon Pro W6800",   _NAVI21, 0x73A3, 0x00, 60, 3, 2322, 128, Memory(32, 256, 1000)),
    Card("Radeon RX 6700 XT",  _NAVI22, 0x73DF, 0xC1, 40, 2, 2581,  96, Memory(12, 192, 1000)),
    Card("Radeon RX 6700",     _NAVI22, 0x73DF, 0xFF, 36, 2, 2450,  80, Memory(10, 160, 1000)),
    Card("Radeon RX 6600",     _NAVI23, 0x73FF, 0xC7, 28, 2, 2491,  32, Memory(8, 128, 875)),
    Card("Radeon RX 6600 XT",  _NAVI23, 0x73FF, 0xC1, 32, 2, 2589,  32, Memory(8, 128, 1000)),
    Card("Van Gogh",         _VAN_GOGH, 0x163F, 0xAE,  8, 1, 1600,   0, _HOSTS, "steamdeck"),
    Card("Radeon RX 6500 XT",  _NAVI24, 0x743F, 0xC1, 16, 1, 2815,  16, Memory(4, 64, 1124)),
    Card("Radeon 680M",     _REMBRANDT, 0x1681, 0x06, 12, 1, 2200,   0, _HOSTS),
    Card("Radeon 610M",       _RAPHAEL, 0x164E, 0xD8,  2, 1, 2200,   0, _HOSTS),

    Card("Radeon RX 7900 XTX", _NAVI31, 0x744C, 0xC8, 96, 6, 2498,  96, Memory(24, 384, 1250)),
    Card("Radeon RX 7900 XT",  _NAVI31, 0x744C, 0xCC, 84, 6, 2394,  80, Memory(20, 320, 1250)),
    Card("Radeon Pro W7900",   _NAVI31, 0x7448, 0x00, 96, 6, 2495,  96, Memory(48, 384, 1125)),
    Card("Radeon RX 7800 XT",  _NAVI32, 0x747E, 0xC8, 60, 3, 2430,  64, Memory(16, 256, 1219)),
    Card("Radeon RX 7700 XT",  _NAVI32, 0x747E, 0xFF, 54, 3, 2544,  48, Memory(12, 192, 1125)),
    Card("Radeon RX 7600",     _NAVI33, 0x7480, 0xCF, 32, 2, 2655,  32, Memory(8, 128, 1125)),
    Card("Radeon RX 7600 XT",  _NAVI33, 0x7480, 0xC0, 32, 2, 2755,  32, Memory(16, 128, 1125)),
    Card("Radeon 780M",       _PHOENIX, 0x15BF, 0x00, 12, 1, 2700,   0, _HOSTS),
    Card("Radeon 890M",   _STRIX_POINT, 0x150E, 0xC1, 16, 1, 2900,   0, _HOSTS),
    Card("Radeon 8060S",   _STRIX_HALO, 0x1586, 0xC1, 40, 2, 2900,  32, Memory(0, 256, 1000),
         "strixhalo"),
    Card("Radeon 860M",       _KRACKAN, 0x1114, 0xC2,  8, 1, 3000,   0, _HOSTS),
    Card("Radeon 840M",      _KRACKAN2, 0x1902, 0xC0,  4, 1, 2800,   0, _HOSTS),
    Card("Radeon RX 9060 XT",  _NAVI44, 0x7590, 0xC0, 32, 2, 3130,  32, Memory(16, 128, 1259)),
    Card("Radeon RX 9070 XT",  _NAVI48, 0x7550, 0xC0, 64, 4, 2970,  64, Memory(16, 256, 1259)),
    Card("Radeon RX 9070",     _NAVI48, 0x7550, 0xC3, 56, 4, 2520,  64, Memory(16, 256, 1259)),

    Card("Instinct MI455X", _MI450, 0x75C1, 0, 256, 16, 2700, 0, _HBM4, "mi450", xccs=8),
)
# fmt: on
