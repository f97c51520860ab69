"""Loaded into gdb by `pumice debug`. It runs in gdb's own Python, and so imports nothing of Pumice.

`native/tools/debug.c` makes kernels look like x86 code. This loads their symbols, stops at faults
and at Ctrl-C, and adds the `gpu` commands.
"""

import json
import os
import re
import struct
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import gdb  # type: ignore[import-untyped]

_STATE_FIELDS = (
    "must_pause lane running wave text offset scratch kernel_object kernarg index "
    "workgroup_x workgroup_y workgroup_z size_x size_y size_z "
    "scalars vectors lds lds_size wave_size scratch_size frame pc"
)
_STATE = _STATE_FIELDS.split()
_WAVE_FIELDS = "stub exec workgroup_x workgroup_y workgroup_z index at_barrier scalars vectors lds"
_WAVE = struct.Struct(f"<{len(_WAVE_FIELDS.split())}Q")
_SPECIAL = {"vcc": 106, "m0": 124, "exec": 126, "scc": 128}
_FORMATS = {"x": ("I", "{:#010x}"), "d": ("i", "{}"), "u": ("I", "{}"), "f": ("f", "{:.9g}")}
_GDB_IMAGE = "/gpu-code-"


def _address(symbol: str) -> int:
    return int(gdb.parse_and_eval(f"(unsigned long)&{symbol}"))


def _read(address: int, size: int) -> bytes:
    return bytes(gdb.selected_inferior().read_memory(address, size))


def _state() -> dict[str, int]:
    data = _read(_address("pumice_debug"), 8 * len(_STATE))
    return {name: value for name, (value,) in zip(_STATE, struct.iter_unpack("<Q", data))}  # noqa: B905


def _set(name: str, value: int) -> None:
    address = _address("pumice_debug") + 8 * _STATE.index(name)
    gdb.selected_inferior().write_memory(address, struct.pack("<Q", value))


def _text(address: int) -> str:
    return str(gdb.Value(address).cast(gdb.lookup_type("char").pointer()).string(errors="replace"))


def _is_device(frame: Any) -> bool:
    objfile = gdb.current_progspace().objfile_for_address(frame.pc())
    return bool(objfile and _GDB_IMAGE in objfile.filename)


def _device_frame() -> Any:
    """The innermost, if this thread has stopped in a kernel."""
    frame = gdb.newest_frame()
    for candidate in (frame, frame.older()):
        if candidate and _is_device(candidate):
            return candidate
    return None


class _Session:
    def __init__(self) -> None:
        self.gdb_images: list[str] = []
        self.kernels: dict[str, list[list[Any]]] = {}
        self.chosen_wave: int | None = None
        self.breakpoints: list[Any] = []

    def load_gdb_image(self) -> None:
        state = _state()
        path = _text(state["text"])
        quoted = path.replace("\\", "\\\\").replace('"', '\\"')
        gdb.execute(
            f'with confirm off -- add-symbol-file "{quoted}" -o {state["offset"]:#x}',
            to_string=True,
        )
        self.gdb_images.append(path)
        with suppress(OSError):
            self.kernels.update(json.loads(Path(f"{path}.json").read_text()))

    def forget(self, _: Any = None) -> None:
        """The next run has them at other addresses."""
        for path in self.gdb_images:
            with suppress(gdb.error):
                gdb.execute(f'with confirm off -- remove-symbol-file "{path}"', to_string=True)
        self.gdb_images.clear()

    def on_library(self, event: Any) -> None:
        if Path(event.new_objfile.filename).name.startswith("libpumice"):
            self.forget()
            for each in self.breakpoints:
                each.delete()
            self.breakpoints = [
                _Loaded("pumice_debug_loaded", internal=True),
                _Stopped("pumice_debug_stopped", internal=True),
            ]

    def on_stop(self, event: Any) -> None:
        self.chosen_wave = None
        frame = None
        with suppress(gdb.error):
            frame = _device_frame()
        if not frame:
            return
        if frame != gdb.newest_frame():
            state = _state()
            why = f"A kernel {_text(state['text'])}" if state["text"] else "Interrupted a kernel"
            if state["text"] and state["offset"]:
                why += f" (address {state['offset']:#x})"
            print(f"\n{why}.")
            frame.select()
            gdb.execute("frame")
        if getattr(event, "breakpoints", None):
            print(f"[{_describe()}]")


_session = _Session()


class _Loaded(gdb.Breakpoint):  # type: ignore[misc]
    def stop(self) -> bool:
        _session.load_gdb_image()
        return False


class _Stopped(gdb.Breakpoint):  # type: ignore[misc]
    def stop(self) -> bool:
        self.silent = True
        return True


