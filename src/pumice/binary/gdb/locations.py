"""Where a variable is, from a GPU's DWARF into an x86's.

At a stub, `native/tools/debug/stacks.c` has x86 registers point at the wave's registers and at the
lane's scratch. So whatever lies in one of those becomes a place in memory.
"""

from collections.abc import Callable, Iterator
from enum import IntEnum
from typing import NamedTuple

from pumice.binary.dwarf import Cursor, Unit

# x86 registers, by DWARF's numbers.
FRAME, STACK, SCRATCH, SCALARS, VECTORS = 6, 9, 12, 14, 15
_POINTERS = {32 + 32: STACK, 32 + 33: FRAME}  # s32 and s33
# The GPU's registers: their first number, how many, and where and how far apart they lie.
_REGISTERS = (
    (32, 64, SCALARS, 0, 4),
    (1088, 42, SCALARS, 4 * 64, 4),
    (1536, 256, VECTORS, 0, 4 * 32),
    (2048, 256, VECTORS, 256 * 4 * 32, 4 * 32),
    (2560, 256, VECTORS, 0, 4 * 64),
    (3072, 256, VECTORS, 256 * 4 * 64, 4 * 64),
)
_LDS = 2  # an address space


class _Op(IntEnum):
    ADDR, DEREF, CONST8U, CONSTS, SWAP, XDEREF, PLUS, LIT0 = (
        3,
        6,
        0x0E,
        0x11,
        0x16,
        0x18,
        0x22,
        0x30,
    )
    BREG0, REGX, FBREG, BREGX, PIECE, DEREF_SIZE = 0x70, 0x90, 0x91, 0x92, 0x93, 0x94
    BIT_PIECE, IMPLICIT_VALUE, STACK_VALUE, ADDRX = 0x9D, 0x9E, 0x9F, 0xA1


# The operands of each operation that is known: unsigned, signed, a block, or so many bytes.
_OPERANDS = {
    **dict.fromkeys((6, *range(0x12, 0x15), *range(0x16, 0x28), *range(0x29, 0x2F)), ""),
    **dict.fromkeys((*range(0x30, 0x50), 0x96, 0x9F), ""),
    **dict(zip(range(0x08, 0x12), "11224488us", strict=True)),
    **dict.fromkeys((0x23, 0x90, 0x93, 0xA1, 0xA8), "u"),
    **{3: "8", 0x15: "1", 0x91: "s", 0x92: "us", 0x94: "1", 0x9D: "uu", 0x9E: "b"},
}


class _Operation(NamedTuple):
    code: int
    operands: list[int]
    data: bytes


def leb128(number: int) -> bytes:
    """Signed, which also serves for any number that is not negative."""
    count = (number if number >= 0 else ~number).bit_length() // 7 + 1
    return bytes(number >> 7 * n & 0x7F | 0x80 * (n < count - 1) for n in range(count))


def _operations(expression: bytes) -> Iterator[_Operation]:
    cursor = Cursor(expression)
    readers: dict[str, Callable[[], int]] = {
        "u": cursor.unsigned,
        "s": cursor.signed,
        "b": lambda: len(cursor.take(cursor.unsigned())),
    }
    while (start := cursor.at) < len(expression):
        kinds = _OPERANDS[code := cursor.fixed(1)]
        operands = [
            readers[kind]() if kind in readers else cursor.fixed(int(kind)) for kind in kinds
        ]
        yield _Operation(code, operands, expression[start : cursor.at])


def _at(register: int, offset: int) -> bytes:
    return bytes([_Op.BREG0 + register]) + leb128(offset)


def _home_of(register: int) -> bytes:
    for first, count, base, offset, stride in _REGISTERS:
        if 0 <= register - first < count:
            return _at(base, offset + (register - first) * stride)
    raise KeyError(register)


class Translator(NamedTuple):
    """For the variables of one function."""

    unit: Unit
    bias: int  # at which the code object is loaded
    frame: int = SCRATCH  # a kernel with no frame pointer counts from zero

    def with_frame(self, frame_base: bytes) -> "Translator":
        is_register = frame_base[:1] == bytes([_Op.REGX])
        return self._replace(
            frame=_POINTERS.get(frame_base[1], SCRATCH) if is_register else SCRATCH
        )

    def translate(self, expression: bytes, is_listed: bool) -> bytes:
        """What cannot be translated is left out, and gdb calls it optimized out."""
        result, piece = b"", list[_Operation]()
        try:
            for operation in _operations(expression):
                if operation.code in (_Op.PIECE, _Op.BIT_PIECE):
                    result += self._piece(piece, is_listed) + operation.data
                    piece = []
                else:
                    piece.append(operation)
            return result + self._piece(piece, is_listed)
        except KeyError:  # an operation or a register that we do not know
            return b""

    def _piece(self, operations: list[_Operation], is_listed: bool) -> bytes:
        """Clang names a variable's address space with an xderef, and LLVM leaves that in place when
        it moves the variable into a register. So it is no access."""
        codes, space = bytes(each.code for each in operations), None
        if (at := codes.find(bytes([_Op.SWAP, _Op.XDEREF]))) > 0:
            space = (operations[at - 1].operands or [codes[at - 1] - _Op.LIT0])[0]
            operations = operations[: at - 1] + operations[at + 2 :]
        if not operations or (space == _LDS and operations[0].code in (_Op.ADDR, _Op.ADDRX)):
            return b""  # LLVM gives every variable in LDS the address zero
        first, last = operations[0], operations[-1]
        if last.code in (_Op.STACK_VALUE, _Op.IMPLICIT_VALUE):
            return b"".join(map(self._operation, operations))
        if first.code == _Op.REGX:
            return _home_of(first.operands[0])
        if first.code == _Op.BREGX and first.operands[0] not in _POINTERS:
            is_plain = space is not None and len(operations) == 1 and not first.operands[1]
            return _home_of(first.operands[0]) if is_plain else b""
        if last.code != _Op.DEREF:
            return b"".join(map(self._operation, operations))
        slot = b"".join(map(self._operation, operations[:-1]))
        if is_listed and space is not None:  # the value has been spilled
            return slot
        return slot + bytes([_Op.DEREF_SIZE, 4]) + _at(SCRATCH, 0) + bytes([_Op.PLUS])

    def _operation(self, operation: _Operation) -> bytes:
        match operation:
            case _Op.FBREG, [offset], _:
                return _at(self.frame, offset)
            case _Op.BREGX, [register, offset], _ if register in _POINTERS:
                return _at(_POINTERS[register], offset)
            case _Op.BREGX, [register, offset], _:
                add = bytes([_Op.CONSTS, *leb128(offset), _Op.PLUS])
                return _home_of(register) + bytes([_Op.DEREF_SIZE, 4]) + add
            case _Op.ADDR | _Op.ADDRX as code, [operand], _:
                address = self.unit.address(operand) if code == _Op.ADDRX else operand
                return bytes([_Op.CONST8U]) + ((self.bias + address) % (1 << 64)).to_bytes(
                    8, "little"
                )
        return operation.data
