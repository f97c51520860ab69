"""The attributes of shared virtual memory. All but access are hints, kept to be read back."""

import errno
from bisect import bisect_right
from collections.abc import Iterator
from functools import reduce
from itertools import pairwise
from operator import and_, or_
from typing import NamedTuple

from pumice.native.uapi import SvmType

_UNDEFINED = 0xFFFF_FFFF
ACCESS_TYPES = (SvmType.ACCESS, SvmType.ACCESS_IN_PLACE, SvmType.NO_ACCESS)


class _Attributes(NamedTuple):
    preferred: int = _UNDEFINED
    prefetched: int = _UNDEFINED
    flags: int = 3  # host access, coherent
    granularity: int = 9
    access: frozenset[tuple[int, int]] = frozenset()  # a GPU and its kind of access, if any

    def changed(self, kind: int, value: int) -> "_Attributes":
        match kind:
            case SvmType.PREFERRED_LOC:
                return self._replace(preferred=value)
            case SvmType.PREFETCH_LOC:
                return self._replace(prefetched=value)
            case SvmType.SET_FLAGS:
                return self._replace(flags=self.flags | value)
            case SvmType.CLR_FLAGS:
                return self._replace(flags=self.flags & ~value)
            case SvmType.GRANULARITY:
                return self._replace(granularity=min(value, 0x3F))
            case _ if kind in ACCESS_TYPES:
                return self._replace(access=frozenset((dict(self.access) | {value: kind}).items()))
        raise OSError(errno.EINVAL, "no such attribute")


class SharedRanges:
    def __init__(self) -> None:
        self._starts = [0]  # each range reaches to the next start
        self._attributes = [_Attributes()]

    def set(self, start: int, end: int, changes: list[tuple[int, int]]) -> None:
        first, last = self._split(start), self._split(end)
        self._attributes[first:last] = [
            reduce(lambda old, change: old.changed(*change), changes, attributes)
            for attributes in self._attributes[first:last]
        ]
        self._merge(first, last)

    def forget(self, start: int, end: int) -> None:
        first, last = self._split(start), self._split(end)
        self._attributes[first:last] = [_Attributes()] * (last - first)
        self._merge(first, last)

    def accessible_to(self, gpu_id: int) -> Iterator[tuple[int, int]]:
        for extent, attributes in zip(pairwise(self._starts), self._attributes, strict=False):
            if dict(attributes.access).get(gpu_id, SvmType.NO_ACCESS) != SvmType.NO_ACCESS:
                yield extent

    def get(self, start: int, end: int, kind: int, value: int) -> tuple[int, int]:
        """What holds for the whole range, as a type and a value."""
        first, last = bisect_right(self._starts, start) - 1, bisect_right(self._starts, end - 1)
        parts = self._attributes[first:last]
        match kind:
            case SvmType.PREFERRED_LOC:
                return kind, _common([part.preferred for part in parts], _UNDEFINED)
            case SvmType.PREFETCH_LOC:
                return kind, _common([part.prefetched for part in parts], _UNDEFINED)
            case SvmType.SET_FLAGS:
                return kind, reduce(and_, (part.flags for part in parts))
            case SvmType.CLR_FLAGS:
                return kind, ~reduce(or_, (part.flags for part in parts))
            case SvmType.GRANULARITY:
                return kind, min(part.granularity for part in parts)
            case SvmType.ACCESS:
                kinds = [dict(part.access).get(value, SvmType.NO_ACCESS) for part in parts]
                return _common(kinds, SvmType.NO_ACCESS), value
        raise OSError(errno.EINVAL, "no such attribute")

    def _merge(self, first: int, last: int) -> None:
        for index in range(last, max(first, 1) - 1, -1):
            if self._attributes[index] == self._attributes[index - 1]:
                del self._starts[index], self._attributes[index]

    def _split(self, address: int) -> int:
        index = bisect_right(self._starts, address)
        if self._starts[index - 1] == address:
            return index - 1
        self._starts.insert(index, address)
        self._attributes.insert(index, self._attributes[index - 1])
        return index


def _common(values: list[int], otherwise: int) -> int:
    return values[0] if len(set(values)) == 1 else otherwise
