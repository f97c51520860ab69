"""Following the program: loading its kernels' symbols, and saying why one of them has stopped."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import gdb  # type: ignore[import-untyped]

from pumice.debug import breakpoints, inferior
from pumice.debug.breakpoints import STOP_FAULT, STOP_FINDING, STOP_WATCHPOINT

_NOT_THE_PROGRAMS = re.compile(r"/lib(pumice|c\.|amdhip|amdocl|hsa)[^/]*$")
_COMPILED = (
    "This wave has run compiled, so a variable in a register may be stale or missing. To see all, "
    "set a breakpoint in its kernel with `gpu break`, and run again."
)
_own: list[Any] = []  # breakpoints in the C library


class _Hook(gdb.Breakpoint):  # type: ignore[misc]
    def __init__(self, function: str, stops: Callable[[], bool]) -> None:
        super().__init__(function, internal=True)
        self._stops, self.silent = stops, True

    def stop(self) -> bool:
        return self._stops()


def _parameter(name: str) -> int:
    return int(gdb.newest_frame().read_var(name))


def _load_image() -> bool:
    path, offset, size = (
        inferior.text_at(_parameter("path")),
        _parameter("offset"),
        _parameter("size"),
    )
    quoted = path.replace("\\", "\\\\").replace('"', '\\"')
    inferior.images[path] = range(offset, offset + size)
    gdb.execute(f'with confirm off -- add-symbol-file "{quoted}" -o {offset:#x}', to_string=True)
    with suppress(OSError):
        inferior.kernels.update(json.loads(Path(f"{path}.json").read_text()))
    breakpoints.update()
    return False


def on_library(event: Any) -> None:
    """A new run has everything at other addresses."""
    if not Path(event.new_objfile.filename).name.startswith("libpumice"):
        return
    for path in inferior.images:
        with suppress(gdb.error):
            gdb.execute(f'with confirm off -- remove-symbol-file "{path}"', to_string=True)
    inferior.images.clear()
    breakpoints.forget()
    while _own:
        _own.pop().delete()
    _own.append(_Hook("pumice_debug_loaded", _load_image))
    _own.append(_Hook("pumice_debug_stopped", lambda: not _is_at_watchpoint()))
    _own.append(_Hook("pumice_debug_stopped_compiled", lambda: True))
    _own.append(_Hook("pumice_debug_found", lambda: True))


def _is_at_watchpoint() -> bool:
    """Which has a breakpoint of its own there, that the user may have told gdb to ignore."""
    return inferior.state()["reason"] == STOP_WATCHPOINT


def on_breakpoint(_: Any) -> None:
    with suppress(gdb.error):  # if no program is running
        breakpoints.update()


def on_stop(event: Any) -> None:
    inferior.chosen.clear()
    try:
        frame = inferior.device_frame()
        breakpoints.update(inferior.workgroup_of(inferior.state()) if frame else ())
    except gdb.error:
        return
    points = getattr(event, "breakpoints", [])
    if frame and frame != gdb.newest_frame():
        print(f"\n{_reason()}")
        frame.select()
        gdb.execute("frame")
    elif frame and (lane := breakpoints.tied_lane(points)) is not None:
        inferior.show_lane(lane)
    elif gdb.newest_frame().name() == "pumice_debug_found":
        _show_finding()
    if frame and points:
        print(inferior.describe())
        if inferior.state()["was_compiled"]:
            print(_COMPILED)


def _reason() -> str:
    state = inferior.state()
    if state["reason"] == STOP_FAULT:
        address = f" (address {state['offset']:#x})" * bool(state["offset"])
        return f"A kernel {inferior.text_at(state['text'])}{address}."
    if state["reason"] == STOP_FINDING:
        return inferior.text_at(state["text"])
    if state["reason"] == STOP_WATCHPOINT:
        return "\n".join(breakpoints.describe_change(breakpoints.hit()))
    return "Interrupted a kernel."


def _show_finding() -> None:
    frame = gdb.newest_frame()
    print(f"\n{inferior.text_at(_parameter('text'))}")
    while frame and (
        not frame.name() or _NOT_THE_PROGRAMS.search(gdb.solib_name(frame.pc()) or "")
    ):
        frame = frame.older()
    if frame:
        frame.select()
        gdb.execute("frame")


def stops_here() -> bool:
    """After Ctrl-C, a kernel that is running stops at its next instruction instead."""
    with suppress(gdb.error):
        if (state := inferior.state())["running"] and not state["must_pause"]:
            inferior.set_state("must_pause", 1)
            return False
    return True
