"""Where the hardware has no interlock. The list is that of LLVM's GCNHazardRecognizer.

A rule is a first instruction, a second that shares a register with it, and how far apart they must
be. Where LLVM guards more than AMD's manuals ask for, a rule follows the manuals.
"""

import re
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from pumice.isa.encodings import Encoding
from pumice.isa.instruction import M0, VCC, Kind, Slot
from pumice.isa.targets import Feature, Target
from pumice.semantics.ssa import Op, needed_by
from pumice.translate.checks.code import (
    AGPRS,
    EXEC_BITS,
    SCALARS,
    VECTORS,
    Shape,
    Step,
    named,
    pattern_of,
)
from pumice.translate.template import use_of

Clock = Callable[[Step], int]
_RESOLVED = 64  # what an instruction that ends a hazard adds to its clock
_ALWAYS = 1 << 191  # stands for a register that any two instructions share
_HARDWARE_REGISTERS = 192
_SGPRS = SCALARS & ~EXEC_BITS
_SDWA_DWORD = 6
_TRANSCENDENTAL = re.compile(r"v_(exp|log|rcp|rsq|sqrt|sin|cos)_")
_MATRIX_SHAPE = re.compile(r"_(\d+)x\d+x(\d+)_?(\d+b_)?(\w+)")


@cache
def _description(shape: Shape) -> str:
    """The words that patterns look for: its unit, its name and its traits."""
    form, name, sdwa = shape.form, shape.name, shape.form.modifiers.sdwa
    units = {Encoding.SMEM: "smem", Encoding.DS: "lds"}
    unit = units.get(form.encoding, "vmem" if shape.queues else "valu")
    is_matrix = bool(form.modifiers.matrix)
    moves_result = form.encoding is Encoding.VOP3 and (
        form.modifiers.op_sel & (12 if re.match(r"v_cvt_sr_.(f|p)8", name) else 8)
    )
    traits = {
        "dpp": form.modifiers.dpp,
        "trans": _TRANSCENDENTAL.match(name),
        "shifted": moves_result or (sdwa and sdwa.dst_select != _SDWA_DWORD),
        "dma": unit == "vmem" and (form.modifiers.lds or "_lds_" in name),
    }
    unit = "salu" if shape.is_salu else "mfma" if is_matrix else unit
    return " ".join((unit, name, *(trait for trait, holds in traits.items() if holds)))


@cache
def fits(pattern: str, shape: Shape) -> bool:
    return bool(re.search(pattern, _description(shape)))


def wait_states(step: Step) -> int:
    if step.shape.name == "s_nop":
        return (step.instruction.operands[Slot.IMMEDIATE] & 15) + 1
    return 1


class Role(NamedTuple):
    pattern: str
    registers: Callable[[Step], int]


class Rule(NamedTuple):
    targets: str  # a pattern for their names
    first: Role
    second: Role
    needs: int | Callable[[Step, Step], int]
    clock: Clock = wait_states
    reach: int = 20  # the most that `needs` gives


def _writes(pattern: str, registers: int = VECTORS) -> Role:
    return Role(pattern, lambda step: step.writes & registers)


def _reads(pattern: str, registers: int = VECTORS) -> Role:
    return Role(pattern, lambda step: step.reads & registers)


def _operand(pattern: str, slot: Slot, registers: int = VECTORS) -> Role:
    return Role(pattern, lambda step: step.operands(slot) & registers)


def _depends_on(pattern: str, registers: int = _ALWAYS) -> Role:
    return Role(pattern, lambda step: registers)


def _hardware_register(pattern: str) -> Role:
    return Role(
        pattern, lambda step: 1 << _HARDWARE_REGISTERS + (step.shape.form.modifiers.selector & 63)
    )


def _wide_data(step: Step) -> int:
    """That of a store of more than eight bytes, unless an SGPR gives a buffer's offset."""
    data = step.operands(Slot.SRC1)
    has_offset = step.shape.form.kinds[Slot.EXTRA] is Kind.SGPR
    return data if data.bit_count() > 2 and not has_offset else 0


