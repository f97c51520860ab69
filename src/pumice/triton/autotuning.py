"""An autotuner remembers its choices whatever the GPU, though one may not fit in another's LDS."""

from collections import defaultdict
from typing import Any
from weakref import WeakKeyDictionary

from triton.runtime.autotuner import Autotuner

from pumice.triton.objects import instances_of

_choices: WeakKeyDictionary[Autotuner, dict[object, dict[Any, Any]]] = WeakKeyDictionary()
_current: object = None


def switch_to(device: object) -> None:
    global _current
    if device is not _current:
        for tuner in instances_of(Autotuner):
            by_device = _choices.setdefault(tuner, defaultdict(dict))
            by_device[_current] = tuner.cache
            tuner.cache = by_device[device]
        _current = device
