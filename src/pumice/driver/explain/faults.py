"""What Pumice says when a dispatch has to stop, before the runtime hears of it."""

import errno
import struct
from collections import defaultdict
from contextlib import suppress

from pumice.binary.descriptor import DESCRIPTOR_SIZE, Descriptor
from pumice.binary.elf import Symbol
from pumice.binary.names import demangle
from pumice.driver.explain.stacks import Stacks
from pumice.driver.state.process import Call
from pumice.isa.decoder import LONGEST_INSTRUCTION, UNKNOWN, Decoder
from pumice.native import abi
from pumice.native.abi import Fault

_MOST_PLACES = 8
OWN_FAILURES = Fault.INSTRUCTION, Fault.PACKET, Fault.COPY_PACKET, Fault.COMMAND, Fault.TRANSLATION
_WORDS = {
    Fault.UNMAPPED: "touched address {address:#x}, which is not mapped for the GPU",
    Fault.SCRATCH: (
        "stored at offset {address:#x} of its private memory, which is past the end; for recursion "
        "or calls through pointers, raise hipLimitStackSize"
    ),
    Fault.MISALIGNED: "made a misaligned or private atomic access at address {address:#x}",
    Fault.NO_CODE: "went to address {address:#x}, where there is no code",
    Fault.TRAP: "trapped, as a failed assert or a call to abort does",
    Fault.DIMENSIONS: "was launched with an impossible grid",
    Fault.WORKGROUP_SIZE: "was launched with {address} workitems in a workgroup; 1 to 1024 fit",
    Fault.LDS_SIZE: "was launched with {address} bytes of LDS; a workgroup has {lds_size}",
    Fault.BACKEND: (
        "made the NVIDIA GPU fault, unless one on another stream did, most likely by running off "
        "the end of a buffer; PUMICE_CUDA_CHECK=1 finds the place"
    ),
    Fault.TRANSLATION: "cannot run, for the reason above",
}


def explain(call: Call, report: abi.Report, positions: list[abi.WavePosition]) -> str:
    call.system.gpu(report.gpu_id)
    if report.fault not in set(Fault):
        raise OSError(errno.EINVAL, "no such fault")
    call.system.has_timed_out |= report.fault == Fault.TIMEOUT
    call.system.has_failed |= report.fault in OWN_FAILURES
    try:
        return _describe(call, report, positions)
    except OSError:  # the program has unmapped what would tell more
        return f"a queue stopped at address {report.address:#x}: {Fault(report.fault).name}"


def _describe(call: Call, report: abi.Report, positions: list[abi.WavePosition]) -> str:
    if report.fault == Fault.PACKET:
        packet = call.connection.read(report.address, 64)
        return (
            f"the AQL packet at {report.address:#x} (type {packet[0]}, format {packet[2]}) is "
            f"invalid or not supported: {packet.hex(' ', -8)}"
        )
    if report.fault == Fault.COPY_PACKET:
        header = call.connection.read(report.address, 4)
        return f"the SDMA packet at {report.address:#x} is not supported: {header[::-1].hex()}"
    if report.fault == Fault.COMMAND:
        header = call.connection.read(report.address, 4)
        return (
            f"the PM4 command at {report.address:#x} (opcode {header[1]:#04x}) is invalid or not "
            f"supported: {header[::-1].hex()}"
        )
    if not report.kernel_object and report.fault == Fault.UNMAPPED:
        return f"a copy {_WORDS[Fault.UNMAPPED].format(address=report.address)}"
    if report.fault == Fault.INSTRUCTION:
        what = _instruction(call, report)
    elif report.fault == Fault.TIMEOUT:
        what = f"ran for more than {call.system.config.timeout:g} s"
    else:
        lds_size = call.system.gpu(report.gpu_id).target.lds_size
        what = _WORDS[report.fault].format(address=report.address, lds_size=lds_size)
    symbol = _symbol(call, report, report.kernel_object)
    name = demangle(symbol.name.removesuffix(".kd")) if symbol else f"at {report.kernel_object:#x}"
    stacks, lines = Stacks(), [f"kernel {name} {what}"]
    if report.pc:
        lines.append(f"at {_place(call, report, stacks, report.pc)}, in {_wave_name(report)}")
    return "\n  ".join(lines + _positions(call, report, stacks, positions))


def _symbol(call: Call, report: abi.Report, address: int) -> Symbol | None:
    if report.fault == Fault.BACKEND:
        return call.process.kernel_symbols.get(address)
    with suppress(OSError, KeyError, ValueError, struct.error):  # a wild store may have hit it
        return call.loaded_at(address, report.code_epoch).symbol_at(address)
    return None


def _place(call: Call, report: abi.Report, stacks: Stacks, pc: int) -> str:
    entry = report.kernel_object
    if not report.has_no_descriptor:
        entry += Descriptor.parse(call.connection.read(entry, DESCRIPTOR_SIZE)).entry_offset
    function = _symbol(call, report, pc)
    if function and function.address != entry:
        place = f"offset {pc - function.address:#x} of {demangle(function.name)}"
    else:
        place = f"offset {pc - entry:#x} from the kernel's entry"
    frame = stacks.device(call, report.code_epoch, pc)[0]
    return f"{place} ({frame.file}:{frame.line})" if frame.line else place


def _wave_name(position: abi.Report | abi.WavePosition) -> str:
    lane = getattr(position, "lane", abi.NO_LANE)
    text = f"workgroup {tuple(position.workgroup)}, wave {position.wave}"
    return text if lane == abi.NO_LANE else f"{text}, lane {lane}"


def _positions(
    call: Call, report: abi.Report, stacks: Stacks, positions: list[abi.WavePosition]
) -> list[str]:
    """Waves that run come first, since those at a barrier only wait for them."""
    groups: dict[tuple[int, int], list[abi.WavePosition]] = defaultdict(list)
    for position in sorted(positions, key=lambda each: (each.workgroup[::-1], each.wave)):
        groups[position.at_barrier, position.pc].append(position)
    lines = []
    for (at_barrier, pc), waves in sorted(groups.items())[:_MOST_PLACES]:
        count = f"{len(waves)} waves are" if waves[1:] else "1 wave is"
        doing = "waiting at the barrier" if at_barrier else "running"
        place = _place(call, report, stacks, pc) + ", first" * bool(waves[1:])
        lines.append(f"{count} {doing} at {place} in {_wave_name(waves[0])}")
    if len(groups) > _MOST_PLACES:
        lines.append(f"and others are at {len(groups) - _MOST_PLACES} more places")
    return lines


def _instruction(call: Call, report: abi.Report) -> str:
    target = call.system.gpu(report.gpu_id).target
    try:
        text = call.loaded_at(report.pc, report.code_epoch).text_at(report.pc, LONGEST_INSTRUCTION)
    except OSError:
        return "ran past the end of its code"
    instruction = Decoder(target).decode(text.code, report.pc - text.address)
    code = text.code[instruction.offset : instruction.end]
    words = " ".join(f"{word:08x}" for (word,) in struct.iter_unpack("<I", code))
    encoding = f"bytes {code.hex(' ')} ({words})"
    if instruction.form == UNKNOWN:
        return f"has an instruction that is unknown on {target.name}: {encoding}"
    return f"uses {instruction.form.name} in a form that Pumice lacks on {target.name}: {encoding}"