@cache
def _as_numbers(shape: Shape) -> tuple[tuple[int | None, int], ...]:
    """The scalar operands, but for a mask that gives each lane its bit, as a carry does."""
    masks = needed_by(node for node in shape.template.nodes if node.op is Op.LANE_BIT)
    reads = (node for node in shape.template.nodes if node.op is Op.READ_SCALAR)
    uses = (use_of(node) for node in reads if node not in masks)
    return pattern_of(use for use in uses if use and use.slot is not None)


def _numbers(step: Step) -> int:
    return named(_as_numbers(step.shape), step.instruction.operands)


def _accumulator(step: Step) -> int:
    adds_in_place = re.search("smfmac|swmmac|dot.c_", step.shape.name)
    return step.operands(Slot.DST if adds_in_place else Slot.SRC2) & VECTORS


def _factors(step: Step) -> int:
    is_sparse = re.search("smfmac|swmmac", step.shape.name)
    slots = Slot.SRC0, Slot.SRC1, Slot.BASE, Slot.EXTRA, *[Slot.SRC2] * bool(is_sparse)
    return step.operands(*slots) & VECTORS


class _Matrix(NamedTuple):
    passes: int
    is_double: bool
    is_xdl: bool  # from gfx940 on, products of floats and doubles have another pipeline
    is_cdna3: bool
    is_gfx950: bool


@cache
def _matrix(shape: Shape) -> _Matrix:
    match, modifiers = _MATRIX_SHAPE.search(shape.name), shape.form.modifiers.matrix
    assert match
    assert modifiers
    size, blocks, source = int(match[1]), match[3], match[4]
    is_cdna3, is_gfx950 = Feature.CDNA3 in shape.target.features, shape.target.name == "gfx950"
    passes = {4: 2, 16: 8, 32: 16}[size]
    if source == "f64":
        passes = 4 if size == 4 else 16 if is_gfx950 else 8
    elif source == "f8f6f4":
        passes //= 1 if min(modifiers.cbsz, modifiers.blgp) < 2 else 2
    elif is_cdna3 and not blocks and source != "f32":
        passes //= 2
    is_xdl = source != "f64" and not (is_cdna3 and source == "f32")
    return _Matrix(passes, source == "f64", is_xdl, is_cdna3, is_gfx950)


def _until_result(first: Step, second: Step, is_write: bool = False) -> int:
    passes, is_double, is_xdl, _, is_gfx950 = _matrix(first.shape)
    if not is_double:
        return passes + 2 + is_xdl + (is_xdl and is_gfx950 and passes > 2)
    if not is_write and not second.shape.is_valu:
        return 9 if passes == 4 else 18
    return 6 if passes == 4 else 19 if is_gfx950 and not is_write else 11


def _until_accumulated(first: Step, second: Step) -> int:
    """An accumulator that is just the last result is forwarded."""
    old, new = _matrix(first.shape), _matrix(second.shape)
    if _accumulator(second) == first.writes:
        if old.is_double and new.is_double and old.passes == new.passes == 4:
            return 4
        return 2 if old.is_cdna3 and old.passes == 2 else 0
    if old.is_double:
        return 0 if new.is_xdl else 4 if old.passes == 4 else old.passes + 1
    if not old.is_cdna3:
        return old.passes + new.is_double
    if not old.is_xdl:
        return 0 if new.is_xdl else old.passes
    return old.passes + 1 + (old.is_gfx950 and (new.is_xdl or old.passes > 2))


def _until_accumulator_is_read(first: Step, second: Step) -> int:
    matrix = _matrix(first.shape)
    return matrix.passes - 1 if matrix.is_xdl else 0


def _after_dot(first: Step, second: Step) -> int:
    is_same = first.shape.name == second.shape.name
    return 0 if is_same and not first.writes & _factors(second) else 3


def _passes_and(more: int) -> Callable[[Step, Step], int]:
    return lambda first, second: _matrix(first.shape).passes + more


def _unless_forwarded(needed: int) -> Callable[[Step, Step], int]:
    return lambda first, second: 0 if _accumulator(second) == first.writes else needed


def _dependency_count(step: Step, offset: int, width: int) -> int | None:
    """A field of s_waitcnt_depctr."""
    if step.shape.name not in ("s_waitcnt_depctr", "s_wait_alu"):
        return None
    return step.instruction.operands[Slot.IMMEDIATE] >> offset & (1 << width) - 1


