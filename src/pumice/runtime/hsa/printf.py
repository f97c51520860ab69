"""C's printf on the host, for both ways in which kernels send their arguments."""

import codecs
import ctypes
import re
import struct
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from pumice.runtime.thunk.nodes import LIBC

_CONVERSION = re.compile(
    rb"%([-+ #0]*[\d*]*(?:\.[\d*]*)?)(?:v(\d+))?(hh|hl|h|ll|l|L|j|z|t)?([a-zA-Z%])"
)
_REALS = {2: "<e", 4: "<f", 8: "<d"}
_INTEGER_SIZES = {None: 4, b"hl": 4, b"h": 2, b"hh": 1}
BUFFER_SIZE, BUFFER_HEADER = 64 << 20, struct.Struct("<II")  # bytes used, and all bytes
_Templates = dict[int, tuple[list[int], bytes]]  # by id: the sizes of the arguments, and the text


def _convert(style: bytes, length: bytes | None, letter: bytes, data: bytes) -> bytes:
    value: object
    if letter == b"s":
        value = data.partition(b"\0")[0]
    elif letter in b"aAeEfFgG":
        layout = _REALS.get(len(data), "<d")
        value = ctypes.c_double(*struct.unpack(layout, data.ljust(struct.calcsize(layout), b"\0")))
    elif letter in b"diouxXcp":
        size = 8 if letter == b"p" else _INTEGER_SIZES.get(length, 8)
        value = ctypes.c_longlong(int.from_bytes(data[:size], "little", signed=letter in b"di"))
        letter = letter if letter in b"cp" else b"ll" + letter
    else:
        return b"%" + style + letter
    text = ctypes.create_string_buffer(LIBC.snprintf(None, 0, b"%" + style + letter, value) + 1)
    LIBC.snprintf(text, len(text), b"%" + style + letter, value)
    return text.raw[:-1]


def _format(template: bytes, take: Callable[[bool], bytes]) -> str:
    """`take` gives the next argument's bytes, told whether it is a string."""

    def star(match: re.Match[bytes]) -> bytes:
        return b"%d" % int.from_bytes(take(False)[:4], "little", signed=True)

    def replace(match: re.Match[bytes]) -> bytes:
        style, count, length, letter = match.groups()
        if letter == b"%":
            return letter
        style = re.sub(rb"\*", star, style)
        data, lanes = take(letter == b"s"), int(count or 1)
        size = len(data) // (4 if lanes == 3 else max(lanes, 1))
        parts = (data[lane * size : (lane + 1) * size] for lane in range(lanes))
        return b",".join(_convert(style, length, letter, part) for part in parts)

    return _CONVERSION.sub(replace, template).decode(errors="replace")


def format_message(message: bytes) -> str:
    """HIP's way: the template and then the arguments, each padded to eight bytes."""
    position = 0

    def take(is_string: bool) -> bytes:
        nonlocal position
        start = position
        position += 8 + (max(message.find(0, start) - start, 0) & -8 if is_string else 0)
        return message[start:position]

    return _format(take(True).partition(b"\0")[0], take)


def _templates(table: Sequence[str]) -> _Templates:
    """The metadata has a line `id:count:sizes:template` for each call."""
    templates = {}
    for line in table:
        number, count, rest = line.split(":", 2)
        *sizes, escaped = rest.split(":", int(count))
        templates[int(number)] = list(map(int, sizes)), codecs.escape_decode(escaped.encode())[0]
    return templates


def _format_records(records: bytes, templates: _Templates) -> Iterator[str]:
    """OpenCL's way: an id, then arguments."""
    position = 0
    while position < len(records):
        widths, template = templates[int.from_bytes(records[position : position + 4], "little")]
        position += 4
        arguments = [records[position : (position := position + width)] for width in widths]
        yield _format(template, partial(_next_argument, iter(arguments)))


def _next_argument(arguments: Iterator[bytes], is_string: bool) -> bytes:
    return next(arguments, b"")


def drain(buffer: memoryview, table: Sequence[str], kernel: str) -> str:
    """Print what a launch has left. If a call may have found no room, the result says so."""
    used, size = BUFFER_HEADER.unpack_from(buffer)
    records, templates = bytes(buffer[BUFFER_HEADER.size :][:used]), _templates(table)
    print("".join(_format_records(records, templates)), end="", flush=True)
    longest = 4 + max(sum(widths) for widths, _ in templates.values())
    if used + longest + BUFFER_HEADER.size <= size:
        return ""
    return f"kernel {kernel} filled its {len(buffer):,} bytes for printf, so output is missing"