def _waves() -> list[tuple[int, ...]]:
    (count,) = struct.unpack("<Q", _read(_address("pumice_debug_wave_count"), 8))
    return list(_WAVE.iter_unpack(_read(_address("pumice_debug_waves"), count * _WAVE.size)))


def _wave() -> dict[str, int]:
    """The one that has stopped, or the one that `gpu wave` has chosen since."""
    if not gdb.selected_inferior().pid or not (state := _state())["running"] or not state["wave"]:
        raise gdb.GdbError("No kernel is running.")
    if _session.chosen_wave is not None:
        state.update(zip(_WAVE_FIELDS.split(), _waves()[_session.chosen_wave]))  # noqa: B905
    size = state["wave_size"] // 8
    state["exec"] = int.from_bytes(_read(state["scalars"] + 4 * _SPECIAL["exec"], size), "little")
    frame = _device_frame() if _session.chosen_wave is None and state["scratch_size"] else None
    lane = state["lane"] % state["wave_size"]
    if frame:
        lane = (int(frame.read_register("r12")) - state["scratch"]) // state["scratch_size"]
    return {**state, "lane": lane}


def _describe() -> str:
    wave = _wave()
    rest, x = divmod(wave["index"] * wave["wave_size"] + wave["lane"], wave["size_x"])
    thread = x, rest % wave["size_y"], rest // wave["size_y"]
    workgroup = tuple(wave[f"workgroup_{axis}"] for axis in "xyz")
    idle = ", inactive" * (not wave["exec"] >> wave["lane"] & 1)
    return (
        f"workgroup {workgroup}, wave {wave['index']}, lane {wave['lane']}: thread {thread}{idle}"
    )


def _number(text: str, count: int, what: str) -> int:
    number = int(gdb.parse_and_eval(text))
    if not 0 <= number < count:
        raise gdb.GdbError(f"There is no {what} {number}; they go from 0 to {count - 1}.")
    return number


def _formatted(argument: str) -> tuple[Callable[[bytes], list[str]], list[str]]:
    """A way to show dwords, from a leading /x, /d, /u or /f, and the other words."""
    words = argument.split()
    letter = words.pop(0)[1:] if words and words[0].startswith("/") else "x"
    if letter not in _FORMATS:
        raise gdb.GdbError("The formats are /x, /d, /u and /f.")
    code, pattern = _FORMATS[letter]
    return lambda data: [
        pattern.format(*each) for each in struct.iter_unpack(f"<{code}", data)
    ], words


def _list_waves(argument: str) -> None:
    """List the waves that have started and not ended: gpu waves"""
    current = _wave()
    for number, (stub, exec, x, y, z, index, waits, scalars, *_) in enumerate(_waves()):
        is_current = scalars == current["scalars"]
        if is_current and _session.chosen_wave is None and _device_frame():
            stub, exec = _device_frame().pc(), current["exec"]
        line = gdb.find_pc_line(stub)
        place = f"{line.symtab.filename}:{line.line}" if line.symtab else gdb.format_address(stub)
        doing = "at the barrier" if waits else "running"
        mark = "*" if is_current else " "
        print(
            f"{mark} {number:<3} workgroup {(x, y, z)}, wave {index}, exec {exec:#x}, "
            f"{doing}, {place}"
        )


def _choose_wave(argument: str) -> None:
    """Show another wave's registers and LDS, by its number in `gpu waves`: gpu wave N"""
    _wave()
    if argument:
        _session.chosen_wave = _number(argument, len(_waves()), "wave")
    print(f"[{_describe()}]")


def _choose_lane(argument: str) -> None:
    """Choose the lane whose variables and registers are shown: gpu lane N"""
    wave = _wave()
    if argument:
        lane = _number(argument, wave["wave_size"], "lane")
        _set("lane", lane)
        if frame := _device_frame():
            level = gdb.selected_frame().level()
            frame.select()
            scratch = wave["scratch"] + lane * wave["scratch_size"]
            gdb.parse_and_eval(f"$r12 = {scratch}, $rbp = {scratch + wave['frame']}")
            gdb.execute(f"select-frame level {level}")
    print(f"[{_describe()}]")


