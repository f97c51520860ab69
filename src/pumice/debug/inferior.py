"""What `native/tools/debug/debug.h` shows of the program's waves, and which of them is meant."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from typing import Any

import gdb  # type: ignore[import-untyped]

# The C's structs, whose fields all have 64 bits.
STATE = (
    "must_pause lane changes tie_count are_all_tied watchpoint_count hit old running reason text "
    "offset wave scratch kernel_object kernarg index workgroup_x workgroup_y workgroup_z "
    "size_x size_y size_z scalars vectors lds lds_size wave_size scratch_size frame stack "
    "was_compiled wave_count"
)
WAVE = "stub exec workgroup_x workgroup_y workgroup_z index at_barrier scalars vectors lds"
SPECIAL = {"vcc": 106, "m0": 124, "exec": 126, "scc": 128}
Wave = dict[str, int]

images: dict[str, range] = {}  # where the stubs of each file lie
kernels: dict[str, list[list[Any]]] = {}  # the arguments of each kernel object
chosen: list[Wave] = []  # the wave that `gpu wave` has chosen since the last stop, if any


def _address(symbol: str) -> int:
    return int(gdb.parse_and_eval(f"(unsigned long)&{symbol}"))


def read(address: int, size: int) -> bytes:
    return bytes(gdb.selected_inferior().read_memory(address, size))


def write(symbol: str, words: Sequence[int], first: int = 0) -> None:
    data = struct.pack(f"<{len(words)}q", *words)
    gdb.selected_inferior().write_memory(_address(symbol) + 8 * first, data)


def _records(symbol: str, fields: str, count: int) -> list[Wave]:
    names = fields.split()
    data = read(_address(symbol), 8 * len(names) * count)
    return [dict(zip(names, each)) for each in struct.iter_unpack(f"<{len(names)}Q", data)]  # noqa: B905


def state() -> Wave:
    return _records("pumice_debug", STATE, 1)[0]


def set_state(name: str, value: int) -> None:
    write("pumice_debug", [value], STATE.split().index(name))


def waves() -> list[Wave]:
    return _records("pumice_debug_waves", WAVE, state()["wave_count"])


def text_at(address: int) -> str:
    return str(gdb.Value(address).cast(gdb.lookup_type("char").pointer()).string(errors="replace"))


def is_stub(address: int) -> bool:
    return any(address in each for each in images.values())


def device_frame() -> Any:
    """The innermost, if this thread has stopped in a kernel."""
    frame = gdb.newest_frame()
    return next((each for each in (frame, frame.older()) if each and is_stub(each.pc())), None)


def wave() -> Wave:
    """The one that has stopped, or the one that `gpu wave` has chosen since."""
    if not gdb.selected_inferior().pid or not (found := state())["running"] or not found["wave"]:
        raise gdb.GdbError("No kernel is running.")
    found["lane"] %= found["wave_size"]
    if chosen:
        found.update(chosen[0])
    elif device_frame():
        found["lane"] = (int(gdb.newest_frame().read_register("r15")) - found["vectors"]) // 4
    data = read(found["scalars"] + 4 * SPECIAL["exec"], found["wave_size"] // 8)
    return {**found, "exec": int.from_bytes(data, "little")}


def workgroup_of(wave: Wave) -> tuple[int, ...]:
    return tuple(wave[f"workgroup_{axis}"] for axis in "xyz")


def thread_of(wave: Wave, lane: int) -> tuple[int, ...]:
    rest, x = divmod(wave["index"] * wave["wave_size"] + lane, wave["size_x"])
    return x, rest % wave["size_y"], rest // wave["size_y"]


def describe() -> str:
    found = wave()
    lane, idle = found["lane"], ", inactive" * (not found["exec"] >> found["lane"] & 1)
    place = f"workgroup {workgroup_of(found)}, wave {found['index']}, lane {lane}"
    return f"[{place}: thread {thread_of(found, lane)}{idle}]"


def show_lane(lane: int) -> None:
    set_state("lane", lane)
    if device_frame() and not chosen:
        found, level = state(), gdb.selected_frame().level()
        gdb.newest_frame().select()
        scratch = found["scratch"] + lane * found["scratch_size"]
        gdb.parse_and_eval(
            f"$r12 = {scratch}, $rbp = {scratch + found['frame']}, "
            f"$r9 = {scratch + found['stack']}, $r15 = {found['vectors'] + 4 * lane}"
        )
        gdb.execute(f"select-frame level {level}")
