"""Finding objects of which neither Triton nor PyTorch keeps a list."""

import gc
from typing import Any


def instances_of(kind: type) -> list[Any]:
    # `isinstance` would ask proxies and lazy modules for their class, and so wake them.
    return [each for each in gc.get_objects() if issubclass(type(each), kind)]
