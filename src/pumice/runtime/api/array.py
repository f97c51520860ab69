"""Arrays in memory that kernels can reach."""

from types import EllipsisType, NoneType
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from pumice.errors import Error
from pumice.runtime.api import nvidia
from pumice.runtime.api.context import Owner, Resource

Kind = Literal["device", "managed", "pinned"]
_DLPACK_CPU = 1
_BASIC_INDEX = NoneType, EllipsisType, slice, int, np.integer, str


class Array(Resource):
    """`Device.array`, `zeros` and `empty` make one. The host's accesses wait for the GPU."""

    def __init__(self, owner: Owner, memory: NDArray[Any], kind: Kind) -> None:
        super().__init__(owner)
        self.kind = kind
        self._memory = memory  # its base keeps the buffer alive
        self._address: int = memory.__array_interface__["data"][0]

    @property
    def address(self) -> int:
        return self._address

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._memory.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._memory.dtype

    @property
    def ndim(self) -> int:
        return self._memory.ndim

    @property
    def size(self) -> int:
        return self._memory.size

    @property
    def nbytes(self) -> int:
        return self._memory.nbytes

    def __len__(self) -> int:
        return len(self._memory)

    def __repr__(self) -> str:
        layout = f"{self.dtype}{list(self.shape)}"
        return f"<pumice.Array {layout}, {self.kind}, on {self.device.target}>"

    def _settled(self) -> NDArray[Any]:
        self._context.synchronize()
        return self._memory

    def numpy(self) -> NDArray[Any]:
        """A copy."""
        nvidia.assign(copy := np.empty(self.shape, self.dtype), self._settled())
        return copy

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        """Managed and pinned memory is shared. Device memory is copied, unless told not to."""
        if copy or (copy is None and self.kind == "device"):
            return np.asarray(self.numpy(), dtype)
        return np.array(self._settled(), dtype, copy=copy)

    def __dlpack__(self, *, stream: object = None, **options: Any) -> Any:
        return self._settled().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        """The CPU sees every kind of array, and most consumers know no other device."""
        return _DLPACK_CPU, 0

    def __getitem__(self, index: Any) -> Any:
        """A slice is a view, and an element is a NumPy scalar."""
        parts = index if isinstance(index, tuple) else (index,)
        if not all(isinstance(part, _BASIC_INDEX) for part in parts):
            raise Error(
                "an Array takes integers and slices as indices; for more, index its numpy()"
            )
        self._context.check_open()
        view = self._memory[index]
        if not isinstance(view, np.ndarray):
            return self._settled()[index].copy()
        if view.size and not np.may_share_memory(view, self._memory):
            raise Error("that index would make a copy; index the Array's numpy()")
        return Array(self._owner, view, self.kind)

    def __setitem__(self, index: Any, values: ArrayLike) -> None:
        try:
            source = values._settled() if isinstance(values, Array) else values
            if isinstance(source, np.ndarray) and (index is ... or isinstance(index, slice)):
                nvidia.assign(self._settled()[index], source)
            else:
                self._settled()[index] = source
        except (OverflowError, TypeError, ValueError) as error:
            raise Error(f"cannot assign to the array: {error}") from None

    def reshape(self, *shape: Any) -> "Array":
        """A view."""
        try:
            view = self._memory.reshape(*shape)
        except (TypeError, ValueError) as error:
            raise Error(str(error)) from None
        if view.size and not np.may_share_memory(view, self._memory):
            raise Error("the array's strides do not allow that shape without a copy")
        return Array(self._owner, view, self.kind)

    def view(self, dtype: DTypeLike) -> "Array":
        """The same bytes as another type."""
        try:
            return Array(self._owner, self._memory.view(dtype), self.kind)
        except (TypeError, ValueError) as error:
            raise Error(str(error)) from None
