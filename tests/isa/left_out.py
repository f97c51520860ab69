"""The opcodes that have no meaning in Pumice, by the reason."""

import re

from pumice.isa.opcodes import opcode_table
from pumice.isa.targets import TARGETS
from pumice.semantics import has_meaning

REASONS = {
    "graphics": (
        r"image_(\w+_c(_\w+)?|gather4h|get_lod|msaa_load|bvh\w+)|ds_(bvh_\w+|\w+_gs_reg_rtn)"
        r"|ds_ordered_count|global_atomic_ordered_add_b64|s_alloc_vgpr|s_endpgm_ordered_ps_done"
        r"|v_(interp_\w+|cube\w+|mullit_f32|screen_partition_4se_b32)"
    ),
    "privileged": r"s_(rfe\w+|sethalt|setkill|sendmsghalt|endpgm_saved)|tensor_(save|stop)",
    "missing": r"s_setvskip|s_barrier_(init|join|leave)|s_get_barrier_state",
}
# Two mean "illegal instruction", and the decoder joins the others to the product that follows.
NEED_NO_MEANING = {"s_code_end", "v_illegal", "v_mfma_ld_scale_b32"}
NEED_NO_MEANING |= {"v_wmma_ld_scale_paired_b32", "v_wmma_ld_scale16_paired_b64"}


def opcodes(target):
    """Each name counts once, however many encodings it has."""
    return {each.name for each in opcode_table(target).values()}


def left_out(target):
    """The reason for each, or None if none is known."""
    names = opcodes(target) - NEED_NO_MEANING
    return {
        name: next((why for why, each in REASONS.items() if re.fullmatch(each, name)), None)
        for name in names
        if not has_meaning(TARGETS[target], name)
    }
