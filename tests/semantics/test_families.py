"""Every compare, atomic, load and store in the opcode tables, against what its name says."""

import operator
import re

import ml_dtypes
import numpy as np
import pytest

from pumice.isa.targets import TARGETS
from pumice.semantics.spellings import spelling
from tests.isa.left_out import opcodes
from tests.semantics.snippets import Snippets

SNIPPETS = Snippets()
RELATIONS = {name: getattr(operator, name) for name in ("lt", "le", "gt", "ge", "eq", "ne")}
RELATIONS |= {"lg": lambda a, b: (a < b) | (a > b), "o": lambda a, b: (a == a) & (b == b)}
RELATIONS |= {"f": lambda a, b: a < a, "t": lambda a, b: ~(a < a), "tru": lambda a, b: ~(a < a)}
RELATIONS |= {"u": lambda a, b: (a != a) | (b != b)}
BUFFER = "s_mov_b64 s[36:37], s[32:33]; s_mov_b32 s38, 4096; s_mov_b32 s39, 0x31016000"
FLAT = "v_or_b32 v64, s32, v8; v_mov_b32 v65, s33"


def members(pattern, *targets):
    """Each meaning once, as its first target, the opcode there, and the match of its usual name."""
    found = {}
    for target in targets:
        for name in sorted(opcodes(target)):
            if match := re.fullmatch(pattern, spelling(TARGETS[target].generation, name)):
                found.setdefault(match[0], (target, name, match))
    return found.values()


def span(letter, first, size):
    return f"{letter}[{first}:{first + (size + 3) // 4 - 1}]"


def few(random, dtype, shape):
    """So that some are equal."""
    return random.integers(-3, 4, shape).astype(dtype)


def compare(relation, a, b):
    return RELATIONS[relation](a, b) if relation in RELATIONS else ~RELATIONS[relation[1:]](a, b)


def add_compares(kind):
    dtype = np.dtype(f"{kind[0]}{int(kind[1:]) // 8}")
    names = [name for _, name, _ in members(rf"v_cmpx?_(?!class)\w+_{kind}", "gfx90a")]
    operands = f"vcc, {span('v', 0, dtype.itemsize)}, {span('v', 2, dtype.itemsize)}"
    lines = ["s_mov_b64 s[0:1], exec"]
    for n, name in enumerate(names, 8):
        result = f"v_mov_b32 v{n}, 1" if "cmpx" in name else f"v_cndmask_b32 v{n}, 0, 1, vcc"
        lines += [f"v_mov_b32 v{n}, 0", f"{name} {operands}", result, "s_mov_b64 exec, s[0:1]"]

    def prepare(state, random):
        for first in (0, 2):
            values = few(random, dtype, 64)
            if dtype.kind == "f":
                values[random.random(64) < 0.2] = np.nan
            state.set_fields(first, 8 * dtype.itemsize, [values.view(f"u{dtype.itemsize}")])

    def expect(state):
        fields = (state.fields(first, 8 * dtype.itemsize, 1)[0] for first in (0, 2))
        a, b = (each.astype(f"u{dtype.itemsize}").view(dtype) for each in fields)
        state.v[8 : 8 + len(names)] = [compare(name.split("_")[2], a, b) for name in names]

    SNIPPETS.add("gfx90a", "; ".join(lines), expect, prepare)


for letter in "fiu":
    for bits in (16, 32, 64):
        add_compares(f"{letter}{bits}")


def add_scalar_compare(target, name, relation, kind):
    """Of s24 with a less, an equal and a greater one, and with a NaN."""
    dtype = np.dtype(f"{kind[0]}{int(kind[1:]) // 8}")
    a, others = np.array([2]).astype(dtype), np.array([-1, 1, 2, 3]).astype(dtype)
    if dtype.kind == "f":
        others[0] = np.nan
    elif "cmpk" in name and dtype.kind == "u":
        others &= 0xFFFF
    lines = [f"s_mov_b32 s24, {a.view(f'u{dtype.itemsize}')[0]:#x}"]
    for n, other in enumerate(others.view(f"u{dtype.itemsize}"), 25):
        operand = f"{other & 0xFFFF:#x}" if "cmpk" in name else "s0"
        lines += [
            f"s_mov_b32 s0, {other:#x}",
            f"{name} s24, {operand}",
            f"s_cselect_b32 s{n}, 1, 0",
        ]

    def expect(state):
        state.s[:5] = [a.view(f"u{dtype.itemsize}")[0], *compare(relation, a, others)]

    SNIPPETS.add(target, "; ".join(lines), expect)


