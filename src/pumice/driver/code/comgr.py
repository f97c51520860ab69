"""The store behind `native/preload/comgr.c`: results of comgr's calls, by all they depend on."""

import errno
import re
from collections.abc import Iterator
from ctypes import sizeof

from pumice.cache import digest
from pumice.driver.state.process import Call
from pumice.native import abi

_SOURCE, _INCLUDE = 1, 2  # comgr's kinds of data
_LARGEST_RESULT = 1 << 20  # larger ones only add comgr's own headers and libraries, which is quick
# What lets a compilation read files or see the time, and what can spell those in other ways.
_OPEN_TEXT = re.compile(rb"include|embed|import|asm|__DATE__|__TIME|##|%:|\?\?")
_SPLICE = re.compile(rb"\\\s*\n")
# Options that are known to name no file. -g records the working directory, but the tools add it to
# every compilation, and nothing reads the lines of ROCm's own kernels.
_CLOSED_OPTION = re.compile(
    rb"(-[DUO].*|-[Ww][\w=-]*|-g(embed-source)?|-cl-.*|-Xclang"
    rb"|-(?!mlink|fprofile)(amdgpu|f|m)[\w=-]+|\w*)\0"
)


def _parts(payload: bytes) -> Iterator[tuple[int, memoryview]]:
    view, position = memoryview(payload), 0
    while position < len(view):
        if position + sizeof(abi.Part) > len(view):
            raise OSError(errno.EINVAL, "not a list of parts")
        part = abi.Part.from_buffer_copy(view, position)
        position += sizeof(part) + part.size
        yield part.kind, view[position - part.size : position]


def _is_open(kind: int, data: memoryview) -> bool:
    if kind == abi.PART_OPTION and not _CLOSED_OPTION.fullmatch(data):
        return True
    is_text = kind in (_SOURCE, _INCLUDE, abi.PART_OPTION)
    return is_text and bool(_OPEN_TEXT.search(_SPLICE.sub(b"", data)))


def recall(call: Call, message: abi.Message, payload: bytes) -> bytes:
    if any(_is_open(kind, data) for kind, data in _parts(payload)):
        raise OSError(errno.ENOTSUP, "it depends on more than its inputs")
    key = digest(payload)
    result: bytes | None = call.system.comgr_cache.get(key)
    return result or bytes(abi.Part(abi.PART_SETTING, len(key))) + key


def remember(call: Call, message: abi.Message, payload: bytes) -> bytes:
    _, key = next(_parts(payload))
    if len(payload) < _LARGEST_RESULT:
        call.system.comgr_cache.put(bytes(key), payload[sizeof(abi.Part) + len(key) :])
    return b""