def _show_registers(argument: str) -> None:
    """Show registers, a VGPR in every lane: gpu registers [/x|/d|/u|/f] [s4 v0 a2 exec ...]
    With no name, it shows the first 32 of each kind, for the chosen lane."""
    wave, (show, names) = _wave(), _formatted(argument)
    for name in names or [*_SPECIAL, *(f"{kind}{n}" for kind in "sv" for n in range(32))]:
        match = re.fullmatch(r"\$?([sva])(\d+)", name)
        if name in _SPECIAL:
            size = wave["wave_size"] // 8 if name in ("exec", "vcc") else 4
            data = _read(wave["scalars"] + 4 * _SPECIAL[name], size)
            values = [hex(int.from_bytes(data, "little"))]
        elif not match or int(match[2]) >= (106 if match[1] == "s" else 256):
            raise gdb.GdbError(f"There is no register {name}.")
        elif match[1] == "s":
            values = show(_read(wave["scalars"] + 4 * int(match[2]), 4))
        else:
            size, number = 4 * wave["wave_size"], int(match[2]) + 256 * (match[1] == "a")
            values = show(_read(wave["vectors"] + number * size, size))
            values = values if names else [values[wave["lane"]]]
        print(f"{name:<5} {' '.join(values)}")


def _show_lds(argument: str) -> None:
    """Show the workgroup's LDS: gpu lds [/x|/d|/u|/f] [OFFSET [DWORDS]]
    $_lds() is its address, as in `print *(float *)$_lds()@4`."""
    wave, (show, words) = _wave(), _formatted(argument)
    if not wave["lds_size"]:
        raise gdb.GdbError("This kernel has no LDS.")
    start = _number(words[0], wave["lds_size"], "offset") & -4 if words else 0
    size = 4 * int(gdb.parse_and_eval(words[1])) if words[1:] else 256
    for offset in range(start, end := min(start + size, wave["lds_size"]), 32):
        data = _read(wave["lds"] + offset, min(32, end - offset))
        print(f"{offset:#06x}: {' '.join(show(data))}")


def _parameters() -> list[Any]:
    """The kernel's, as the DWARF has them."""
    frame = _device_frame()
    while frame and frame.older() and _is_device(frame.older()):
        frame = frame.older()
    if not (function := frame and frame.function()):
        return []
    return [each for each in gdb.block_for_pc(int(function.value().address)) if each.is_argument]


def _show_arguments(argument: str) -> None:
    """Show the kernel's arguments as it was launched, however it was optimised: gpu arguments"""
    wave, parameters = _wave(), _parameters()
    arguments = _session.kernels.get(str(wave["kernel_object"]), [])
    for number, (name, _, kind, offset, size) in enumerate(arguments):
        data = _read(wave["kernarg"] + offset, size)
        if len(parameters) == len(arguments) and parameters[number].type.sizeof == size:
            name, value = parameters[number].name, str(gdb.Value(data, parameters[number].type))
        else:
            whole = int.from_bytes(data, "little")
            value = f"{whole:#x}" + f" ({whole})" * (kind == "by_value" and size <= 8)
        print(f"{name or f'argument {number + 1}'} = {value}")


def _command(name: str, function: Callable[[str], None]) -> None:
    class Command(gdb.Command):  # type: ignore[misc]
        __doc__ = function.__doc__

        def invoke(self, argument: str, from_tty: bool) -> None:
            function(argument.strip())

    Command(name, gdb.COMMAND_USER, gdb.COMPLETE_NONE, name == "gpu")


def _function(name: str, function: Callable[[], Any]) -> None:
    class Function(gdb.Function):  # type: ignore[misc]
        __doc__ = function.__doc__

        def invoke(self) -> Any:
            return function()

    Function(name)


def _stops_here() -> bool:
    """After Ctrl-C, a kernel that is running stops at its next instruction instead."""
    with suppress(gdb.error):
        if (state := _state())["running"] and state["wave"] and not state["must_pause"]:
            _set("must_pause", 1)
            return False
    return True


def _lds() -> Any:
    """The address of the workgroup's LDS."""
    return gdb.Value(_wave()["lds"]).cast(gdb.lookup_type("char").pointer())


_command("gpu", lambda _: gdb.execute("help gpu"))
for _name, _does in {
    "waves": _list_waves,
    "wave": _choose_wave,
    "lane": _choose_lane,
    "registers": _show_registers,
    "lds": _show_lds,
    "arguments": _show_arguments,
}.items():
    _command(f"gpu {_name}", _does)
_function("_lds", _lds)
_function("_pumice_stops_here", _stops_here)
gdb.events.new_objfile.connect(_session.on_library)
gdb.events.stop.connect(_session.on_stop)
gdb.execute("set breakpoint pending on")
gdb.execute("set print thread-events off")
gdb.execute("catch signal SIGINT", to_string=True)
gdb.execute("condition $bpnum $_pumice_stops_here()")
# gdb itself runs without Pumice's library, and gives it to the program.
gdb.execute(f"set environment LD_PRELOAD={os.environ['PUMICE_DEBUG_PRELOAD']}")
