"""The commands that show waves, registers, LDS and arguments."""

from __future__ import annotations

import re
import struct
from collections.abc import Callable, Iterator
from typing import Any

import gdb  # type: ignore[import-untyped]

from pumice.debug import inferior
from pumice.debug.inferior import SPECIAL, device_frame, read

_FORMATS = {"x": ("I", "{:#010x}"), "d": ("i", "{}"), "u": ("I", "{}"), "f": ("f", "{:.9g}")}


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


def list_waves(argument: str) -> None:
    """List the waves that have started and not ended: gpu waves"""
    current = inferior.wave()
    for number, wave in enumerate(inferior.waves()):
        is_current = wave["scalars"] == current["scalars"]
        if is_current and not inferior.chosen and device_frame():
            wave.update(stub=device_frame().pc(), exec=current["exec"])
        line = gdb.find_pc_line(wave["stub"])
        place = f"{line.symtab.filename}:{line.line}" if line.symtab else ""
        doing = "at the barrier" if wave["at_barrier"] else "running"
        print(
            f"{'*' if is_current else ' '} {number:<3} workgroup {inferior.workgroup_of(wave)}, "
            f"wave {wave['index']}, exec {wave['exec']:#x}, {doing}, "
            f"{place or gdb.format_address(wave['stub'])}"
        )


def choose_wave(argument: str) -> None:
    """Show another wave's registers and LDS, by its number in `gpu waves`: gpu wave N"""
    inferior.wave()
    if argument:
        waves = inferior.waves()
        wave = waves[_number(argument, len(waves), "wave")]
        inferior.chosen[:] = [wave] * (wave["scalars"] != inferior.state()["scalars"])
    print(inferior.describe())


def choose_lane(argument: str) -> None:
    """Choose the lane whose variables and registers are shown: gpu lane N"""
    lanes = inferior.wave()["wave_size"]
    if argument:
        inferior.show_lane(_number(argument, lanes, "lane"))
    print(inferior.describe())


def show_registers(argument: str) -> None:
    """Show registers, a VGPR in every lane: gpu registers [/x|/d|/u|/f] [s4 v0 a2 exec ...]
    With no name, it shows the first 32 of each kind, for the chosen lane."""
    wave, (show, names) = inferior.wave(), _formatted(argument)
    for name in names or [*SPECIAL, *(f"{kind}{n}" for kind in "sv" for n in range(32))]:
        match = re.fullmatch(r"\$?([sva])(\d+)", name)
        if name in SPECIAL:
            size = wave["wave_size"] // 8 if name in ("exec", "vcc") else 4
            data = read(wave["scalars"] + 4 * SPECIAL[name], size)
            values = [hex(int.from_bytes(data, "little"))]
        elif not match or int(match[2]) >= (106 if match[1] == "s" else 256):
            raise gdb.GdbError(f"There is no register {name}.")
        elif match[1] == "s":
            values = show(read(wave["scalars"] + 4 * int(match[2]), 4))
        else:
            size, number = 4 * wave["wave_size"], int(match[2]) + 256 * (match[1] == "a")
            values = show(read(wave["vectors"] + number * size, size))
            values = values if names else [values[wave["lane"]]]
        print(f"{name:<5} {' '.join(values)}")


def show_lds(argument: str) -> None:
    """Show the workgroup's LDS: gpu lds [/x|/d|/u|/f] [OFFSET [DWORDS]]
    $_lds() is its address, as in `print *(float *)$_lds()@4`."""
    wave, (show, words) = inferior.wave(), _formatted(argument)
    if not wave["lds_size"]:
        raise gdb.GdbError("This kernel has no LDS.")
    start = _number(words[0], wave["lds_size"], "offset") & -4 if words else 0
    size = 4 * int(gdb.parse_and_eval(words[1])) if words[1:] else 256
    for offset in range(start, end := min(start + size, wave["lds_size"]), 32):
        data = read(wave["lds"] + offset, min(32, end - offset))
        print(f"{offset:#06x}: {' '.join(show(data))}")


def _parameters() -> list[Any]:
    """The kernel's, as the DWARF has them."""
    frame = device_frame()
    while frame and frame.older() and inferior.is_stub(frame.older().pc()):
        frame = frame.older()
    block = frame.block() if frame and frame.function() else None
    while block and not block.function:
        block = block.superblock
    return [each for each in block or () if each.is_argument]


def _arguments() -> Iterator[tuple[str, Any]]:
    """Each one's name, with its value, or with a text if the DWARF gives it no type."""
    wave, parameters = inferior.wave(), _parameters()
    arguments = inferior.kernels.get(str(wave["kernel_object"]), [])
    for number, (name, _, kind, offset, size) in enumerate(arguments):
        data = read(wave["kernarg"] + offset, size)
        if len(parameters) == len(arguments) and parameters[number].type.sizeof == size:
            name, value = parameters[number].name, gdb.Value(data, parameters[number].type)
        else:
            whole = int.from_bytes(data, "little")
            value = f"{whole:#x}" + f" ({whole})" * (kind == "by_value" and size <= 8)
        yield name or f"argument {number + 1}", value


def show_arguments(argument: str) -> None:
    """Show the kernel's arguments as it was launched, however it was optimised: gpu arguments
    $_argument("NAME") is one of them, as in `print $_argument("out")[5]`."""
    for name, value in _arguments():
        print(f"{name} = {value}")


def argument(name: Any) -> Any:
    """The kernel's argument of that name, as it was launched."""
    value = dict(_arguments()).get(name.string())
    if not isinstance(value, gdb.Value):
        raise gdb.GdbError(f"The kernel's DWARF has no argument {name}; see `gpu arguments`.")
    return value


def lds() -> Any:
    """The address of the workgroup's LDS."""
    return gdb.Value(inferior.wave()["lds"]).cast(gdb.lookup_type("char").pointer())
