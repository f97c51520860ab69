"""What each instruction means in its target's memory model, as `Watch` bits for the checker.

LLVM's AMDGPUUsage lists the code for each ordering and scope, and this reads those lists backwards.
A release is a wait for the wave's stores or, where L2 is not shared, a write-back. An acquire is an
invalidation of the caches that lie below the device's.
"""

from functools import cache
from typing import NamedTuple

from pumice.isa.instruction import Form, Instruction, Scope
from pumice.isa.targets import Feature, Generation, find_target
from pumice.semantics.counters import store_counter
from pumice.semantics.ssa import ACCESSES, Atomic, Exit, Op, Space, Watch
from pumice.translate.flow import Unit
from pumice.translate.requests import Machine
from pumice.translate.template import template

_FLOAT_ATOMICS = {
    *(Atomic.FADD, Atomic.FMIN, Atomic.FMAX, Atomic.FCOMPARE_SWAP),
    *(Atomic.PACKED_HALF_ADD, Atomic.PACKED_BFLOAT_ADD),
}
_SCOPES: dict[Scope | None, Watch] = {
    Scope.WORKGROUP: Watch.NARROW,
    Scope.DEVICE: Watch.SCOPED | Watch.ONE_GPU,
    Scope.SYSTEM: Watch.SCOPED,
}
_NEAR = 24  # instructions


class _Role(NamedTuple):
    watch: Watch  # what the form says by itself
    access: Op | None  # to global memory
    is_fence: bool  # of the device's scope or more
    waits: bool
    exit: Exit

    @property
    def is_passive(self) -> bool:
        return self.access in (None, Op.LOAD) and self.exit is not Exit.BARRIER


@cache
def _role(machine: Machine, form: Form) -> _Role:
    target, meaning = find_target(machine.target), template(machine._replace(hook=""), form)
    accesses = (each for each in meaning.nodes if each.op in ACCESSES)
    access = next((e for e in accesses if e.detail.space in (Space.GLOBAL, Space.FLAT)), None)
    watch, scope = Watch(0), form.modifiers.scope
    is_fence = not access and any(e.op is Op.FENCE and not e.detail for e in meaning.nodes)
    if is_fence and "inv" in form.name:
        watch = Watch.INVALIDATES
    elif is_fence and Feature.CDNA3 in target.features and form.modifiers.selector:
        watch = Watch.RELEASES
    elif access and access.detail.scalar:
        watch = Watch.ALIGNS
    elif access:
        if scope is Scope.WORKGROUP and form.name.startswith("buffer_atomic"):
            scope = Scope.DEVICE  # Triton leaves the field zero for that scope too
        watch = _SCOPES.get(scope, watch)
        if scope is Scope.SYSTEM or (scope is Scope.DEVICE and access.op is Op.STORE):
            watch |= Watch.SIGNALS if access.op is not Op.LOAD else 0
        is_whole = target.generation >= Generation.GFX12 or Feature.CDNA3 in target.features
        if access.op is Op.ATOMIC and access.detail.atomic in _FLOAT_ATOMICS and not is_whole:
            watch |= Watch.NEEDS_COARSE
    return _Role(
        watch, access.op if access else None, is_fence, Op.WAIT in meaning.ops, meaning.exit
    )


@cache
def _waits_for_stores(machine: Machine, form: Form, operands: tuple[int, ...]) -> bool:
    counts = template(machine._replace(hook=""), form).annotated(Op.WAIT, operands)
    return counts.get(store_counter(find_target(machine.target).generation)) == 0


def mark(unit: Unit) -> None:
    """Sets its instructions' `Modifiers.watch`."""
    machine, code = unit.machine, [each for block in unit.blocks for each in block.instructions]
    target = find_target(machine.target)
    roles = [_role(machine, each.form) for each in code]
    marks = [role.watch for role in roles]
    waits = Watch.WAITS if Feature.CDNA3 in target.features else Watch.WAITS | Watch.RELEASES
    for n, (each, role) in enumerate(zip(code, roles, strict=True)):
        if role.waits and _waits_for_stores(machine, each.form, each.operands):
            marks[n] |= waits
    has_scopes = target.generation >= Generation.GFX12 or Feature.CDNA3 in target.features
    for n in _signals(roles, marks, target.generation, has_scopes):
        marks[n] |= Watch.SIGNALS
    for n in _polls(code, roles):
        marks[n] |= Watch.ACQUIRES | Watch.POLLS
    for block in unit.blocks:
        for n, each in enumerate(block.instructions):
            if watch := marks[block.first + n]:
                block.instructions[n] = each._replace(form=_with_watch(each.form, int(watch)))


@cache
def _with_watch(form: Form, watch: int) -> Form:
    return form._replace(modifiers=form.modifiers._replace(watch=watch))


def _signals(
    roles: list[_Role], marks: list[Watch], generation: Generation, has_scopes: bool
) -> list[int]:
    """Stores and atomics that look like flags: those just after a fence, and where no bit says so,
    a volatile store, which is waited for at once. Before gfx10 loads share the stores' counter, so
    a wait alone is no fence."""
    found, fence = [], -_NEAR
    for n, role in enumerate(roles):
        is_waited_for = n + 1 < len(marks) and marks[n + 1] & Watch.RELEASES and not has_scopes
        if (role.access in (Op.STORE, Op.ATOMIC) and n - fence < _NEAR) or (
            role.access is Op.STORE and is_waited_for
        ):
            found.append(n)
        if role.is_fence or (marks[n] & Watch.RELEASES and generation >= Generation.GFX10):
            fence = n
        elif role.access or role.exit is Exit.BARRIER:
            fence = -_NEAR
    return found


def _polls(code: list[Instruction], roles: list[_Role]) -> list[int]:
    """The loads of a loop that only loads and invalidates, as `while (!*flag) __threadfence();`
    does. If they are plain, the compiler has put the first before the loop."""
    if not any(role.watch & Watch.INVALIDATES for role in roles):
        return []
    numbers, found = {each.offset: n for n, each in enumerate(code)}, []
    for end, (branch, role) in enumerate(zip(code, roles, strict=True)):
        start = numbers.get(branch.branch_target, end) if role.exit is Exit.BRANCH else end
        loop = roles[start:end] if end - start < 2 * _NEAR else []
        loads = [n for n, each in enumerate(loop, start) if each.access]
        invalidates = any(each.watch & Watch.INVALIDATES for each in loop)
        if loads and invalidates and all(each.is_passive for each in loop):
            found += loads
            for n in range(start - 1, max(start - _NEAR, -1), -1):
                if code[loads[0]].form.modifiers.glc or not roles[n].is_passive:
                    break
                found += [n] * bool(roles[n].access)
    return found