for target, name, match in members(r"s_cmpk?_(\w+)_(\w(?:16|32))", "gfx90a", "gfx1200"):
    add_scalar_compare(target, name, *match.groups())

# Of the old value, the operand, and a second operand: the one to compare with, or the bits to set.
ATOMICS = {
    "swap wrxchg write": lambda old, x, _: x,
    "cmpswap fcmpswap cmpst": lambda old, x, y: np.where(old == y, x, old),
    "add pk_add": lambda old, x, _: old + x,
    "sub": lambda old, x, _: old - x,
    "rsub": lambda old, x, _: x - old,
    "csub": lambda old, x, _: np.where(old >= x, old - x, 0),
    "cond_sub": lambda old, x, _: np.where(old >= x, old - x, old),
    "min smin umin fmin": lambda old, x, _: np.minimum(old, x),
    "max smax umax fmax": lambda old, x, _: np.maximum(old, x),
    "and": lambda old, x, _: old & x,
    "or": lambda old, x, _: old | x,
    "xor": lambda old, x, _: old ^ x,
    "mskor": lambda old, x, y: old & ~x | y,
    "inc": lambda old, x, _: np.where(old >= x, 0, old + 1),
    "dec": lambda old, x, _: np.where((old == 0) | (old > x), x, old - 1),
}
ATOMICS = {name: function for names, function in ATOMICS.items() for name in names.split()}
OPERATION = "|".join(sorted(ATOMICS, key=len, reverse=True))
RETURNS = {"gfx942": "sc0", "gfx1200": "th:TH_ATOMIC_RETURN"}
ATOMIC_TARGETS = "gfx90a", "gfx1010", "gfx1030", "gfx942", "gfx1200"


def atomic_types(operation, suffix):
    """The elements' type, and the size of the whole."""
    if operation == "pk_add":
        return np.dtype(ml_dtypes.bfloat16 if suffix == "bf16" else "f2"), 4
    size = 8 if suffix in ("x2", "f64", "b64", "u64", "i64") else 4
    is_float = "f" in (operation[0], suffix[:1])
    is_signed = operation in ("smin", "smax") or suffix[:1] == "i"
    return np.dtype(f"{'f' if is_float else 'i' if is_signed else 'u'}{size}"), size


