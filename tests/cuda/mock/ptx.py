"""Replaces a file of PTX with a library for the mock of libcuda: `ptx.py FILE`.

It knows the instructions that LLVM and Pumice write, with the meanings in NVIDIA's manual. It needs
only Python's own library, so that it also runs in the ROCm root. If MOCK_PTXAS names that program,
the PTX must pass it first.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

TYPE = re.compile(r"[usbf]\d+$|pred$")
SPECIAL = {"%tid.x": "t->index", "%globaltimer": "now()", "lds": "0", "_": "ignored"}
SPECIAL |= {f"%ctaid.{axis}": f"t->block[{n}]" for n, axis in enumerate("xyz")}
SOURCES = {"idx": "", "bfly": "t->index ^", "up": "t->index -", "down": "t->index +"}
DIRECTIONS = {"rp": "FE_UPWARD", "rm": "FE_DOWNWARD", "rz": "FE_TOWARDZERO"}
WHOLE = {"rni": "rint", "rzi": "trunc", "rmi": "floor", "rpi": "ceil"}
RELATIONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
RELATIONS |= {"lo": "<", "ls": "<=", "hi": ">", "hs": ">="}
# A, B and C are the sources, W is the width, and WIDE a type of twice that.
INTEGERS = {
    "add": "(u64)A + B",
    "sub": "(u64)A - B",
    "mul.lo": "(u64)A * B",
    "mad.lo": "(u64)A * B + C",
    "mul.hi": "(WIDE)A * B >> W",
    "mul.wide": "(WIDE)A * B",
    "mad.wide": "(WIDE)A * B + RAW3",
    "div": "B ? A / B : -1",
    "rem": "B ? A % B : -1",
    "neg": "-(u64)A",
    "abs": "A < 0 ? -(u64)A : A",
    "min": "MIN(A, B)",
    "max": "MAX(A, B)",
    "and": "A & B",
    "or": "A | B",
    "xor": "A ^ B",
    "not": "~A",
    "shl": "(u32)RAW2 < W ? (u64)A << (u32)RAW2 : 0",
    "shr": "(WIDE)A >> MIN((u32)RAW2, W)",
    "shf.l.wrap": "((u64)B << 32 | A) << C % 32 >> 32",
    "shf.r.wrap": "((u64)B << 32 | A) >> C % 32",
    "shf.l.clamp": "((u64)B << 32 | A) << MIN(C, 32) >> 32",
    "shf.r.clamp": "((u64)B << 32 | A) >> MIN(C, 32)",
    "popc": "__builtin_popcountll(A)",
    "clz": "A ? __builtin_clzll(A) - 64 + W : W",
    "brev": "reversed(A, W)",
    "prmt": "permuted((u64)B << 32 | A, C)",
    "bfe": "field(A, (u8)RAW2, (u8)RAW3, W, (WIDE)-1 < 0)",
}
REALS = {
    "add": "A + B",
    "sub": "A - B",
    "mul": "A * B",
    "div": "A / B",
    "rcp": "1 / A",
    "sqrt": "sqrt(A)",
    "fma": "W == 64 ? fma(A, B, C) : fmaf(A, B, C)",
    "neg": "-A",
    "abs": "fabs(A)",
    "min": "extremum(A, B, 0)",
    "max": "extremum(A, B, 1)",
    "add.ftz": "flushed(flushed(A) + flushed(B))",
    "min.NaN": "A != A || B != B ? NAN : extremum(A, B, 0)",
    "max.NaN": "A != A || B != B ? NAN : extremum(A, B, 1)",
    "fma.ftz": "flushed(fmaf(flushed(A), flushed(B), flushed(C)))",
    "mul.ftz": "flushed(flushed(A) * flushed(B))",
    "rcp.approx.ftz": "flushed(1 / flushed(A))",
    "lg2.approx.ftz": "rough(log2(flushed(A)))",
    "sqrt.approx.ftz": "rough(sqrt(flushed(A)))",
    "rsqrt.approx.ftz": "rough(1 / sqrt(flushed(A)))",
}
ATOMICS = {
    "exch": "B",
    "cas": "A == B ? C : A",
    "inc": "A >= B ? 0 : A + 1",
    "dec": "!A || A > B ? B : A - 1",
}


def width(kind):
    return 8 if kind == "pred" else int(kind[1:])


def read(kind, bits):
    if kind == "pred":
        return f"({bits} & 1)"
    return f"REAL({kind}, {bits})" if kind[0] == "f" else f"(({kind}){bits})"


def bits_of(kind, value):
    return f"BITS({kind}, u{width(kind)}, {value})" if kind[0] == "f" else f"({value})"


def result_of(kind, value):
    """Narrow arithmetic has one NaN, with every bit but the sign."""
    bits = bits_of(kind, value)
    return f"canonical_{kind}({bits})" if kind in ("f16", "f32") else bits


def formula(text, kind, sources):
    names = {"W": str(width(kind)), "WIDE": f"{'s' if kind[0] == 's' else 'u'}{2 * width(kind)}"}
    for n, source in enumerate(sources):
        names |= {"ABC"[n]: read(kind, source), f"RAW{n + 1}": source}
    return result_of(kind, re.sub(r"\w+", lambda word: names.get(word[0], word[0]), text))


class Translator:
    def __init__(self):
        self.registers = {}
        self.tables = set()
        self.pauses = 0
        self.function = ""

    def operand(self, text):
        if text[0] == "{":
            return [self.operand(each.strip()) for each in text[1:-1].split(",")]
        if text[0] == "[":
            return "+".join(map(self.operand, text[1:-1].split("+")))
        if text[0] == "!":
            return f"(~{self.operand(text[1:])})"
        if text in SPECIAL:
            return SPECIAL[text]
        if text in self.tables:
            return f"(u64){text}"
        if text[0] == "%":
            return f"r[{self.registers.setdefault((self.function, text), len(self.registers))}]"
        if text.startswith(("run_param", "__local_depot")):
            return f"(u64)t->{'parameters' if text[0] == 'r' else 'local'}"
        if found := re.search(r"(param_?|retval)(\d+)$", text):
            depth = "t->depth" if found.start() else "t->depth + 1"  # its own, or a callee's
            return f"(u64)t->passed[{depth}][{0 if found[1] == 'retval' else 1 + int(found[2])}]"
        return f"({re.sub('^0[fd]', '0x', text.rstrip('U'))}ull)"

    def pause(self, state):
        self.pauses += 1
        return f"PAUSE(pause{self.pauses}, {state});"

    def statement(self, line):
        if line.endswith(":"):
            return line.replace("$", "") + ";"
        if found := re.match(r"\.(visible \.entry|func\s*(\(.*?\))?) (\w+)\(", line):
            self.function = found[3]
            return f"{self.function}:;"
        if found := re.match(r"\.global .*\.b8 (\w+)\[(\d+)\] = (.*)", line):
            self.tables.add(found[1])
            return f"static const _Alignas(16) u8 {found[1]}[{found[2]}] = {found[3]}"
        if line[0] in ".{})":
            return ""
        guard, name, rest = re.fullmatch(r"(?:@(\S+)\s+)?([\w.:]+)\s*(.*);", line).groups()
        if name.startswith("bra"):
            code = f"goto {rest.replace('$', '')};"
        elif name.startswith("call"):
            self.pauses += 1
            callee = re.search(r"(\w+), \(", rest)[1]
            code = f"t->back[t->depth++] = &&back{self.pauses}; goto {callee}; back{self.pauses}:;"
        else:
            operands = map(str.strip, re.findall(r"\s*\{.*?\}|[^,]+", rest))
            code = self.instruction(name.split("."), *map(self.operand, operands))
        return f"if ({self.operand(guard)} & 1) {{ {code} }}" if guard else code

    def instruction(self, words, *operands):
        kinds = [word for word in words if TYPE.match(word)]
        match words:
            case ["ret"] if self.function != "run":
                return "goto *t->back[--t->depth];"
            case ["ret" | "exit" as how]:
                return "return ENDED;" if how == "ret" else "return FAILED;"
            case ["mma", _, _, shape, _, _, result, a, b, _]:
                return self.multiply(int(shape.partition("k")[2]), result, (a, b), *operands)
            case ["wgmma", "mma_async", *_, kind]:
                return self.multiply_in_warpgroup(kind, *operands)
            case ["wgmma", *_]:
                return ""
            case ["ldmatrix", *_]:
                return self.load_matrices("trans" in words, *operands)
            case ["stmatrix", *_]:
                return self.store_matrices(*operands)
            case ["cp", "async", "wait_all"]:
                return "finish_copies(t);"
            case ["cp", "async", *_]:
                return f"start_copy(t, {operands[0]}, {operands[1]}, {operands[-1]});"
            case ["pmevent"]:
                return ""
            case ["fence", *_]:
                return "__sync_synchronize();"
            case ["bar", "red", "popc", _]:
                return f"{self.pause('AT_BARRIER')} {operands[0]} = t->arrived;"
            case ["bar", *how]:
                return self.pause("AT_WARP" if "warp" in how else "AT_BARRIER")
            case ["ld" | "st" | "atom", *_]:
                return self.access(words, kinds[0], *operands)
            case ["vote" | "shfl", _, how, _]:
                result = {"ballot": "ballot(t->offers)", "any": "!!ballot(t->offers)"}.get(how)
                result = result or f"*t->offers[({SOURCES[how]} {operands[2]}) % 32]"
                return (
                    f"*t->offer = {operands[1]}; {self.pause('AT_WARP')}{operands[0]} = {result};"
                )
            case ["mov", kind] if isinstance(parts := operands[0], list):
                step = width(kind) // len(parts)
                return "".join(f"{to} = {operands[1]} >> {n * step};" for n, to in enumerate(parts))
        code = f"{operands[0]} = {self.value(words, kinds, *operands[1:])};"
        for direction in DIRECTIONS.keys() & words:
            code = f"fesetround({DIRECTIONS[direction]}); {code} fesetround(FE_TONEAREST);"
        return code

    def multiply(self, depth, kind, sources, results, a, b, totals):
        code = ""
        for first, registers in ((0, a), (4, b)):
            for n, register in enumerate(registers):
                code += f"memcpy(&t->offer[{first + n}], &(u64){{{register}}}, {width(kind) // 8});"
        code += self.pause("AT_WARP")
        names = ", ".join(f'"{each}"' for each in sources)
        for n, (result, total) in enumerate(zip(results, totals, strict=True)):
            value = f"product(t, {n}, {depth}, {names}, {read(kind, total)}, NULL, NULL)"
            code += f"{result} = {bits_of(kind, value) if kind[0] == 'f' else f'(s64){value}'};"
        return code

    def multiply_in_warpgroup(self, kind, results, a, b, adds, _a, _b, *transposed):
        registers = a if isinstance(a, list) else []
        code = "".join(f"t->offer[{n}] = {register};" for n, register in enumerate(registers))
        code += f"t->wgmmas++; {self.pause('AT_WARP')}"
        a = "NULL" if registers else f"&(struct operand){{{a}, {transposed[0]}}}"
        b = f"&(struct operand){{{b}, {transposed[-1]}}}"
        for n, result in enumerate(results):
            total = f"{adds} ? {read('f32', result)} : 0"
            value = f'product(t, {n}, 16, "{kind}", "{kind}", {total}, {a}, {b})'
            code += f"{result} = {bits_of('f32', value)};"
        return code

    def load_matrices(self, transposes, results, address):
        """The second pause keeps a quick thread from storing before the others have loaded."""
        loads = (f"{to} = matrix(t, {n}, {transposes:d});" for n, to in enumerate(results))
        first, second = self.pause("AT_WARP"), self.pause("AT_WARP")
        return f"*t->offer = {address}; {first} {''.join(loads)} {second}"

    def store_matrices(self, address, values):
        stores = (f"*in_row(t, {n}) = {each};" for n, each in enumerate(values))
        first, second = self.pause("AT_WARP"), self.pause("AT_WARP")
        return f"*t->offer = {address}; {first} {''.join(stores)} {second}"

    def value(self, words, kinds, *sources):
        kind = kinds[-1]
        match words:
            case ["mov", _] if isinstance(parts := sources[0], list):
                step = width(kind) // len(parts)
                return "|".join(
                    f"(u64)(u{step}){part} << {n * step}" for n, part in enumerate(parts)
                )
            case ["cvta", "shared", _]:
                return f"(u64)t->shared + {sources[0]}"
            case ["mov" | "cvta", *_]:
                return sources[0]
            case ["copysign", _]:
                return bits_of(
                    kind, f"copysign({read(kind, sources[1])}, {read(kind, sources[0])})"
                )
            case ["prmt", _, "f4e"]:
                return formula("((u64)B << 32 | A) >> C % 4 * 8", kind, sources)
            case ["selp", _]:
                return f"{sources[2]} & 1 ? {sources[0]} : {sources[1]}"
            case ["setp", relation, _]:
                a, b = (read(kind, each) for each in sources)
                unordered = f"({a} != {a} || {b} != {b})" if kind[0] == "f" else "0"
                if relation in ("nan", "num"):
                    return f"{'!' * (relation == 'num')}{unordered}"
                joint = f"{unordered} ||" if relation[2:] == "u" else f"!{unordered} &&"
                return f"{joint} {a} {RELATIONS[relation[:2]]} {b}"
            case ["cvt", "rn", "f16x2", "f32"]:
                high, low = (result_of("f16", read(kind, each)) for each in sources)
                return f"{high} << 16 | {low}"
            case ["cvt", *_]:
                to, value = kinds[0], read(kind, sources[0])
                value = f"{WHOLE.get(words[1], '')}({value})"
                if kind[0] == "f" and to[0] != "f":
                    least = f"-((s128)1 << {width(to) - 1})" if to[0] == "s" else "0"
                    value = f"saturated({value}, {least}, ((s128)1 << {width(to)}) - 1 + {least})"
                return result_of(to, f"({to}){value}")
        name = ".".join(word for word in words[:-1] if word != "rn" and word not in DIRECTIONS)
        if (
            kind[0] == "f"
            and name in ("add", "sub", "mul")
            and {"rn", *DIRECTIONS}.isdisjoint(words)
        ):
            sys.exit(f"ptxas may fuse {'.'.join(words)}")
        return formula((REALS if kind[0] == "f" else INTEGERS)[name], kind, sources)

    def access(self, words, kind, first, second, *data):
        values, address = (second, first) if words[0] == "st" else (first, second)
        values = values if isinstance(values, list) else [values]
        holder = kind if kind[0] == "s" else f"u{width(kind)}"
        space = next((f"'{word[0]}'" for word in words if word in ("global", "shared", "local")), 0)
        place = f"t->reach(t, {space}, {address}, {len(values) * width(kind) // 8})"
        is_own = "param" in words or "nc" in words  # only a table is loaded as constant
        code = f"{holder} *p = (void *)({address if is_own else place});"
        if words[0] == "atom":
            name = words[-2] + ".ftz" * (kind == "f32" and "shared" not in words)
            new = formula(
                ATOMICS.get(name) or (REALS if kind[0] == "f" else INTEGERS)[name],
                kind,
                ["old", *data],
            )
            code += f"{holder} old = *p; while (!__sync_bool_compare_and_swap(p, old, {new}))"
            code += f" old = *p; {first} = old;"
        for n, value in enumerate(values if words[0] != "atom" else []):
            code += f"p[{n}] = {value};" if words[0] == "st" else f"{value} = p[{n}];"
        return f"{{ {code} }}" + (self.pause("READY") if {"volatile", "relaxed"} & {*words} else "")

    def source(self, ptx):
        def size(pattern):
            return found[1] if (found := re.search(pattern, ptx)) else "0"

        body = re.sub(r"//.*", "", ptx)
        body = re.sub(r"(?m)^\.func[^{;]*;", "", body)  # declarations
        # LLVM wraps a few moves in a scope with a register of their own.
        body = re.sub(
            r"\{ \.reg \.b\d+ tmp; (.*); \}", lambda m: m[1].replace("tmp", "_") + ";", body
        )
        lines = [line for line in map(str.strip, body.splitlines()) if line]
        statements = "\n".join(map(self.statement, lines))
        sizes = map(size, (r"depot\d+\[(\d+)", r"run_param_0\[(\d+)", r"\.reqntid (\d+)"))
        return (
            '#include "ptx.h"\nstatic enum state run(struct thread *t) {\n'
            f"u64 *r = t->registers, ignored; goto *(t->resume ?: &&run);\n{statements}\n}}\n"
            f"struct kernel kernel = {{run, {len(self.registers)}, {', '.join(sizes)}}};\n"
        )


if __name__ == "__main__":
    path = Path(sys.argv[1])
    if ptxas := os.environ.get("MOCK_PTXAS"):
        subprocess.run([ptxas, "-arch=sm_90a", "-O0", "-o", os.devnull, path], check=True)
    flags = ["-w", "-shared", "-fPIC", "-frounding-math", f"-I{Path(__file__).parent}"]
    source = Translator().source(path.read_text())
    subprocess.run(["cc", *flags, "-xc", "-", "-lm", "-o", path], input=source.encode(), check=True)
