"""Whether a program throws away what a function has returned, by its x86-64 code after the call.

Only the common moves and arithmetic are known. Whatever else comes first counts as a use.
"""

from collections.abc import Callable, Sequence
from enum import Enum, auto

_LONGEST, _MOST_STEPS = 16, 200
_PREFIXES = b"\x2e\x3e\x64\x66\xf2\xf3"
_ESCAPE = 0x0F00  # for an opcode of two bytes
# With a ModRM byte. These write its register operand, and do not read it.
_LOADS = {0x63, 0x8B, 0x8D, *(_ESCAPE | each for each in (0xB6, 0xB7, 0xBE, 0xBF))}
_STORES = {0x89, 0xC7}  # likewise its other operand
_ARITHMETIC = {n for n in range(0x40) if n & 7 < 4} | {0x84, 0x85, 0x88, 0x8A, _ESCAPE | 0xAF}
_GROUPS = {0x80: 1, 0x81: 4, 0x83: 1, 0xC1: 1, 0xC6: 1, 0xC7: 4, 0xD1: 0, 0xFF: 0}  # immediates
_VECTORS = {_ESCAPE | n for n in (0x10, 0x11, 0x1E, 0x1F, 0x28, 0x29, 0x57, 0x6F, 0x7F, 0xD6, 0xEF)}


class _Flow(Enum):
    NEXT = auto()
    USES = auto()
    DROPS = auto()  # overwrites RAX, as any call does
    JUMPS = auto()
    BRANCHES = auto()
    RETURNS = auto()


def _operand(code: bytes, rex: int) -> tuple[int, bool]:
    """The length from the ModRM byte on, and whether its memory operand is addressed by RAX."""
    mode, base, length, uses = code[0] >> 6, code[0] & 7, 1, False
    if mode == 3:
        return 1, False
    if base == 4:
        base, length, uses = code[1] & 7, 2, not code[1] >> 3 & 7 and not rex & 2
    length += (4 * (base == 5), 1, 4)[mode]
    return length, uses or (not base and not rex & 1)


def _with_modrm(opcode: int, code: bytes, rex: int, is_short: bool) -> tuple[_Flow, int]:
    length, addresses = _operand(code, rex)
    length += min(_GROUPS.get(opcode, 0), 2 if is_short else 4)
    field = code[0] >> 3 & 7
    is_register = not field and not rex & 4 and opcode not in (*_GROUPS, *_VECTORS)
    is_other = code[0] & 0xC7 == 0xC0 and not rex & 1 and opcode not in _VECTORS
    if opcode in (0x31, 0x33) and is_register and is_other:  # xor with itself
        return _Flow.DROPS, length
    reads = (is_register and opcode not in _LOADS) or (is_other and opcode not in _STORES)
    if addresses or reads or (opcode == 0xFF and field in (3, 4, 5)):
        return _Flow.USES, length
    is_call = opcode == 0xFF and field == 2
    return _Flow.DROPS if is_register or is_other or is_call else _Flow.NEXT, length


def _decode(code: bytes) -> tuple[_Flow, int, int]:
    """What the first instruction does, its length, and how far it jumps."""
    at = len(code) - len(code.lstrip(_PREFIXES))
    is_short, rex = b"\x66" in code[:at], code[at] * (code[at] >> 4 == 4)
    at += bool(rex)
    opcode, at = (_ESCAPE | code[at + 1], at + 2) if code[at] == 0x0F else (code[at], at + 1)
    is_rax = not opcode & 7 and not rex & 1
    if opcode in (*_LOADS, *_STORES, *_ARITHMETIC, *_GROUPS, *_VECTORS):
        flow, length = _with_modrm(opcode, code[at:], rex, is_short)
        return flow, at + length, 0
    if opcode in (0xEB, 0xE9) or opcode >> 4 in (0x7, 0xF8):
        end = at + (4 if opcode == 0xE9 or opcode > _ESCAPE else 1)
        flow = _Flow.JUMPS if opcode in (0xEB, 0xE9) else _Flow.BRANCHES
        return flow, end, int.from_bytes(code[at:end], "little", signed=True)
    if opcode >> 3 == 0xB8 >> 3:  # mov of a constant
        size = 8 if rex & 8 else 2 if is_short else 4
        return _Flow.DROPS if is_rax else _Flow.NEXT, at + size, 0
    if opcode >> 4 == 5:  # push and pop
        return (_Flow.DROPS if opcode & 8 else _Flow.USES) if is_rax else _Flow.NEXT, at, 0
    simple = {0xE8: _Flow.DROPS, 0xC3: _Flow.RETURNS, 0xC9: _Flow.NEXT, 0x90: _Flow.NEXT}
    return simple.get(opcode, _Flow.USES), at, 0


def is_thrown_away(read: Callable[[int, int], bytes], returns: Sequence[int]) -> bool:
    """`returns` is the call's stack, since a function may pass the result on."""
    pending, seen = [(returns[0], 1)], set()
    while pending:
        place = address, depth = pending.pop()
        if place in seen:
            continue
        seen.add(place)
        try:
            flow, length, distance = _decode(read(address, _LONGEST))
        except (OSError, IndexError):
            return False
        if flow is _Flow.USES or len(seen) > _MOST_STEPS:
            return False
        if flow is _Flow.RETURNS:
            pending.append((returns[depth] if depth < len(returns) else 0, depth + 1))
        if flow in (_Flow.NEXT, _Flow.BRANCHES):
            pending.append((address + length, depth))
        if flow in (_Flow.JUMPS, _Flow.BRANCHES):
            pending.append((address + length + distance, depth))
    return True
