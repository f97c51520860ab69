"""What compiled code knows about a wave between two traces."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import NamedTuple

from pumice.semantics.ssa import ONES, Type
from pumice.translate.liveness import Live
from pumice.translate.requests import Layout


class Ramp(NamedTuple):
    """A VGPR that is a ramp. Its base, and each stride that is None here, are in the wave record.

    Usually the register's own memory is then stale. If it is `stored`, the memory is right, and
    the ramp holds in the active lanes only.
    """

    strides: tuple[int | None, ...]
    stored: bool = False
    constant: int | None = None  # the base, if it is known

    def join(self, other: "Ramp") -> "Ramp":
        pairs = zip(self.strides, other.strides, strict=True)
        return Ramp(
            tuple(a if a == b else None for a, b in pairs),
            self.stored or other.stored,
            self.constant if self.constant == other.constant else None,
        )


def id_ramps(layout: Layout, bases: Iterable[int] = ()) -> dict[int, Ramp]:
    """The VGPRs that a wave starts with."""
    return {
        number: Ramp(tuple(stride & ONES[Type.I32] for stride in strides), constant=base)
        for number, (strides, base) in enumerate(zip_longest(layout, bases))
    }


@dataclass
class Facts:
    constants: dict[int, int] = field(default_factory=dict)  # scalar registers
    ramps: dict[int, Ramp] = field(default_factory=dict)
    pairs: frozenset[int] = frozenset()  # the first register of each; see `pairs.py`

    def copy(self) -> "Facts":
        return Facts(dict(self.constants), dict(self.ramps), self.pairs)

    def join(self, other: "Facts") -> "Facts":
        """What holds whichever of the two ways the wave came. An edge can make any pair."""
        return Facts(
            {n: value for n, value in self.constants.items() if other.constants.get(n) == value},
            {n: ramp.join(other.ramps[n]) for n, ramp in self.ramps.items() if n in other.ramps},
            self.pairs | other.pairs,
        )

    def restrict(self, live: Live) -> "Facts":
        ramps = {}
        for n, ramp in self.ramps.items():
            active, inactive = live.active >> n & 1, live.inactive >> n & 1
            if active or (inactive and not ramp.stored):
                ramps[n] = ramp if inactive else ramp._replace(stored=False)
        constants = {n: value for n, value in self.constants.items() if live.scalars >> n & 1}
        pairs = (n for n in self.pairs if live.has_vector(n) or live.has_vector(n + 1))
        return Facts(constants, ramps, frozenset(pairs))
