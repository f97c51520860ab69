"""A tensor descriptor from the host, as the parameters that Triton's compiler gives a kernel."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from pumice.isa.encodings import Fields
from pumice.triton.tensors import Pointer, pointer_to

# gfx1250's, over its 20 dwords. The innermost dimension is 0, and strides count elements.
_TENSOR = Fields(
    "count=1:0 address=120:64 type=127:126 size=145:144 pads=148 interval=152:150 amount=159:153 "
    "limit0=207:176 limit1=239:208 limit2=415:384 limit3=447:416 limit4=591:560 "
    "tile0=255:240 tile1=271:256 tile2=287:272 tile3=511:496 tile4=607:592 "
    "stride1=335:288 stride2=383:336 stride3=495:448 stride4=559:512"
)


class TensorDescriptor(NamedTuple):
    """All but the address, which is known only once the tensor is lent to the GPU."""

    base: Pointer
    fields: dict[str, int]

    def encode(self, address: int) -> bytes:
        size = 80 if "limit2" in self.fields else 48  # two dimensions need only two groups
        return _TENSOR.pack(address=address, **self.fields).to_bytes(size, "little")


def _share_of_a_wave(block: list[int], waves: int) -> list[int]:
    """The waves divide the outermost dimensions first."""
    shares = []
    for size in block:
        parts = waves if len(block) == 1 else min(waves, 1 << size.bit_length() - 1)
        shares.append(-(-size // parts))
        waves //= parts
    return shares


def _for_tensor_copies(descriptor: Any, metadata: dict[str, Any], waves: int) -> TensorDescriptor:
    bits = metadata["elem_bits"]
    fields = {"count": 1, "type": 2, "size": (bits // 8).bit_length() - 1}
    for elements in metadata.get("interval_padding_pairs", ()):
        interval, amount = (each * bits // 32 for each in elements)
        if interval and amount:
            fields |= {"pads": 1, "interval": interval.bit_length() - 2, "amount": amount - 1}
    tile = _share_of_a_wave(metadata["block_size"], waves)
    for name, values in ("limit", descriptor.shape), ("stride", descriptor.strides), ("tile", tile):
        fields |= {f"{name}{axis}": value for axis, value in enumerate(reversed(values))}
    return TensorDescriptor(pointer_to(descriptor.base), fields)


def parameters(
    descriptor: Any, metadata: dict[str, Any] | None, waves: int
) -> Iterator[tuple[str, Any]]:
    """There is metadata where the GPU copies tiles itself. Elsewhere it is taken apart."""
    layout = [("i64", each) for each in (*descriptor.shape, *descriptor.strides)]
    if metadata:
        yield "tensordesc", _for_tensor_copies(descriptor, metadata, waves)
    else:
        yield "*", descriptor.base
        yield from layout
        yield "i1", descriptor.padding == "nan"
        if hasattr(descriptor, "round_f32_to_tf32"):  # from Triton 3.7 on
            yield "i1", descriptor.round_f32_to_tf32
    yield from layout
