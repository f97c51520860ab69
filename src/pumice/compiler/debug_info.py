"""The types of kernels' parameters and of variables, from the debug information in LLVM IR."""

import re
from dataclasses import replace

from pumice.binary.declarations import NARROW_REALS, Declarations, Kind, Type, real

_NODE = re.compile(r"^(!\d+) = (.*)", re.MULTILINE)
_FIELD = re.compile(r'(\w+): ("[^"]*"|[^,)]*)')
_SYMBOL = r'@("[^"]*"|[\w.$-]+)'
_KERNEL = re.compile(rf"^define [^@\n]*amdgpu_kernel void {_SYMBOL}.*!dbg (!\d+)", re.MULTILINE)
_VARIABLE = re.compile(rf"^{_SYMBOL} = (?!private).*!dbg (!\d+)", re.MULTILINE)
_INTEGERS = {
    "boolean": Kind.BOOL,
    "signed": Kind.SIGNED,
    "signed_char": Kind.SIGNED,
    "unsigned": Kind.UNSIGNED,
    "unsigned_char": Kind.UNSIGNED,
    "UTF": Kind.UNSIGNED,
}
_QUALIFIERS = {"typedef", "const_type", "volatile_type", "restrict_type", "atomic_type"}
_POINTERS = {"pointer_type": "*", "reference_type": "&", "rvalue_reference_type": "&&"}
_VOID = Type("void", Kind.OPAQUE, 0)
_Node = dict[str, str]


def declarations(ir: str, names: dict[str, str]) -> Declarations:
    info = _DebugInfo(ir)
    return Declarations(
        {unquoted(symbol): info.parameters(node) for symbol, node in _KERNEL.findall(ir)},
        {unquoted(symbol): info.variable(node) for symbol, node in _VARIABLE.findall(ir)},
        names,
    )


def unquoted(text: str) -> str:
    """IR spells the bytes that are not plain ASCII in hexadecimal."""
    data = text.strip('"').encode()
    data = re.sub(rb"\\([0-9A-F]{2})", lambda match: bytes.fromhex(match[1].decode()), data)
    return data.decode(errors="replace")


class _DebugInfo:
    def __init__(self, ir: str) -> None:
        self._lines = dict(_NODE.findall(ir))
        self._types: dict[tuple[str, bool], Type] = {}

    def _node(self, reference: str) -> _Node:
        return dict(_FIELD.findall(self._lines[reference]))

    def _list(self, reference: str | None) -> list[str]:
        return re.findall(r"!\d+|null", self._lines[reference]) if reference else []

    def parameters(self, subprogram: str) -> tuple[Type, ...]:
        _, *types = self._list(self._node(self._node(subprogram)["type"])["types"])
        return tuple(self._type(each, follows=True) for each in types)

    def variable(self, expression: str) -> Type:
        return self._type(self._node(self._node(expression)["var"])["type"], follows=False)

    def _type(self, reference: str, follows: bool) -> Type:
        """Pointers are followed only once, so a type that points to itself has an end."""
        if reference == "null":
            return _VOID
        if (reference, follows) not in self._types:
            self._types[reference, follows] = self._read(self._node(reference), follows)
        return self._types[reference, follows]

    def _read(self, node: _Node, follows: bool) -> Type:
        tag, name = node.get("tag", "").removeprefix("DW_TAG_"), unquoted(node.get("name", ""))
        size, base = int(node.get("size", 0)) // 8, node.get("baseType", "null")
        if tag in _POINTERS:
            if not follows:
                return Type("pointer", Kind.POINTER, size)
            target = self._type(base, follows=False)
            return Type(target.name + _POINTERS[tag], Kind.POINTER, size, element=target)
        if tag in _QUALIFIERS:
            type = self._type(base, follows)
            return type if type.name else replace(type, name=name)
        if tag == "enumeration_type" and base != "null":
            return replace(self._type(base, follows), name=name)
        if tag == "array_type":
            return self._array(node, size, self._type(base, follows))
        if tag in ("structure_type", "class_type"):
            return self._struct(node, name, size, follows)
        return _basic(name, size, node.get("encoding", "").removeprefix("DW_ATE_"))

    def _array(self, node: _Node, size: int, element: Type) -> Type:
        if "DIFlagVector" in node.get("flags", ""):
            if element.kind is Kind.BOOL:  # a bit for each
                return Type("vector of bool", Kind.OPAQUE, size)
            count = int(self._node(self._list(node["elements"])[0])["count"])
            return Type(f"{element.name}{count}", Kind.VECTOR, size, element=element, count=count)
        count = size // max(element.size, 1)
        return Type(f"{element.name}[{count}]", Kind.ARRAY, size, element=element, count=count)

    def _struct(self, node: _Node, name: str, size: int, follows: bool) -> Type:
        if name in NARROW_REALS and NARROW_REALS[name].size == size:
            return NARROW_REALS[name]
        fields = []
        for member in map(self._node, self._list(node.get("elements"))):
            is_part = member.get("tag") in ("DW_TAG_member", "DW_TAG_inheritance")
            if is_part and not re.search("BitField|StaticMember|Virtual", member.get("flags", "")):
                offset = int(member.get("offset", 0)) // 8
                fields.append((offset, self._type(member["baseType"], follows)))
        if name.startswith("HIP_vector_type<") and fields:
            element = fields[0][1]
            return Type(name, Kind.VECTOR, size, element=element, count=len(fields))
        return Type(name, Kind.STRUCT, size, fields=tuple(fields))


def _basic(name: str, size: int, encoding: str) -> Type:
    if encoding == "float" and size <= 8:
        return real(name, size)
    if encoding == "complex_float" and size <= 16:
        part = real("real", size // 2)
        return Type(f"complex{8 * size}", Kind.COMPLEX, size, element=part, count=2)
    if encoding in _INTEGERS and "_BitInt" not in name:
        return Type(name, _INTEGERS[encoding], size)
    return Type(name, Kind.OPAQUE, size)
