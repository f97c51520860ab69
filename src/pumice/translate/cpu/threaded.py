"""The first tier: a unit as a list of calls to handlers, one for each form of instruction."""

import hashlib
import struct
from collections.abc import Callable
from functools import cache, lru_cache
from typing import NamedTuple

from pumice.isa.instruction import Form
from pumice.native import abi
from pumice.semantics.ssa import ACCESSES, Op
from pumice.translate.checks import unit_of
from pumice.translate.requests import Machine, Source
from pumice.translate.template import FixedMode, template

_OP = struct.Struct("<Q8Iii")  # an `abi.Op`, several times quicker
_BLOCK = struct.Struct("<5IH2B")  # an `abi.Block`


class Handler(NamedTuple):
    machine: Machine
    form: Form
    mode: FixedMode  # as much of MODE as it reads and its unit never changes


@cache
def _handlers_of(machine: Machine, mode: FixedMode) -> Callable[[Form], tuple[int, Handler, int]]:
    """From a form to its handler's key, the handler, and its cost."""

    @cache
    def named(form: Form) -> tuple[int, Handler, int]:
        read = {use.offset for use in template(machine, form).uses if use.slot is None}
        handler = Handler(machine, form, tuple(each for each in mode if each[0] in read))
        digest = hashlib.blake2b(repr(handler).encode(), digest_size=8).digest()
        return int.from_bytes(digest), handler, _cost(machine, form)

    return named


def _cost(machine: Machine, form: Form) -> int:
    """Roughly how long its handler takes."""
    meaning = template(machine, form)
    accesses = sum(node.op in ACCESSES for node in meaning.nodes)
    return 1 + len(meaning.nodes) // 30 + 5 * accesses + 40 * (Op.MATRIX in meaning.ops)


@lru_cache(maxsize=1)  # the handlers are asked for next
def encode(source: Source) -> tuple[bytes, dict[int, Handler]]:
    """An `abi.UnitHeader` with its ops and blocks, and the handlers that they name."""
    if source.mode & abi.MODE_SHADOWED:
        machine = source.machine._replace(hook=f"{source.machine.hook}+shadows")
        source = source._replace(machine=machine, mode=source.mode ^ abi.MODE_SHADOWED)
    unit = unit_of(source)
    handlers: dict[int, Handler] = {}
    ops, blocks = [], []
    entry, returns = unit.source.entry, set(unit.return_points)
    named = _handlers_of(unit.machine, unit.fixed_mode)
    for block in unit.blocks:
        cost = 0
        for offset, size, form, operands in block.instructions:
            key, handlers[key], own_cost = named(form)
            ops.append(_OP.pack(key, *operands, offset - entry, offset - entry + size))
            cost += own_cost
        place = block.first, len(block.instructions), block.next or 0, block.target or 0
        flags = block.index in returns, block.awaits_others, block.polls
        blocks.append(_BLOCK.pack(*place, cost, *flags))
    extent = unit.extent.start - entry, len(unit.extent)
    header = abi.UnitHeader(len(ops), len(blocks), unit.entry, *extent, unit.may_poll, source.given)
    return b"".join([bytes(header), *ops, *blocks]), handlers
