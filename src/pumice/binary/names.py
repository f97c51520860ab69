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
    # Before gcc 13 it knows neither 16-bit float, so let `half` and `decimal32` stand in.
    for spelling in (symbol, symbol.replace("DF16_", "Dh").replace("DF16b", "Df")):
        if text := function(spelling.encode(), None, None, None):
            name = ctypes.string_at(text).decode(errors="replace")
            runtime.free(text)
            return name.replace("decimal32", "__bf16") if spelling != symbol else name
    return symbol
