"""Every ALU instruction against AMD's pseudocode, in both tiers. `make arithmetic` runs it."""

import math
import multiprocessing
import os
import re
import tempfile
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import cache
from itertools import compress
from pathlib import Path
from random import Random

import click
import numpy as np

import pumice
from pumice.compiler import clang
from pumice.isa.opcodes import opcode_table
from pumice.isa.targets import find_target
from pumice.semantics import has_meaning
from tests.oracle import expected, forms, prose
from tests.oracle.expected import CASE, EXEC, MODE, SCC, VCC, Wave
from tests.oracle.inputs import wave_for
from tests.oracle.language import MANUALS, program
from tests.oracle.values import Value
from tests.semantics.snippets import compile_all

TIERS = ("threaded", "compiled")
_FORMS_IN_KERNEL, _TRIES = 48, 6
_EACH_SCALAR = ".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15; {}; .endr"


@cache
def opcodes(target):
    """By name, each with its encodings. Matrix instructions have tests of their own."""
    found = defaultdict(list)
    for (encoding, _), opcode in opcode_table(target).items():
        if re.match("sop[12ck]|vop", encoding) and not re.search("mfma|wmma", opcode.name):
            found[opcode.name].append((encoding.value, opcode))
    return found


def why_not(target, name):
    for pattern, reason in prose.NOT_COMPARED.items():
        if re.match(pattern, name):
            return reason
    if not has_meaning(find_target(target), name):
        return "Pumice stops at it"
    try:
        program(target, name)
    except NotImplementedError:
        return "it has no pseudocode, or that needs more than one lane's operands"
    return None


def accepted(target, candidates):
    """Those that LLVM can assemble."""
    with tempfile.TemporaryDirectory() as directory:
        source = Path(directory, "forms.s")
        source.write_text("\n".join(form.text for form in candidates) + "\n")
        options = ["-triple", "amdgcn-amd-amdhsa", "-target-cpu", target, "-filetype", "null"]
        options += ["-target-feature", "+real-true16"] * (target != "gfx942")
        try:
            clang.run("clang", "-cc1as", *options, source, directory=source.parent)
            log = ""
        except clang.CompileError as error:
            log = str(error)
    refused = {int(each) for each in re.findall(r"^forms.s:(\d+):\d+: error", log, re.MULTILINE)}
    assert refused or not log, log
    return list(compress(candidates, (n + 1 not in refused for n in range(len(candidates)))))


def plan(target, names, seed, count):
    """For each encoding of each, the plain form and up to `count` others."""
    groups = defaultdict(list)
    candidates = [
        forms.draw(target, encoding, opcode, Random(f"{seed} {name} {encoding} {n}"), n == 0)
        for name in names
        for encoding, opcode in opcodes(target)[name]
        for n in range(1 + _TRIES * count)
    ]
    for form in accepted(target, candidates):
        groups[form.name, form.encoding].append(form)
    return [
        form
        for each in groups.values()
        for form in [*{f.text: f for f in each}.values()][: 1 + count]
    ]


def waves_for(form, seed):
    random = Random(f"{seed} {form.text}")
    return [wave_for(form, random, n == 0) for n in range(24 if form.is_scalar else 8)]


def assembly(batch):
    """A wave's scalars travel in v16 to v31, and the first says which form is its own."""
    mask, vcc = ("b64", "vcc") if batch[0].wave_size == 64 else ("b32", "vcc_lo")
    own = f"s[{VCC}:{VCC + 1}]" if mask == "b64" else f"s{VCC}"
    lines = [_EACH_SCALAR.format(r"v_readfirstlane_b32 s[36+\n], v[16+\n]"), "s_nop 7"]
    lines += [f"s_mov_{mask} {vcc}, {own}", f"s_setreg_b32 hwreg(HW_REG_MODE), s{MODE}"]
    for n, form in enumerate(batch):
        lines += [f"s_cmp_eq_u32 s{CASE}, {n}", "s_cbranch_scc0 1f"]
        lines += [f"s_mov_b64 exec, s[{EXEC}:{EXEC + 1}]", f"s_cmp_lg_u32 s{SCC}, 0"]
        lines += [form.text, "s_branch 2f", "1:"]
    lines += ["2:", f"s_cselect_b32 s{SCC}, 1, 0", f"s_mov_b64 s[{EXEC}:{EXEC + 1}], exec"]
    lines += [f"s_mov_{mask} {own}, {vcc}", "s_mov_b64 exec, -1"]
    return "; ".join([*lines, _EACH_SCALAR.format(r"v_mov_b32 v[16+\n], s[36+\n]")])


def run(batch, waves):
    """The registers afterwards, by wave and lane. The process's environment chooses the tier."""
    gpu, module = compile_all("waves", batch[0].target, False, False, (assembly(batch),))
    array = gpu.array(waves)
    module["waves0"][waves.shape[:2]](array)
    return array.numpy()[..., :32]


def _registers(wave):
    data = b"".join((lane | wave.s << 512).to_bytes(256, "little") for lane in wave.v)
    return np.frombuffer(data, "u4").reshape(-1, 64)


