"""C++ symbols as people wrote them."""

import ctypes


def demangle(symbol: str) -> str:
    """The symbol itself, if it is not mangled or the machine has no C++ runtime."""
    if not symbol.startswith("_Z"):
        return symbol
    try:
        runtime = ctypes.CDLL("libstdc++.so.6")
    except OSError:
        return symbol
    function = runtime["__cxa_demangle"]
    function.restype = ctypes.POINTER(ctypes.c_char)
    if not (text := function(symbol.encode(), None, None, None)):
        return symbol
    name = ctypes.string_at(text).decode(errors="replace")
    runtime.free(text)
    return name
