"""Units from HIP source, for tests of the analyses."""

from pumice.binary.code_object import CodeObject
from pumice.compiler.build import Program, compile_program
from pumice.isa.targets import find_target
from pumice.translate.flow import Unit
from pumice.translate.requests import Machine, Source


def units(source, target, names=()):
    """Each kernel's, by its symbol."""
    program = Program(source, find_target(target), "hip", options=(), headers={}, names=names)
    code = CodeObject(compile_program(program).code_object)

    def unit(kernel):
        descriptor = kernel.descriptor
        text = code.segment_at(entry := kernel.address + descriptor.entry_offset)
        machine = Machine(target, descriptor.wave_size)
        return Unit(Source(machine, bytes(text.data), entry - text.address, descriptor.mode))

    return {name: unit(kernel) for name, kernel in code.kernels.items()}


def in_a_row(unit):
    """The layout in which a lane's first id is its number."""
    return (tuple(1 << bit for bit in range(unit.machine.wave_size.bit_length() - 1)),)