def prepare(batch, seed):
    """Each wave's form, and its registers before and after."""
    owners, before, after = [], [], []
    for n, form in enumerate(batch):
        for wave in waves_for(form, seed):
            wave.set_scalar(CASE, 32, n)
            owners.append(n)
            before.append(_registers(wave))
            after.append(_registers(expected.perform(form, wave))[:, :32])
    return owners, np.array(before), np.array(after)


def _is_close(form, found, wanted):
    """Of one lane's registers. The pseudocode does not say which NaN an operation gives."""
    result = form.destination
    if not result or result.format == "M64":
        return False
    waves = [
        Wave([n % (1 << 512)], n >> 512)
        for n in (int.from_bytes(e.tobytes(), "little") for e in (found, wanted))
    ]
    format, offsets = expected.result_fields(form)
    start, size = expected.selected(result.select)
    ulps, margin = prose.tolerance(form)
    for at in offsets:
        at += start + 16 * result.high
        mask = (1 << (format.width if result.select == 6 else min(size, format.width))) - 1
        a, b = (Value(format, format.width, each.read(result, 0) >> at & mask) for each in waves)
        are_nans = math.isnan(a.real) and math.isnan(b.real)
        if are_nans or abs(a.bits - b.bits) <= ulps or abs(a.real - b.real) < margin:
            waves[0].write(result, 0, waves[0].read(result, 0) ^ (a.bits ^ b.bits) << at)
    return waves[0] == waves[1]


def differences(batch, owners, before, wanted, found):
    """The first of each form."""
    reported = {}
    for wave, lane in zip(*np.nonzero((found != wanted).any(2)), strict=True):
        form, rows = (
            batch[owners[wave]],
            (before[wave, lane], found[wave, lane], wanted[wave, lane]),
        )
        if form.text not in reported and not _is_close(form, *rows[1:]):
            n = np.flatnonzero(rows[1] != rows[2])[-1]
            state = Wave(
                [int.from_bytes(rows[0][:16].tobytes(), "little")],
                int.from_bytes(rows[0][16:32].tobytes(), "little"),
            )
            inputs = " ".join(f"{state.read(each, 0):x}" for each in form.sources)
            name = f"v{n}" if n < 16 else f"s{n + 20}"
            reported[form.text] = (
                f"{form.target} {form.text}: MODE {state.scalar(MODE):x}, lane {lane}, "
                f"from {inputs}: "
                f"{name} was {rows[0][n]:x}, is {rows[1][n]:x}, should be {rows[2][n]:x}"
            )
    return list(reported.values())


def compare(chosen, seed, tiers=TIERS, jobs=1):
    """The differences, as they are found."""
    batches = [
        own[n : n + _FORMS_IN_KERNEL]
        for own in ([form for form in chosen if form.target == target] for target in MANUALS)
        for n in range(0, len(own), _FORMS_IN_KERNEL)
    ]
    context = multiprocessing.get_context("spawn")
    with ExitStack() as stack:
        pools = {
            tier: stack.enter_context(ProcessPoolExecutor(jobs, context, _use_tier, (tier,)))
            for tier in tiers
        }
        runs = [
            (tier, pools[tier].submit(check, batch, seed)) for batch in batches for tier in tiers
        ]
        for tier, each in runs:
            yield from (f"{tier}: {line}" for line in each.result())


def _use_tier(tier):
    os.environ["PUMICE_TIER"] = tier


def check(batch, seed):
    owners, before, wanted = prepare(batch, seed)
    try:
        return differences(batch, owners, before, wanted, run(batch, before))
    except pumice.Error as error:
        return [f"{batch[0].target} {batch[0].name} to {batch[-1].name}: {error}"]


@click.command()
@click.option("--gpu", "targets", multiple=True, default=list(MANUALS))
@click.option("--tier", "tiers", multiple=True, default=TIERS)
@click.option("--match", default="", help="Only the opcodes that this pattern is found in.")
@click.option("--forms", "count", default=2, help="For each encoding, beside the plain one.")
@click.option("--seed", default=0)
@click.option("--jobs", default=max(len(os.sched_getaffinity(0)) // 2, 1), help="For each tier.")
def main(targets, tiers, match, count, seed, jobs):
    chosen = []
    for target in targets:
        names = sorted(name for name in opcodes(target) if re.search(match, name))
        reasons = {name: why_not(target, name) for name in names}
        own = plan(target, [name for name in names if not reasons[name]], seed, count)
        covered = {form.name for form in own}
        click.echo(f"{target}: {len(own)} forms of {len(covered)} of {len(names)} opcodes")
        left = defaultdict(list)
        for name in sorted(set(names) - covered):
            left[reasons[name] or "LLVM refuses every form"].append(name)
        for reason, each in left.items():
            click.echo(f"  not compared, as {reason}: {' '.join(each)}")
        chosen += own
    found = 0
    for found, line in enumerate(compare(chosen, seed, tiers, jobs), 1):  # noqa: B007
        click.echo(line)
    click.echo(f"{found} differences")
    raise SystemExit(found > 0 or not chosen)


if __name__ == "__main__":
    main()
