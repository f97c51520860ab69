"""AMD's pseudocode, as tinygrad has it from the manuals, translated to Python functions."""

import re
from collections import defaultdict
from functools import cache
from importlib import import_module

from tests.oracle import operations, prose
from tests.oracle.values import Value, truth

MANUALS = {"gfx942": "cdna", "gfx1100": "rdna3", "gfx1201": "rdna4"}
_TOKEN = re.compile(
    r"(?:\d+')?(?:0x[\da-fA-F]+|\d+\.\d+(?:e-?\d+)?F?|\d+(?![\d']))U?(?:LL)?|\d+'[A-Z]+"
    r"|(?:WAVE_MODE|TRAPSTS)\.\w+|\w+|\*\*|<<|>>|[<>=!+\-]=|<>|&&|\|\||\+:|\S"
)
_LEVELS = ["||", "&&", "|", "^", "&", "== != <>", "< <= > >=", "<< >>", "+ -", "* / %", "**"]
_PRECEDENCE = {op: level for level, ops in enumerate(_LEVELS) for op in ops.split()}
_ENDS = {"else", "elsif", "endif", "endfor", ")", ""}


@cache
def table(target, name):
    """tinygrad's PCODE or OPERANDS, by mnemonic."""
    module = {"PCODE": "str_pcode", "OPERANDS": "operands"}[name]
    rows = getattr(import_module(f"tinygrad.runtime.autogen.amd.{MANUALS[target]}.{module}"), name)
    return {re.sub("_e(32|64)$", "", op.name.lower()): row for op, row in rows.items()}


def _literal(text):
    size, _, digits = text.rpartition("'")
    if "." in digits:
        return f"real({float(digits.rstrip('F'))})"
    kind = "u" if "U" in digits else "b" if "x" in digits else "i"
    return f"Value({kind!r}, {size or 32 << ('L' in digits)}, {int(digits.rstrip('UL'), 0)})"


