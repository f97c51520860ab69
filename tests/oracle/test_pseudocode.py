"""A seeded part of the campaign."""

from dataclasses import replace
from random import Random

import pytest

from tests.oracle import campaign
from tests.oracle.language import MANUALS


def comparable(target):
    return sorted(name for name in campaign.opcodes(target) if not campaign.why_not(target, name))


@pytest.mark.parametrize("target", MANUALS)
def test_the_pseudocode_covers_nine_opcodes_in_ten(target):
    assert len(comparable(target)) >= 0.9 * len(campaign.opcodes(target))


def test_a_sample_equals_the_pseudocode_in_both_tiers():
    forms = []
    for target in MANUALS:
        names = [name for name in comparable(target) if not name.startswith("v_cmpx")]
        forms += campaign.plan(target, Random(target).sample(names, 24), seed=0, count=1)
    assert list(campaign.compare(forms, seed=0)) == []


@pytest.mark.parametrize(
    ("name", "written", "misread"),
    [("v_add_f16", "v2.l", "v2.h"), ("v_fma_f32", "v4", "-v4"), ("s_max_i32", "max_i", "max_u")],
)
def test_a_misread_instruction_is_found(name, written, misread):
    form = campaign.plan("gfx1100", [name], seed=0, count=0)[-1]
    wrong = replace(form, text=form.text.replace(written, misread))
    (difference,) = campaign.check([form, wrong], seed=0)
    assert wrong.text in difference
