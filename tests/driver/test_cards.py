"""A card that is named has the real one's size and identifiers, and a target alone stays small."""

import re

import pytest

import pumice
from pumice.driver.config import Config
from pumice.driver.state.gpu import make_gpus
from pumice.driver.sysfs.topology import write_topology
from pumice.isa.cards import CARDS
from pumice.runtime.thunk.topology import read_nodes
from tests.conftest import PROGRAMS
from tests.rocm import CDNA, ROOT, VERSION
from tests.test_programs import assert_passes

SHAPE = "simd_count max_waves_per_simd lds_size_in_kb array_count simd_arrays_per_engine "
SHAPE += "cu_per_simd_array device_id max_engine_clk_fcompute num_xcc"
BIG = "mi300x" if VERSION == "7.2" else "mi250x"


def nodes(root, *names, vram=1 << 40, is_chosen=False):
    write_topology(root, make_gpus(Config(names, 1, vram, is_chosen)))
    return read_nodes(root)


@pytest.mark.parametrize(
    ("name", "published"),
    [
        ("mi300x", [1216, 8, 64, 32, 1, 10, 29857, 2100, 8]),
        ("mi350x", [1024, 8, 160, 32, 1, 9, 30112, 2200, 8]),
    ],
)
def test_the_topology_is_what_linux_shows_for_the_card(name, published, tmp_path):
    properties = nodes(tmp_path, name)[1].properties
    assert [properties[each] for each in SHAPE.split()] == published


def test_a_card_has_its_compute_units_and_a_target_sixteen(tmp_path):
    units = {"gfx942": 16, "mi300a": 228, "mi210": 104, "mi100": 120, "mi60": 64, "mi50": 60}
    units |= {"gfx1030": 16, "rx6800": 60, "rx6700": 36, "rx7700xt": 54, "rx9070": 56, "780m": 12}
    found = (node.properties for node in nodes(tmp_path, *units)[1:])
    assert [each["simd_count"] // each["simd_per_cu"] for each in found] == [*units.values()]


@pytest.mark.parametrize("card", CARDS, ids=lambda card: card.name)
def test_a_card_s_units_fit_its_chip(card):
    room = card.shader_engines * card.chip.arrays_per_engine * card.chip.units_per_array
    assert 0.7 * room < card.compute_units <= room
    assert card.compute_units % card.xccs == card.shader_engines % card.xccs == 0


@pytest.mark.parametrize(("is_chosen", "gib"), [(False, [8, 40, 40, 40]), (True, [40] * 4)])
def test_a_card_has_no_more_vram_than_the_real_one_unless_asked(is_chosen, gib, tmp_path):
    found = nodes(tmp_path, "rx580", "gfx803", "mi300x", "780m", vram=40 << 30, is_chosen=is_chosen)
    assert [node.read("mem_banks/0")["size_in_bytes"] >> 30 for node in found[1:]] == gib


@pytest.mark.parametrize(("name", "xccs"), [("mi300x", 8), ("mi300a", 6), ("gfx942", 1)])
def test_workgroups_go_to_the_xccs_in_turn(name, xccs):
    with pumice.Device(name) as gpu:
        module = gpu.compile((PROGRAMS / "driver/xccs.hip").read_text())
        module["note_xcc"][(5, 3, 2), 128](found := gpu.zeros((30, 128), "i4"))
        assert found.numpy().tolist() == [[number % xccs] * 128 for number in range(30)]


def test_libdrm_knows_each_card_by_its_identifiers(rocm):
    listed = (ROOT / "usr/share/libdrm/amdgpu.ids").read_text()
    names = dict(re.findall(r"^(\w+,\t\w+),\t(.*)", listed, re.MULTILINE))
    known = {card: names.get(f"{card.device_id:X},\t{card.pci_revision:02X}") for card in CARDS}
    numbers = {card: re.search(r"\S*\d{3}.*", card.name) for card in CARDS if known[card]}
    assert len(numbers) > 40
    assert [card.name for card, n in numbers.items() if n and n[0] not in known[card]] == []


@pytest.mark.parametrize("half", [0, 1])
def test_rocr_takes_every_card_whose_chip_it_knows(rocm, half, tmp_path):
    unknown = ("gfx803", "gfx125") if VERSION == "7.2" else ("gfx950", "gfx115", "gfx12")
    cards = [card for card in CARDS[half::2] if not card.chip.target.startswith(unknown)]
    rocm.tool("gcc", PROGRAMS / "driver/agents.c", "-lhsa-runtime64", "-o", tmp_path / "agents")
    result = rocm.on_gpu(",".join(card.name for card in cards), tmp_path / "agents")
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.split() == [str(card.compute_units) for card in cards]


def test_hip_describes_the_card_and_grids_that_fill_it_end(rocm, hipcc):
    program = hipcc("whole_card.hip", "-O3", targets=[CDNA])
    result = rocm.on_gpu(BIG, program, "describe", "cooperative", "exchanging")
    assert_passes(result)
    assert {
        "mi300x": "304 units at 2100 MHz, L2 4 MiB, LDS 64 KiB, 8192 bits",
        "mi250x": "110 units at 1700 MHz, L2 8 MiB, LDS 64 KiB, 4096 bits",
    }[BIG] in result.stdout
    assert max(map(int, re.findall(r"in (\d+) MiB", result.stdout))) < 600


def test_a_shuffle_keeps_within_what_the_card_holds(rocm, hipcc):
    program, flags = hipcc("whole_card.hip", "-O3", targets=[CDNA]), ["--shuffle=1", "--timeout=60"]
    assert_passes(rocm.on_gpu(BIG, program, "chain", "sleeping", "spinning", flags=flags))
