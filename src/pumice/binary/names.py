"""Names made fit to show: C++'s as people wrote them."""

import ctypes
import marshal
import os
import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache

from pumice.errors import Error

_SECONDS, _SECONDS_FOR_EACH = 1.0, 2e-4  # of processor time
_MOST_GROWTH, _FREE_GROWTH = 200, 1 << 20


@cache
def _runtime() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL("libstdc++.so.6")
    except OSError:
        return None


def printable(text: str) -> str:
    """Control characters are spelled out, so that they cannot work on a terminal."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


@contextmanager
def located(place: object) -> Iterator[None]:
    """Errors say where they were met, and stay on one line whatever names they quote."""
    try:
        yield
    except OSError as error:
        raise Error(f"cannot read {printable(str(place))}: {error.strerror or error}") from None
    except Error as error:
        raise Error(printable(f"{place}: {error}" if place else str(error))) from None


def demangle(symbol: str) -> str:
    """The symbol itself, if it is not mangled or the machine has no C++ runtime."""
    if not symbol.startswith("_Z") or not (runtime := _runtime()):
        return symbol
    mangled, dot, suffix = symbol.partition(".")
    if dot:  # the runtime refuses the hash that clang gives a static kernel
        name = demangle(mangled)
        return symbol if name == mangled else f"{name} (.{suffix})"
    function = runtime["__cxa_demangle"]
    function.restype = ctypes.POINTER(ctypes.c_char)
    # Before gcc 13 it knows neither 16-bit float, so let two decimal types stand in.
    for spelling in (symbol, symbol.replace("DF16_", "Dd").replace("DF16b", "Df")):
        if text := function(spelling.encode(), None, None, None):
            name = ctypes.string_at(text).decode(errors="replace")
            runtime.free(text)
            if spelling == symbol:
                return name
            return name.replace("decimal64", "_Float16").replace("decimal32", "__bf16")
    return symbol


def demangle_untrusted(symbols: Sequence[str]) -> list[str]:
    """A short symbol can stand for a name of terabytes, so this works in a child with a limit."""
    if not any(symbol.startswith("_Z") for symbol in symbols) or not _runtime():
        return list(symbols)
    reading, writing = os.pipe()
    if not (child := os.fork()):
        try:
            signal.signal(signal.SIGVTALRM, signal.SIG_DFL)
            signal.setitimer(signal.ITIMER_VIRTUAL, _SECONDS + _SECONDS_FOR_EACH * len(symbols))
            names = [demangle(symbol) for symbol in symbols]
            if sum(map(len, names)) <= _FREE_GROWTH + _MOST_GROWTH * sum(map(len, symbols)):
                with os.fdopen(writing, "wb") as pipe:
                    pipe.write(marshal.dumps(names))
        finally:
            os._exit(0)
    os.close(writing)
    with os.fdopen(reading, "rb") as results:
        answer = results.read()
    if os.waitpid(child, 0)[1] or not answer:
        raise Error(
            f"its kernels' names grow past the limit of {_MOST_GROWTH} times when demangled"
        )
    return list(marshal.loads(answer))
