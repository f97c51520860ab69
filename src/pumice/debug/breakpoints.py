"""Breakpoints that are tied to a workgroup or a thread, and watchpoints on the GPU's memory.

Each is one of gdb's own breakpoints with a condition, so it is listed and deleted like any. The C
is told of them, so that it need not stop for all the other waves.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import gdb  # type: ignore[import-untyped]

from pumice.debug import inferior

MOST_TIES, MOST_WATCHPOINTS = 16, 16
STOP_INTERRUPT, STOP_FAULT, STOP_FINDING, STOP_WATCHPOINT = range(4)
_ANY = -1, -1, -1
_LARGEST_WATCHED = 1 << 20
_ID = r"\(?\d+(?: *, *\d+){0,2}\)?"
_TIED = re.compile(rf"(?:\$_in_workgroup({_ID})(?: && |$))?(?:\$_in_thread({_ID})(?: && |$))?")


class Watchpoint(NamedTuple):
    expression: str
    type: Any
    address: int  # in LDS, an offset
    kernel_object: int  # only for LDS
    workgroup: tuple[int, ...]


_watchpoints: dict[Any, Watchpoint] = {}  # by gdb's breakpoint
_stopped: list[tuple[int, ...]] = []  # a tie for the workgroup that has last stopped, if any


def _id(words: Sequence[Any]) -> tuple[int, ...]:
    if not 0 < len(words) <= 3:
        raise gdb.GdbError("An id has one to three numbers.")
    return (*map(int, words), 0, 0)[:3]


def _parsed(text: str | None) -> tuple[int, ...]:
    return _id(re.findall(r"\d+", text)) if text else _ANY


def in_workgroup(*numbers: Any) -> bool:
    """Whether a wave of this workgroup has stopped: $_in_workgroup(X[, Y[, Z]])"""
    return bool(inferior.device_frame()) and inferior.workgroup_of(inferior.wave()) == _id(numbers)


def in_thread(*numbers: Any) -> bool:
    """Whether this thread is active in the wave that has stopped: $_in_thread(X[, Y[, Z]])"""
    return bool(inferior.device_frame()) and _active_lane(_id(numbers)) is not None


def _active_lane(thread: tuple[int, ...]) -> int | None:
    wave = inferior.wave()
    active = (lane for lane in range(wave["wave_size"]) if wave["exec"] >> lane & 1)
    return next((lane for lane in active if inferior.thread_of(wave, lane) == thread), None)


def _tie_of(point: Any) -> tuple[int, ...]:
    """Its workgroup and its thread."""
    condition = point.condition or ""
    match = _TIED.match("" if re.search(r"\|\||\?", condition) else condition)
    assert match
    return (*_parsed(match[1]), *_parsed(match[2]))


def tied_lane(points: Sequence[Any]) -> int | None:
    lanes = (_active_lane(_tie_of(each)[3:]) for each in points if each.is_valid())
    return next((lane for lane in lanes if lane is not None), None)


def add_tied(argument: str) -> None:
    """Stop one workgroup or thread: gpu break LOCATION [workgroup X,Y,Z] [thread X,Y,Z] [if TEST]
    Y and Z may be left out. The test is made for that thread."""
    match = re.fullmatch(
        rf"(.+?)(?: +workgroup +({_ID}))?(?: +thread +({_ID}))?(?: +if +(.+))?", argument
    )
    if not match or not (match[2] or match[3]) or re.search(r" (workgroup|thread) ", match[1]):
        raise gdb.GdbError("Give a location, and then `workgroup X,Y,Z`, `thread X,Y,Z` or both.")
    ids = ("workgroup", match[2]), ("thread", match[3])
    tests = [f"$_in_{name}{_parsed(text)}" for name, text in ids if text]
    gdb.execute(f"break {match[1]} if {' && '.join(tests + [f'({match[4]})'] * bool(match[4]))}")


def _enabled_watchpoints() -> list[Any]:
    return [each for each in _watchpoints if each.is_valid() and each.enabled]


def add_watchpoint(argument: str) -> None:
    """Stop when a kernel changes global memory or LDS: gpu watch EXPRESSION [workgroup X,Y,Z]
    LDS is that of the workgroup that has stopped, unless another is named."""
    match = re.fullmatch(rf"(.+?)(?: +workgroup +({_ID}))?", argument)
    if not match or not gdb.selected_inferior().pid:
        raise gdb.GdbError("Start the program, and name what to watch, such as `out[5]`.")
    if len(_enabled_watchpoints()) == MOST_WATCHPOINTS:
        raise gdb.GdbError(f"There can be only {MOST_WATCHPOINTS} of these; delete one.")
    watchpoint = _locate(match[1], _parsed(match[2]))
    quoted = match[1].replace("\\", "\\\\").replace('"', '\\"')
    gdb.execute(f'break pumice_debug_stopped if $_has_changed("{quoted}")', to_string=True)
    point = gdb.breakpoints()[-1]
    point.silent, _watchpoints[point] = True, watchpoint
    update()
    print(f"GPU watchpoint {point.number}: {match[1]}")


def _locate(expression: str, workgroup: tuple[int, ...]) -> Watchpoint:
    value, state = gdb.parse_and_eval(expression), inferior.state()
    if value.is_optimized_out or value.address is None:
        raise gdb.GdbError(
            f'{expression} has no known address. $_argument("NAME") gives a kernel\'s argument, '
            "and $_lds() the start of LDS."
        )
    address, size = int(value.address), value.type.sizeof
    if not 0 < size <= _LARGEST_WATCHED:
        raise gdb.GdbError(f"A watchpoint takes from 1 to {_LARGEST_WATCHED} bytes.")
    if not (state["running"] and state["wave"]):
        return Watchpoint(expression, value.type, address, 0, workgroup)
    wave = inferior.wave()
    is_private = 0 <= address - wave["scratch"] < wave["scratch_size"] * wave["wave_size"]
    if is_private or wave["scalars"] <= address < wave["vectors"] + 4 * 512 * wave["wave_size"]:
        raise gdb.GdbError("In a kernel, only global memory and LDS can be watched.")
    if 0 <= address - wave["lds"] < wave["lds_size"]:
        workgroup = inferior.workgroup_of(wave) if workgroup == _ANY else workgroup
        return Watchpoint(
            expression, value.type, address - wave["lds"], wave["kernel_object"], workgroup
        )
    return Watchpoint(expression, value.type, address, 0, workgroup)


def adopt_watchpoint(_: str) -> None:
    """Runs after `watch`. In a kernel, gdb's own watchpoint would stop deep inside Pumice."""
    point = gdb.breakpoints()[-1]
    if inferior.is_stub(gdb.selected_frame().pc()):
        expression, condition = re.sub("^-location ", "", point.expression), point.condition
        point.delete()
        if condition:
            raise gdb.GdbError("In a kernel, a watchpoint can have no condition.")
        add_watchpoint(expression)


