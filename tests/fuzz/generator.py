"""A random kernel for each seed, in C++ that means the same on the host and on the GPU."""

import random

INTEGERS = ["i8", "u8", "i16", "u16", "i32", "i32", "u32", "u32", "i64", "u64"]
FLOATS = ["f16", "f32", "f32", "f64"]

# In these, a, b and c are of the result's type T; A, B and C are them as the unsigned type U, which
# is at least 32 bits wide and so cannot overflow; n is a shift amount.
INTEGER_FORMS = [
    *("{A} + {B}", "{A} - {B}", "{A} * {B}", "{A} * {B} + {C}", "{A} + {B} + {C}", "-{A}"),
    *("{a} & {b}", "{a} | {b}", "{a} ^ {b}", "~{a}", "({a} & {b}) | {c}", "{a} ^ ~{b}"),
    *(
        "{A} << {n}",
        "{a} >> {n}",
        "({A} << {n}) + {B}",
        "({a} >> {n}) & 31",
        "{A} << 8 | ({B} & 255)",
    ),
    *("{a} / divisor({b})", "{a} % divisor({b})", "{a} / 7", "{a} % 100"),
    *("__builtin_elementwise_min({a}, {b})", "__builtin_elementwise_max({a}, {b})"),
    *("__builtin_elementwise_add_sat({a}, {b})", "__builtin_elementwise_sub_sat({a}, {b})"),
    *("__builtin_popcountl({A})", "__builtin_clz(u32({a}) | 1)", "__builtin_ffsl({A})"),
    *("__builtin_bitreverse32({A})", "__builtin_bswap32({A})", "__builtin_rotateleft32({A}, {B})"),
    # LLVM can make an unsigned high product signed if both factors fit 24 bits with their signs.
    *("u64(u32({a}) ^ 1u << 30) * u32({b}) >> 32", "i64(i32({a})) * i32({b}) >> 32"),
    # In 64 bits, LLVM 22 can lose the first mask of this one.
    *("(u32({A}) & 0xFFFFFF) * (u32({B}) & 0xFFF) + u32({C})", "i32(i16({a})) * i16({b})"),
]
# A float's maths library function is spelled with {f}.
FLOAT_FORMS = [
    *(
        "{a} + {b}",
        "{a} - {b}",
        "{a} * {b}",
        "-{a}",
        "{T}({a} * {b}) + {c}",
        "__builtin_fabs{f}({a})",
    ),
    *("__builtin_floor{f}({a})", "__builtin_ceil{f}({a})", "__builtin_trunc{f}({a})"),
    *("__builtin_rint{f}({a})", "__builtin_round{f}({a})"),
    # Which zero these give is unspecified.
    *("{T}(__builtin_fmin{f}({a}, {b})) + {T}(0)", "{T}(__builtin_fmax{f}({a}, {b})) + {T}(0)"),
]
# The GPU's half division is not correctly rounded, and the host has no fused half operation.
# The zero keeps LLVM from fusing an fma with a conversion to f16, which would round only once.
WIDE_FLOAT_FORMS = ["{a} / {b}", "__builtin_fma{f}({a}, {b}, {c}) + {T}(0)"]
REALS = [0.5, 1, -2, 4, 0.1, 3.75, -1e3, 1e-3, 1 / 6.283185307179586]
RELATIONS = ["<", "<=", ">", ">=", "==", "!="]
PLACES = ["p.x", "p.y", "p.local", "p.global", "p.workgroup", "p.size"]


def width(type):
    return int(type[1:])


class _Fields(dict):
    def __init__(self, make):
        self.make = make

    def __missing__(self, name):
        return self.make(name)