def _until(pattern: str) -> Clock:
    return lambda step: _RESOLVED * fits(pattern, step.shape)


def _until_sources_are_read(step: Step) -> int:
    is_idle = step.shape.name == "s_waitcnt" and not step.instruction.operands[Slot.IMMEDIATE]
    return _RESOLVED * (step.shape.is_valu or is_idle or _dependency_count(step, 2, 3) == 0)


def _until_exec_is_read(step: Step) -> int:
    writes_sgpr = step.shape.is_valu and bool(step.writes & SCALARS)
    return _RESOLVED * (writes_sgpr or _dependency_count(step, 0, 1) == 0)


def _until_scalar_work(step: Step) -> int:
    is_work = step.shape.is_salu and step.shape.form.encoding is not Encoding.SOPP
    return _RESOLVED * (is_work or step.shape.name == "s_waitcnt")


def _vector_work(step: Step) -> int:
    """Six instructions let a transcendental one finish, as do two more of its kind."""
    if fits("^(vmem|lds)", step.shape) or _dependency_count(step, 12, 4) == 0:
        return _RESOLVED
    return 3 if fits("trans", step.shape) else int(step.shape.is_valu)


def _before_product(step: Step) -> int:
    """One product holds up the next, and Tensile's kernels count on that."""
    return _matrix(step.shape).passes if fits(_MFMA, step.shape) else wait_states(step)


def _until_mode_is_read(step: Step) -> int:
    return _RESOLVED if fits("^valu|s_wait", step.shape) else wait_states(step)


_GCN, _GFX9, _CDNA2_ON, _CDNA3_ON = "[89]..", "9..", "90a|94.|950", "94.|950"
_VALU, _MFMA = "^valu", "^mfma"
_NOT_MFMA, _MEMORY = "^(valu|vmem|lds)", "^(vmem|lds)"
_LANE = "v_(read|write)lane"
_VALU_EXEC, _SALU_M0 = _writes(_VALU, EXEC_BITS), _writes("^salu", 1 << M0)
_STORED = Role("^vmem (?!image).*_(store|atomic)", _wide_data)
_ACCUMULATOR, _FACTORS = Role(_MFMA, _accumulator), Role(_MFMA, _factors)
_MOVE_IN, _MOVE_OUT = "v_accvgpr_write", "v_accvgpr_read"

