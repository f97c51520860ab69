"""Loaded code: kernels and global variables, by the names that they have in the source."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import islice

import numpy as np
from numpy.typing import DTypeLike

from pumice.binary.code_object import CodeObject
from pumice.binary.names import demangle
from pumice.errors import Error
from pumice.runtime.api import layouts
from pumice.runtime.api.array import Array
from pumice.runtime.api.context import Owner, Resource
from pumice.runtime.api.kernel import Kernel
from pumice.runtime.api.signature import split_signature
from pumice.runtime.hsa import loader
from pumice.runtime.hsa.memory import Buffer

_MOST_LISTED = 12
CONSTRUCTORS = "amdgcn.device.init"


class Module(Resource):
    """`Device.compile` and `Device.load` make one. `module[name]` is a kernel."""

    def __init__(self, owner: Owner, code_objects: Sequence[CodeObject], log: str = "") -> None:
        super().__init__(owner)
        self.log = log
        pool = self._context.check_open().pool
        self._images = [
            (code, loader.load(pool, code, self._context.is_exact)) for code in code_objects
        ]
        self._homes: dict[str, tuple[CodeObject, Buffer]] = {}  # by a kernel's symbol
        self._kernels: dict[str, Kernel] = {}
        self._context.invalidate_code()
        for code, image in self._images:
            for symbol in code.kernels:
                if symbol == CONSTRUCTORS:
                    Kernel(owner, symbol, code, image)[1, 1]()
                    self._context.default_timeline.wait()
                else:
                    self._homes.setdefault(symbol, (code, image))
        self._symbols = self._index_kernels()
        self._variables = self._index_variables()

    @property
    def code_object(self) -> bytes:
        """The ELF file, which `Device.load` and HIP's `hipModuleLoadData` both take."""
        if len(self._images) != 1:
            raise Error(f"the module has {len(self._images)} code objects, not one")
        return self._images[0][0].data

    def __iter__(self) -> Iterator[str]:
        """The kernels' names."""
        return (split_signature(demangle(symbol))[0] for symbol in self._homes)

    def __contains__(self, name: str) -> bool:
        return _squeezed(str(name)) in self._symbols

    def _index_kernels(self) -> dict[str, list[str]]:
        """The kernels that each name can mean. A symbol or an entry of `names` means only one."""
        found = defaultdict(list)
        for symbol in self._homes:
            signature = demangle(symbol).removeprefix("void ")
            for name in {signature, split_signature(signature)[0]}:
                found[_squeezed(name)].append(symbol)
        exact = {symbol: symbol for symbol in self._homes}
        for code, _ in self._images:
            exact |= code.declarations.names
        for name, symbol in exact.items():
            if symbol in self._homes:
                found[_squeezed(name)] = [symbol]
        return dict(found)

    def __getitem__(self, name: str) -> Kernel:
        self._context.check_open()
        symbols = self._symbols.get(_squeezed(str(name)), [])
        if len(symbols) > 1:
            raise Error(f"{name!r} is overloaded; choose from {_listed(symbols)}")
        if not symbols:
            advice = "; pass a template's instance to compile in names=[...]" * ("<" in str(name))
            raise Error(
                f"the module has no kernel {name!r}, but has {_listed(self._homes)}{advice}"
            )
        if (symbol := symbols[0]) not in self._kernels:
            self._kernels[symbol] = Kernel(self._owner, symbol, *self._homes[symbol])
        return self._kernels[symbol]

    def _index_variables(self) -> dict[str, list[tuple[str, CodeObject, Buffer]]]:
        found = defaultdict(list)
        for code, image in self._images:
            for symbol in (each.name for each in code.variables):
                if not symbol.startswith(("__hip_cuid", "__name")):
                    found[demangle(symbol)].append((symbol, code, image))
        return dict(found)

    def variable(self, name: str, dtype: DTypeLike) -> Array:
        """A `__device__` or `__constant__` variable, as an array of one dimension."""
        self._context.check_open()
        if not (found := self._variables.get(demangle(name))):
            raise Error(f"the module has no variable {name!r}, but has {_listed(self._variables)}")
        if len(found) > 1:
            raise Error(f"{len(found)} of the module's code objects have a variable {name!r}")
        symbol, code, image = found[0]
        place, type = code.symbols[symbol], code.declarations.variables.get(symbol)
        memory = np.asarray(image)[place.address : place.address + place.size]
        array = Array(self._owner, memory, "device").view(dtype)
        if type and array.dtype != np.uint8 and not layouts.holds(array.dtype, type):
            raise Error(f"the variable {name!r} is {type.name}, not {array.dtype}")
        return array


def _squeezed(name: str) -> str:
    return "".join(name.split())


def _listed(symbols: Collection[str]) -> str:
    more = f" and {len(symbols) - _MOST_LISTED} more" * (len(symbols) > _MOST_LISTED)
    return ", ".join(map(demangle, islice(symbols, _MOST_LISTED))) + more or "none"