def add_atomic(target, name, family, operation, form, suffix):
    """Each lane has a place of its own. The operands start at v10, and the old value at v0."""
    dtype, size = atomic_types(operation, suffix)
    has_two, lanes = "cmp" in operation or operation == "mskor", TARGETS[target].wave_sizes[0]
    old, x, y = (span("v", first, size) for first in (0, 10, 10 + size // 4))
    both, flag = span("v", 10, size << has_two), RETURNS.get(target, "glc")
    none = "null" if target == "gfx1200" else "0"
    in_lds = {"cmpst": f"{y}, {x}", "mskor": f"{x}, {y}"}.get(operation, x)
    assembly = {
        "ds": f"{name} v8, {in_lds}",
        "ds_rtn": f"{name} {old}, v8, {in_lds}",
        "ds_src2": f"{name} v8 offset:256",
        "global": f"{name} {old}, v8, {both}, s[32:33] {flag}",
        "flat": f"{FLAT}; {name} {old}, v[64:65], {both} {flag}",
        "buffer": f"{BUFFER}; {name} {both}, v8, s[36:39], {none} offen {flag}",
    }[family + form]
    count = lanes * size // dtype.itemsize

    def place(state):
        return (state.lds if family == "ds" else state.memory).view(dtype)

    def prepare(state, random):
        state.v[8] = size * state.lane
        place(state)[:] = few(random, dtype, len(place(state)))
        values = few(random, dtype, (2, count)).view(f"u{size}")
        state.set_fields(10, 8 * size, values)

    def expect(state):
        x, y = state.fields(10, 8 * size, 2).astype(f"u{size}", order="C").view(dtype)
        x = place(state)[1024 // dtype.itemsize :][:count] if form == "_src2" else x
        before = place(state)[:count].copy()
        place(state)[:count] = ATOMICS[operation](before, x, y)
        if family != "ds" or form == "_rtn":
            state.set_fields(10 * (family == "buffer"), 8 * size, [before.view(f"u{size}")])

    SNIPPETS.add(target, assembly, expect, prepare)


def add_scalar_atomic(target, name, family, operation, suffix):
    dtype, size = atomic_types(operation, suffix or "")
    data = span("s", 24, size << ("cmp" in operation))
    base = "s[36:39]" if family == "s_buffer" else "s[32:33]"

    def prepare(state, random):
        state.memory.view(dtype)[0], state.s.view(dtype)[:2] = 6, np.array([-5, 6]).astype(dtype)

    def expect(state):
        memory, registers = state.memory.view(dtype)[:1], state.s.view(dtype)
        memory[:], registers[0] = ATOMICS[operation](memory, registers[:1], registers[1]), 6

    SNIPPETS.add(target, f"{BUFFER}; {name} {data}, {base}, 0 glc", expect, prepare)


for target, name, match in members(
    rf"(ds|global|flat|buffer)(?:_atomic)?_({OPERATION})(_rtn|_src2)?_?(\w\d\d|bf16|x2|)",
    *ATOMIC_TARGETS,
):
    if match[2] != "write" or match[3]:
        add_atomic(target, name, match[1], match[2], match[3] or "", match[4])
for target, name, match in members(rf"(s|s_buffer)_atomic_({OPERATION})(?:_(x2))?", "gfx90a"):
    add_scalar_atomic(target, name, *match.groups())

WIDTHS = {"ubyte u8 byte b8": "u1", "sbyte i8": "i1", "ushort u16 short b16": "u2"}
WIDTHS |= {"sshort i16": "i2", "dword b32": "u4", "dwordx2 b64": "2u4", "dwordx3 b96": "3u4"}
WIDTHS |= {"dwordx4 b128": "4u4", "dwordx8": "8u4", "dwordx16": "16u4"}
WIDTHS = {name: np.dtype(dtype) for names, dtype in WIDTHS.items() for name in names.split()}


def add_access(target, name, family, verb, width, half):
    """Lanes lie 32 bytes apart, from byte 16 on, and the data starts at v0."""
    dtype, loads = WIDTHS[width], verb in ("load", "read")
    data, address = span("v", 0, dtype.itemsize), "v[64:65]" if family == "flat" else "v8"
    operands = f"{data}, {address}" if loads or family == "buffer" else f"{address}, {data}"
    rest = {"global": ", s[32:33]", "buffer": ", s[36:39], 0 offen"}.get(family, "")

    def prepare(state, random):
        state.v[8] = 32 * state.lane

    def expect(state):
        rows = (state.lds if family == "ds" else state.memory).view("u1").reshape(-1, 32)
        memory = rows[: len(state.lane), 16 : 16 + dtype.itemsize].view(dtype.base).T
        registers = state.v[: len(memory)]
        if half:
            registers = registers.view("u2")[:, half.endswith("hi") :: 2]
        target, source = (registers, memory) if loads else (memory, registers)
        target[:] = source.astype(target.dtype)

    SNIPPETS.add(target, f"{BUFFER}; {FLAT}; {name} {operands}{rest} offset:16", expect, prepare)


def add_scalar_access(target, name, family, verb, width):
    dtype, base = WIDTHS[width], "s[36:39]" if family == "s_buffer" else "s[32:33]"

    def expect(state):
        memory = state.memory.view("u1")[64 : 64 + dtype.itemsize].view(dtype.base)
        target, source = (state.s, memory) if verb == "load" else (memory, state.s)
        target[: len(memory)] = source[: len(memory)].astype(target.dtype)

    SNIPPETS.add(target, f"{BUFFER}; {name} {span('s', 24, dtype.itemsize)}, {base}, 64", expect)


WIDTH = "|".join(each for each in WIDTHS if each != "dwordx16")
for target, name, match in members(
    rf"(ds|global|flat|buffer)_(load|store|read|write)_({WIDTH})(_d16|_d16_hi)?", "gfx1030"
):
    add_access(target, name, *match.groups())
for target, name, match in members(
    rf"(s|s_buffer|s_scratch)_(load|store)_({WIDTH})", "gfx90a", "gfx1200"
):
    add_scalar_access(target, name, *match.groups())


@pytest.mark.parametrize("snippet", SNIPPETS.parameters())
def test_a_member_does_what_its_name_says(snippet):
    SNIPPETS.check(snippet)
