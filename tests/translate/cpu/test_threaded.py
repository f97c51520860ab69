from pumice.native import abi
from pumice.translate.cpu.threaded import _BLOCK, _OP


def test_an_op_is_packed_as_its_struct_is():
    key, operands, offset, end = 0xFEDCBA9876543210, range(0xFFFFFFF0, 0xFFFFFFF8), -12, -4
    assert _OP.pack(key, *operands, offset, end) == bytes(abi.Op(key, tuple(operands), offset, end))


def test_a_block_is_packed_as_its_struct_is():
    assert _BLOCK.pack(*range(1, 9)) == bytes(abi.Block(*range(1, 9)))