_RULES = (
    Rule(_GCN, _writes(_VALU, _SGPRS), _reads("^vmem", _SGPRS), 5),
    Rule(_GCN, _writes(_VALU), _operand(" dpp", Slot.SRC0), 2),
    Rule(_GCN, _VALU_EXEC, _depends_on(" dpp", EXEC_BITS), 5),
    Rule(_GCN, _writes(_VALU, 3 << VCC), _depends_on("v_div_fmas", 3 << VCC), 4),
    Rule(_GCN, _writes(_VALU, SCALARS), _operand(_LANE, Slot.SRC1, SCALARS), 4),
    Rule(_GCN, _hardware_register("s_setreg"), _hardware_register("s_[gs]etreg"), 2),
    Rule("80.|90.", _STORED, _writes("^(valu|mfma)"), 1),
    Rule(_GCN, _SALU_M0, _depends_on("s_sendmsg|s_ttracedata|ds_gws", 1 << M0), 1),
    Rule(_GFX9, _SALU_M0, _depends_on("s_movrel|ds_.*addtid| dma", 1 << M0), 1),
    # CDNA 1
    Rule("908", _VALU_EXEC, _depends_on(f"{_MFMA}|{_MOVE_IN}", EXEC_BITS), 4),
    Rule(
        "908", _writes(_VALU, VECTORS & ~AGPRS), _reads(f"{_MFMA}|{_MOVE_IN}"), 2, _before_product
    ),
    Rule("908", _writes(_MFMA), _ACCUMULATOR, _unless_forwarded(2), reach=2),
    Rule("908", _writes(_MFMA), _FACTORS, 4),
    Rule("908", _writes(_MFMA), _reads(_MOVE_OUT), _passes_and(2)),
    Rule("908", _writes(_MFMA), _writes(_MOVE_IN), _passes_and(-1)),
    Rule("908", _ACCUMULATOR, _writes(_MOVE_IN), _passes_and(-3)),
    Rule("908", _writes(_MOVE_IN), _ACCUMULATOR, 1),
    Rule("908", _writes(_MOVE_IN), _FACTORS, 3),
    Rule("908", _writes(_MOVE_IN), _reads(_MOVE_OUT), 3),
    Rule("908", _writes(_MOVE_OUT), _reads(_MEMORY), 2),
    # CDNA 2 and later
    Rule(_CDNA2_ON, _VALU_EXEC, _depends_on(_MFMA, EXEC_BITS), 4),
    Rule(_CDNA2_ON, _writes("^valu (?!v_dot)"), _reads(_MFMA), 2, _before_product),
    Rule(_CDNA2_ON, _writes(_MFMA), _ACCUMULATOR, _until_accumulated),
    Rule(_CDNA2_ON, _writes(_MFMA), _FACTORS, _until_result),
    Rule(_CDNA2_ON, _writes(_MFMA), _reads(_NOT_MFMA), _until_result),
    Rule(_CDNA2_ON, _writes(_MFMA), _writes(_NOT_MFMA), lambda a, b: _until_result(a, b, True)),
    Rule(_CDNA2_ON, _ACCUMULATOR, _writes(_NOT_MFMA), _until_accumulator_is_read),
    Rule(_CDNA2_ON, _depends_on("v_mfma_f64"), _depends_on("v_fmac?_f64"), 2),
    Rule(_CDNA2_ON, _writes("v_dot"), _reads(_NOT_MFMA), _after_dot, reach=3),
    Rule(_CDNA2_ON, _writes("v_dot"), _writes(_NOT_MFMA), _after_dot, reach=3),
    # CDNA 3 and later
    Rule(_CDNA3_ON, _STORED, _writes("^(valu|mfma)"), 2),
    Rule(_CDNA3_ON, _writes(" trans"), _reads("^(valu|mfma)(?!.* trans)"), 1),
    Rule(_CDNA3_ON, _writes(" shifted"), _reads("^(valu|mfma)"), 1),
    Rule(_CDNA3_ON, _writes(_VALU, SCALARS), Role(_VALU, _numbers), 2),
    Rule(_CDNA3_ON, _writes(_VALU), _operand("v_read(first)?lane", Slot.SRC0), 1),
    Rule(_CDNA3_ON, _VALU_EXEC, _depends_on(f"{_LANE}|v_readfirstlane", EXEC_BITS), 4),
    Rule("950", _writes(_VALU), _reads("v_permlane"), 2),
    Rule("950", _VALU_EXEC, _depends_on("v_permlane", EXEC_BITS), 4),
    # RDNA, where it is mostly some kind of instruction that must come between
    Rule("101.", _reads(_MEMORY, _SGPRS), _writes("^s", _SGPRS), 1, _until_sources_are_read),
    Rule("101.", _reads("^smem", _SGPRS), _writes(_VALU, _SGPRS), 1, _until_scalar_work),
    Rule("101.", _reads("^salu", EXEC_BITS), _VALU_EXEC, 1, _until_exec_is_read),
    Rule(
        "10..",
        _depends_on("^vmem .*atomic_f"),
        _depends_on("s_denorm_mode"),
        3,
        _until_mode_is_read,
    ),
    Rule(
        "101.|1[12]..",
        _writes("v_cmpx", EXEC_BITS),
        _depends_on("v_permlane", EXEC_BITS),
        1,
        _until("^valu (?!v_nop)"),
    ),
    Rule("110.", _writes(" trans"), _reads(_VALU), 6, _vector_work),
    Rule("1[12]..", _writes("v_s?wmma"), Role("v_s?wmma", _factors), 1, _until(_VALU)),
)


def counts_wait_states(clock: Clock) -> bool:
    return clock in (wait_states, _before_product)


def rules_of(target: Target) -> list[Rule]:
    return [rule for rule in _RULES if re.fullmatch(f"gfx({rule.targets})", target.name)]