class _Parser:
    """An expression is its Python text. A place also has a way to make the text that stores."""

    def __init__(self, target, text):
        self.target = target
        self.tokens = [*_TOKEN.findall(text), ""][::-1]
        self.lambdas = set()

    def take(self, *expected):
        return self.tokens.pop() if self.tokens[-1] in expected else None

    def need(self, token):
        if not self.take(token):
            raise NotImplementedError(f"{self.tokens[-1]!r} for {token!r}")

    def listed(self, parse, end):
        items = [parse()]
        while self.take(","):
            items.append(parse())
        self.need(end)
        return items

    def expression(self, level=0):
        left = self.operand()[0]
        while _PRECEDENCE.get(self.tokens[-1], -1) >= level:
            op = self.tokens.pop()
            right = self.expression(_PRECEDENCE[op] + 1)
            if op in ("&&", "||"):
                left = f"truth({left}.number {'and' if op == '&&' else 'or'} {right}.number)"
            else:
                left = f"binary(mode, {op!r}, {left}, {right})"
        if level == 0 and self.take("?"):
            if_true = self.expression()
            self.need(":")
            return f"({if_true} if {left}.number else {self.expression()})"
        return left

    def operand(self):
        if op := self.take("-", "+", "!", "~"):
            return f"unary({op!r}, {self.operand()[0]})", None
        text, store = self.primary()
        while suffix := self.take(".", "["):
            text, store = (self.viewed if suffix == "." else self.indexed)(text, store)
        return text, store

    def viewed(self, text, store):
        name = self.tokens.pop().lower()
        return (
            f"view(mode, {text}, {name!r})",
            lambda value: store(f"stored(mode, {text}, {name!r}, {value})"),
        )

    def indexed(self, text, store):
        high = low = f"{self.expression()}.number"
        if self.take(":"):
            low = f"{self.expression()}.number"
        elif self.take("+:"):
            high = f"{low} + {self.expression()}.number - 1"
        self.need("]")
        return (
            f"item({text}, {high}, {low})",
            lambda value: store(f"with_item({text}, {high}, {low}, {value})"),
        )

    def primary(self):
        token = self.tokens.pop()
        if token == "(":
            return self.listed(self.expression, ")")[0], None
        if token == "{":
            if self.tokens[-1] == "VCC":  # a carry, and a sum
                (_, carry), (_, total) = self.listed(self.operand, "}")
                return "", lambda value: f"x = {value}; {carry('field(x, 64, 64)')}; {total('x')}"
            return f"concatenate({', '.join(self.listed(self.expression, '}'))})", None
        if match := re.fullmatch(r"(\d+)'([A-Z]+)", token):
            name = match[2].lower() + match[1]
            return f"cast(mode, {name!r}, {self.primary()[0]})", None
        if token[0].isdigit():
            return _literal(token), None
        if self.take("("):
            return self.call(token, ", ".join(self.listed(self.expression, ")"))), None
        if token in operations.CONSTANTS:
            return f"CONSTANTS[{token!r}]", None
        if token == "ROUND_MODE":
            return "real(mode.rounding)", lambda value: f"mode.rounding = {value}.number"
        if token in ("VGPR", "SGPR", "PC", "M0", "HW_REGISTERS", "CVT_OFF_TABLE"):
            raise NotImplementedError(token)
        return f"names[{token!r}]", lambda value: f"names[{token!r}] = {value}"

    def call(self, name, args):
        if name in self.lambdas:
            return f"{name}({args})"
        if operations.function(name):
            return f"function({name!r})(mode, {args})"
        if name in table(self.target, "PCODE"):
            return f"perform({self.target!r}, {name!r}, mode, names, {args})"
        raise NotImplementedError(name)

    def block(self):
        lines = []
        while self.tokens[-1] not in _ENDS:
            lines += [] if self.take(";") else self.statement()
        return [f"    {line}" for line in lines or ["pass"]]

    def statement(self):
        if self.take("if"):
            return self.conditional()
        if self.take("for"):
            name, _, first = self.tokens.pop(), self.need("in"), self.expression()
            last, _ = self.need(":") or self.expression(), self.need("do")
            head = f"for names[{name!r}] in counting({first}, {last}):"
            return [head, *self.block(), self.need("endfor") or ""]
        if self.take("declare"):
            name, _, _ = self.tokens.pop(), self.need(":"), self.tokens.pop()
            if not self.take("["):
                return []
            self.listed(self.expression, "]")
            return [f"names.setdefault({name!r}, {{}})"]
        if self.take("return"):
            return [f"return {self.expression()}"]
        if self.take("break"):
            return ["break"]
        if self.tokens[-3:-1] == ["lambda", "="]:
            name, *_ = (self.tokens.pop() for _ in range(4))
            return self.function(name)
        text, store = self.operand()
        op = self.tokens.pop()
        if op not in ("=", "+=", "-=") or not store:
            raise NotImplementedError(op)
        value = self.expression()
        return [store(value if op == "=" else f"binary(mode, {op[0]!r}, {text}, {value})")]

    def conditional(self):
        lines, word = [], "if"
        while word:
            lines.append(f"{word} {self.expression()}.number:")
            self.need("then")
            lines += self.block()
            word = self.take("elsif") and "elif"
        if self.take("else"):
            lines += ["else:", *self.block()]
        self.need("endif")
        return lines

    def function(self, name):
        self.lambdas.add(name)
        parameters = self.listed(self.tokens.pop, ")")
        self.need("(")
        is_block = self.tokens[-1] in ("if", "declare")
        body = self.block() if is_block else [f"    return {self.expression()}"]
        self.need(")")
        bind = f"    names.update(zip({parameters!r}, args))"
        return [f"def {name}(*args):", bind, *body]


def _item(whole, high, low):
    return whole[low] if isinstance(whole, dict) else operations.field(whole, high, low)


def _with_item(whole, high, low, part):
    if isinstance(whole, dict):
        return whole | {low: part}
    return operations.with_field(whole, high, low, part)


def variables(**values):
    return defaultdict(lambda: Value("b", 0, 0), values)


def _perform(target, name, mode, names, *args):
    """Another instruction, used as a function."""
    inner = variables(**{f"S{n}": each._replace(is_source=False) for n, each in enumerate(args)})
    inner["WAVE_MODE.IEEE"] = names["WAVE_MODE.IEEE"]
    program(target, name)(mode, inner)
    return inner["D0"]


def manual_entry(target, name):
    """Where an instruction is described. A dual one does what the single one does."""
    name = name.replace("v_dual_", "v_")
    if "dot2acc" in name:
        return "gfx942", name.replace("dot2acc", "dot2c")
    return "gfx1100" if "fma_mix" in name else target, name


@cache
def text_of(target, name):
    target, name = manual_entry(target, name)
    return prose.corrected(name, re.sub(r"//.*", "", table(target, "PCODE").get(name, "")))


@cache
def program(target, name):
    """It takes a Mode and the variables, which it changes."""
    parser = _Parser(target, text_of(target, name))
    if parser.tokens == [""]:
        raise NotImplementedError("there is no pseudocode")
    lines = parser.block()
    if parser.tokens != [""]:
        raise NotImplementedError(parser.tokens[-1])
    scope = vars(operations) | {"item": _item, "with_item": _with_item, "perform": _perform}
    scope["truth"] = truth
    scope["counting"] = lambda a, b: (Value("i", 32, n) for n in range(a.number, b.number + 1))
    exec("\n".join(["def run(mode, names):", *lines]), scope)
    return scope["run"]
