import pytest

from pumice import Error
from pumice.isa.targets import TARGETS, find_target
from tests.isa.left_out import left_out


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("MI250X", "gfx90a"),
        ("rx6800", "gfx1030"),
        ("Radeon RX 7900 XTX", "gfx1100"),
        ("AMD Instinct MI300A", "gfx942"),
        ("Fiji", "gfx803"),
        (" GFX90A:XNACK+ ", "gfx90a"),
        ("mi100:sramecc-:xnack+", "gfx908"),
    ],
)
def test_cards_and_features_name_a_target(text, name):
    target = find_target(text)
    assert target.name == name
    assert find_target(target.full_name) == target


@pytest.mark.parametrize(
    "text",
    ["", "gfx", "radeon", "gfx90a:", "gfx90a:xnack", "gfx1030:xnack+", "gfx90a:xnack+:xnack-"],
)
def test_what_names_none_is_an_error(text):
    with pytest.raises(Error):
        find_target(text)


def test_code_must_match_the_features_that_it_names():
    gpu = find_target("gfx90a:xnack+")
    assert all(map(gpu.runs, ["gfx90a", "gfx90a:xnack+", "gfx90a:sramecc+:xnack+"]))
    assert not any(map(gpu.runs, ["gfx90a:xnack-", "gfx908", "gfx9-generic"]))
    assert [name for name, each in TARGETS.items() if each.runs("gfx9-4-generic")] == [
        "gfx942",
        "gfx950",
    ]


@pytest.mark.parametrize("name", TARGETS)
def test_every_opcode_has_a_meaning_or_a_reason_for_none(name):
    assert [opcode for opcode, reason in left_out(name).items() if not reason] == []