def forget() -> None:
    """The next run has other addresses."""
    for point in filter(gdb.Breakpoint.is_valid, _watchpoints):
        point.delete()
    _watchpoints.clear()
    _stopped.clear()


def hit() -> Any:
    """The watchpoint at which the wave has stopped, if it has."""
    state = inferior.state()
    points = _enabled_watchpoints() if state["reason"] == STOP_WATCHPOINT else []
    return points[state["hit"]] if state["hit"] < len(points) else None


def has_changed(expression: Any) -> bool:
    """The condition of `gpu watch`."""
    return bool((point := hit()) and _watchpoints[point].expression == expression.string())


def describe_change(point: Any) -> Iterator[str]:
    """Of an array, the first element that has changed."""
    (name, kind, address, is_lds, _), state = _watchpoints[point], inferior.state()
    start = 0
    while kind.strip_typedefs().code == gdb.TYPE_CODE_ARRAY:
        kind = kind.strip_typedefs().target()
        index = (state["offset"] - start) // kind.sizeof
        name, start = f"{name}, element {index}", start + index * kind.sizeof
    yield f"GPU watchpoint {point.number}: {name}\n"
    for age, base in (("Old", state["old"]), ("New", address + state["lds"] * bool(is_lds))):
        yield f"{age} value = {gdb.Value(inferior.read(base + start, kind.sizeof), kind)}"


def update(stopped: Sequence[int] = ()) -> None:
    """Tell the C what gdb has. A workgroup that has `stopped` stays wanted, for its next step."""
    points = (each for each in gdb.breakpoints() if each.is_valid() and each.enabled)
    in_kernels = (e for e in points if any(inferior.is_stub(at.address) for at in e.locations))
    if stopped:
        _stopped[:] = [(*stopped, *_ANY)]
    ties = [*dict.fromkeys(map(_tie_of, in_kernels)), *_stopped]
    inferior.write("pumice_debug_ties", [word for tie in ties[:MOST_TIES] for word in tie])
    inferior.set_state("tie_count", min(len(ties), MOST_TIES))
    inferior.set_state("are_all_tied", len(ties) <= MOST_TIES)
    watched = [_watchpoints[each] for each in _enabled_watchpoints()][:MOST_WATCHPOINTS]
    rows = ((e.address, e.type.sizeof, e.kernel_object, *e.workgroup) for e in watched)
    inferior.write("pumice_debug_watchpoints", [word for row in rows for word in row])
    inferior.set_state("watchpoint_count", len(watched))
    inferior.set_state("changes", inferior.state()["changes"] + 1)
