"""The store behind `native/comgr.c`: results of comgr's calls, by all that they depend on."""

import errno
import re
from collections.abc import Iterator
from ctypes import sizeof

from pumice.cache import digest
from pumice.driver.process import Call
from pumice.native import abi

_SOURCE, _INCLUDE = 1, 2  # comgr's kinds of data
_LARGEST_RESULT = 1 << 20  # larger ones only add comgr's own headers and libraries, which is quick
# What lets a compilation read or write files, or see the time.
_OPEN_SOURCE = re.compile(rb"#\s*(include|embed|import)|__has_include|__DATE__|__TIME")
_OPEN_OPTION = re.compile(rb"/|^@|^-i|^-l|save-temps|^-v\0")


def _parts(payload: bytes) -> Iterator[tuple[int, memoryview]]:
    view, position = memoryview(payload), 0
    while position < len(view):
        if position + sizeof(abi.Part) > len(view):
            raise OSError(errno.EINVAL, "not a list of parts")
        part = abi.Part.from_buffer_copy(view, position)
        position += sizeof(part) + part.size
        yield part.kind, view[position - part.size : position]


def recall(call: Call, message: abi.Message, payload: bytes) -> bytes:
    patterns = {_SOURCE: _OPEN_SOURCE, _INCLUDE: _OPEN_SOURCE, abi.PART_OPTION: _OPEN_OPTION}
    if any(kind in patterns and patterns[kind].search(data) for kind, data in _parts(payload)):
        raise OSError(errno.ENOTSUP, "it depends on more than its inputs")
    key = digest(payload)
    result: bytes | None = call.system.comgr_cache.get(key)
    return result or bytes(abi.Part(abi.PART_SETTING, len(key))) + key


def remember(call: Call, message: abi.Message, payload: bytes) -> bytes:
    _, key = next(_parts(payload))
    if len(payload) < _LARGEST_RESULT:
        call.system.comgr_cache.put(bytes(key), payload[sizeof(abi.Part) + len(key) :])
    return b""
