from pumice.native import abi
from pumice.translate.cpu.threaded import _OP


def test_an_op_is_packed_as_its_struct_is():
    key, operands, offset, end = 0xFEDCBA9876543210, range(0xFFFFFFF0, 0xFFFFFFF8), -12, -4
    assert _OP.pack(key, *operands, offset, end) == bytes(abi.Op(key, tuple(operands), offset, end))
