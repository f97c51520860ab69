"""C assertions that ctypes structures are laid out as a header has them."""

import ctypes


def assertions(c_name, structure, is_whole=True):
    c_type = f"struct {c_name}"
    facts = [f"sizeof({c_type}) {'==' if is_whole else '>='} {ctypes.sizeof(structure)}"]
    for name, _ in structure._fields_:
        if name == "pad":  # which a later header may put to use
            continue
        field = getattr(structure, name)
        facts.append(f"__builtin_offsetof({c_type}, {name}) == {field.offset}")
        facts.append(f"sizeof((({c_type} *)0)->{name}) == {field.size}")
    return facts


def program(headers, facts):
    includes = [f"#include <{header}>" for header in headers]
    return "\n".join([*includes, *(f'_Static_assert({fact}, "");' for fact in facts), ""])