class Kernel:
    def __init__(self, seed):
        self.seed = seed
        self.random = random.Random(seed)
        types = self.random.sample(INTEGERS, 3) + self.random.sample(
            FLOATS, self.random.randint(0, 2)
        )
        self.variables = {f"v{n}": type for n, type in enumerate(types)}
        self.counters = []
        self.phase = 0
        self.has_array = self.random.random() < 0.3

    def chance(self, probability):
        return self.random.random() < probability

    def index(self):
        """Mostly linear in the workitem's ids, as real addresses are."""
        if self.chance(0.3):
            return self.value("u32", 1)
        pick = self.random.choice
        term = pick([*PLACES, *self.counters])
        scaled = f"{pick(PLACES)} * {pick([1, 1, 2, 3, 32])}u"
        return f"({scaled} {pick('+-^|')} {term} + {pick([0, 0, 1, 250])})"

    def constant(self, type):
        if type in FLOATS:
            return f"{type}({self.random.choice(REALS)})"
        bits = self.random.getrandbits(self.random.randint(1, width(type)))
        return f"{type}({self.random.choice(['', '', '~'])}{bits}ul)"

    def leaf(self, type):
        roll = self.random.random()
        if roll < 0.15:
            return self.constant(type)
        if roll < 0.25:
            return self.convert(self.random.choice([*PLACES, *self.counters]), "u32", type)
        if roll < 0.33:
            return self.convert(f"p.in[{self.index()} & (INPUTS - 1)]", "u32", type)
        if roll < 0.43 and self.phase:
            place = (
                f"p.before[{self.index()} & 63]"
                if self.chance(0.6)
                else "p.before[p.size - 1 - p.local]"
            )
            return self.convert(place, "u64", type)
        if roll < 0.48 and self.has_array and self.phase:
            return self.convert(f"array[{self.index()} & 7]", "u32", type)
        alike = [name for name, each in self.variables.items() if each == type]
        name = self.random.choice(alike if alike and self.chance(0.7) else list(self.variables))
        return self.convert(name, self.variables[name], type)

    def convert(self, text, source, type):
        if source == type:
            return text
        if source in FLOATS and type in INTEGERS:
            if self.chance(0.4):
                return f"{type}(bits_of<u{width(source)}>({text}))"
            return f"truncated<{type}>({'f32' if source == 'f16' else ''}({text}))"
        if source in INTEGERS and type in FLOATS and self.chance(0.25):
            return f"from_bits<{type}>(u{width(type)}({text}))"
        # Compilers differ on whether a conversion to half rounds twice.
        return f"f16(f32({text}))" if type == "f16" else f"{type}({text})"

    def value(self, type, depth):
        if depth == 0 or self.chance(0.15):
            return self.leaf(type)
        if self.chance(0.1):
            return f"({self.condition()} ? {self.value(type, depth - 1)} : {self.leaf(type)})"
        if self.chance(0.1):
            source = self.random.choice(INTEGERS + FLOATS)
            return self.convert(self.value(source, depth - 1), source, type)

        def field(name):
            if name == "n":
                amount = self.leaf("u32") if self.chance(0.5) else self.random.randrange(64)
                return f"({amount} & {width(type) - 1})"
            if name in "ABC":
                return f"u{max(width(type), 32)}({self.value(type, depth - 1)})"
            fixed = {"T": type, "f": "" if type == "f64" else "f"}
            return fixed[name] if name in fixed else self.value(type, depth - 1)

        forms = (
            INTEGER_FORMS if type in INTEGERS else FLOAT_FORMS + WIDE_FLOAT_FORMS * (type != "f16")
        )
        return f"{type}({self.random.choice(forms).format_map(_Fields(field))})"

    def condition(self):
        if self.chance(0.25):
            return f"({self.index()} & {self.random.choice([1, 3, 32, 48])})"
        type = self.random.choice(list(self.variables.values()))
        test = f"({self.leaf(type)} {self.random.choice(RELATIONS)} {self.leaf(type)})"
        return (
            f"({test} {self.random.choice(['&&', '||', '^'])} !{self.condition()})"
            if self.chance(0.15)
            else test
        )

    def statement(self, depth):
        roll = self.random.random()
        if depth and roll < 0.25:
            otherwise = f" else {self.block(depth - 1)}" if self.chance(0.5) else ""
            return f"if {self.condition()} {self.block(depth - 1)}{otherwise}"
        if depth and roll < 0.42:
            counter, limit = f"i{depth}", self.leaf("u32")
            self.counters.append(counter)
            body = self.block(depth - 1)
            self.counters.pop()
            return (
                f"for (u32 {counter} = 0, end = {limit} & 7; {counter} < end; {counter}++) {body}"
            )
        if self.counters and roll < 0.5:
            return f"if {self.condition()} {self.random.choice(['break', 'continue'])};"
        if self.has_array and roll < 0.56:
            return f"array[{self.index()} & 7] = {self.value('u32', 1)};"
        name, type = self.random.choice(list(self.variables.items()))
        # Adding to the old value keeps an earlier mistake visible.
        update = "^" if type in INTEGERS else "+" if self.chance(0.7) else ""
        return f"{name} {update}= {self.value(type, 2)};"

    def block(self, depth):
        return (
            "{\n"
            + "\n".join(self.statement(depth) for _ in range(self.random.randint(1, 2)))
            + "\n}"
        )

    def digest(self, names):
        bits = (
            f"u64({name})" if type in INTEGERS else f"u64(bits_of<u{width(type)}>({name}))"
            for name, type in self.variables.items()
            if name in names
        )
        return " ^ ".join(f"{each} << {n}" for n, each in enumerate(bits)) or "0"

    def first_value(self, n):
        return f"p.in[p.global + {n}]" if self.chance(0.7) else self.random.choice(PLACES)

    def source(self):
        names, phases = list(self.variables), self.random.randint(1, 3)
        start = [
            f"{name} = {self.convert(self.first_value(n), 'u32', type)};"
            for n, (name, type) in enumerate(self.variables.items())
        ]
        start += ["for (u32 i = 0; i < 8; i++) array[i] = i * p.x;"] * self.has_array
        cases = []
        for self.phase in range(phases):
            body = start * (self.phase == 0) + [self.statement(2) for _ in range(6 // phases)]
            if self.phase + 1 < phases:
                body.append(f"p.after[p.local] = {self.digest(self.random.sample(names, 2))};")
            else:
                body += [
                    f"out[OUTPUTS * p.global + {n}] = {self.digest(names[n::4])};" for n in range(4)
                ]
            cases.append(f"if (phase == {self.phase}) {{\n" + "\n".join(body) + "\n}")
        inlining = "noinline" if self.chance(0.1) else "always_inline"
        return "\n".join(
            [
                f"struct State{self.seed} {{ enum {{ phases = {phases} }};",
                *(f"{type} {name};" for name, type in self.variables.items()),
                "u32 array[8];" * self.has_array,
                f"__attribute__(({inlining})) ",
                "FUNCTION void run(int phase, const Place &p, u64 *out) {",
                *cases,
                f"}} }};\nKERNEL(kernel{self.seed}, State{self.seed})\n",
            ]
        )
