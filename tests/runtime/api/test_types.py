"""A kernel gets the number that it was given, or the launch is refused."""

import ctypes
import json
from fractions import Fraction

import numpy as np
import pytest
from ml_dtypes import bfloat16

import pumice
from pumice.binary import declarations
from pumice.binary.elf import Elf
from tests import rocm
from tests.conftest import PROGRAMS

MIXED = np.dtype("i4,f8", align=True)
NODE = np.dtype("i4,f8,u8,f4,u4", align=True)


class Mixed(ctypes.Structure):
    _fields_ = (("count", ctypes.c_int), ("value", ctypes.c_double))


class Swapped(ctypes.Structure):
    _fields_ = (("value", ctypes.c_double), ("count", ctypes.c_int))


class On:
    """An array on the device."""

    def __init__(self, values, dtype, view=None):
        self.values, self.view = np.array(values, dtype), view or dtype

    def __repr__(self):
        return f"On({self.values!r}, {self.view})"


# For each kernel, what must give 2 and what must be refused. A mangled name tells these types.
IN_THE_SYMBOL = {
    "of_typedef": (
        [2, 2.0, np.int32(2), np.float64(2), bfloat16(2), Fraction(2), np.array(2)],
        [2 + 0j, 1e39, 10**400, "2", b"\0\0\0@", None, np.timedelta64(2)],
    ),
    "of_int": ([2, np.uint64(2)], [2.0, np.float32(2), 2**31, np.uint32(2**31), np.timedelta64(2)]),
    "of_bool": ([], [2, -1, 1.0]),
    "of_half": ([2, np.int16(2), bfloat16(2)], [1e5]),
    "of_vector": (
        [(1, 2), np.array([1, 2]), np.complex64(1 + 2j), np.array((1, 2), "f4,f4")[()]],
        [2, np.float64(2), (1, 2, 3), ((1, 2), 3), np.array((1, 2), "i4,i4")[()]],
    ),
    "of_reference": ([On([2], "f4")], [2.0, On([2], "f8")]),
    "to_real": (
        [On([2], "f4"), On([2], "c8"), On([(2, 0)], "f4,f4")],
        [On([2], "f8"), On([2], "i4"), On([2], "f4", ">f4"), On([(2, 0)], "i4,f4")],
    ),
    "to_half": ([On([2], "f2")], [On([2], bfloat16), On([2], "u2")]),
    "to_bool": ([], [On([2], "i8")]),
    "to_int8": ([On([2], "i1"), On([2], "u1")], [On([2], "i8")]),
    "to_bytes": ([On([2], "u1"), On([2], "i8")], []),
    "to_vector": ([On([1, 2], "f4"), On([1 + 2j], "c8")], [On([1, 2], "f8"), On([2], "c16")]),
    "to_rows": ([On([[1, 2]], "f4")], [On([[1, 2]], "f8")]),
}
# Only the compiler knows these.
IN_THE_SOURCE = {
    "in_c": ([2, np.int32(2)], [2j]),
    "to_real_in_c": ([On([2], "f4")], [On([2], "f8")]),
    "dependent<float>": ([2], []),
    "of_enum": ([2], [2.0, 2**15, np.float16(2)]),
    "of_wrapper": ([np.float32(2), b"\0\0\0@"], [2, 2.0, np.int32(2), np.array(2, ">f4")]),
    "of_mixed": (
        [np.array((1, 2), MIXED), Mixed(1, 2), np.array((1, 2), "i8,f8")],
        [np.array([1.0, 2.0]), np.array((1 << 32, 2), "i8,f8"), Swapped(2, 1)],
    ),
    "of_span": ([On([2], "f4")], [On([2], "f8")]),
    "to_mixed": (
        [On([(1, 2)], MIXED), On([(1, 2)], MIXED, "u1")],
        [On([(1, 2)] * 4, "i4,f8"), On([(1, 2)], "i8,f8"), On([1, 2], "f8")],
    ),
    "to_wrapper": ([On([2], "f4")], [On([2], "f8"), On([2], "i4")]),
    "to_node": ([On([(0, 0, 0, 2, 0)], NODE)], [On([2] * 8, "f4")]),
    "of_bf16": ([2, 2.0, bfloat16(2), np.float32(2)], [np.float16(2), np.uint16(0x4000), 1e39]),
    "to_bf16": ([On([2], bfloat16)], [On([2], "f2")]),
    "of_complex": ([1 + 2j, np.complex128(2j)], [1e39j]),
    "of_wide": ([2 << 80], [1 << 127]),
    "of_triple": ([(0, 1, 2)], [(0, 1, 2, 3)]),
    "to_triple": ([On([[0, 1, 2, 0]], "f4")], [On([[0, 1, 2]] * 4, "f4")]),
}


def echo(module, name, value):
    gpu = module.device
    if isinstance(value, On):
        value = gpu.array(value.values).view(value.view)
    module[name][1, 1](value, out := gpu.zeros(1))
    return out[0]


def assert_cases(module, name, taken, refused):
    for value in taken:
        assert echo(module, name, value) == 2, value
    for value in refused:
        with pytest.raises(pumice.Error, match="argument 1"):
            pytest.fail(f"{value!r} gave {echo(module, name, value)}")


@pytest.fixture(scope="module")
def compiled():
    with pumice.Device(rocm.CDNA) as gpu:
        yield gpu.compile((PROGRAMS / "types.hip").read_text(), names=["dependent<real>"])


@pytest.mark.parametrize("name", IN_THE_SYMBOL | IN_THE_SOURCE)
def test_the_compilers_types_come_with_the_code_object(compiled, name):
    for module in (compiled, compiled.device.load(compiled.code_object)):
        assert_cases(module, name, *(IN_THE_SYMBOL | IN_THE_SOURCE)[name])


def test_the_names_of_templates_come_with_the_code_object(compiled):
    assert echo(compiled.device.load(compiled.code_object), "dependent<real>", 2) == 2


def test_hipccs_kernels_are_typed_by_their_symbols_or_take_only_numpy_scalars(compiled, hipcc):
    module = compiled.device.load(hipcc("types.hip", "-O1", targets=[rocm.CDNA]))
    for name, cases in IN_THE_SYMBOL.items():
        assert_cases(module, name, *cases)
    for name in ("in_c", "dependent<float>", "of_wrapper"):
        assert_cases(module, name, [np.float32(2)], [2, 2.0, np.float64(2), np.array(2, ">f4")])
    assert_cases(module, "of_enum", [np.int16(2)], [2])
    with pytest.raises(pumice.Error, match="only its size, so pass a NumPy scalar"):
        echo(module, "in_c", 2.0)


def test_opencl_is_typed_through_typedefs(compiled):
    source = """
        typedef float real;
        typedef struct { real value; } wrapper;
        kernel void number(real a, global double *out) { *out = a; }
        kernel void vector(half3 a, global double *out) { *out = a.z; }
        kernel void record(wrapper a, global double *out) { *out = a.value; }
        kernel void pointer(constant real *a, global double *out) { *out = *a; }"""
    gpu = compiled.device
    module = gpu.load(gpu.compile(source, language="opencl").code_object)
    assert_cases(module, "number", [2, 2.0, np.int32(2)], [2j])
    assert_cases(module, "vector", [(0, 1, 2)], [np.float64(2)])
    assert_cases(module, "record", [np.float32(2)], [2, np.int32(2)])
    assert_cases(module, "pointer", [On([2], "f4")], [On([2], "f8")])

    # Without Pumice's section, the metadata names the built-in types alone.
    name = declarations.SECTION.encode()
    bare = gpu.load(module.code_object.replace(name, name.upper()))
    assert_cases(bare, "number", [np.float32(2)], [2, 2.0])
    assert_cases(bare, "vector", [(0, 1, 2)], [np.float64(2)])


@pytest.mark.parametrize("options", [["-g0"], ["-gline-tables-only", "-O0"]], ids=str)
def test_the_types_do_not_depend_on_the_options(compiled, options):
    source = 'extern "C" __global__ void k(float a, double *out) { *out = a; }'
    assert echo(compiled.device.compile(source, options=options), "k", 2) == 2


def test_a_variable_is_read_as_its_own_type_or_as_bytes(compiled):
    assert [compiled.variable("table", each).size for each in ("f4", "u1")] == [6, 24]
    for dtype in ("i4", "f8", ">f4"):
        with pytest.raises(pumice.Error, match=r"'table' is float\[6\]"):
            compiled.variable("table", dtype)


def test_version_1_of_the_section_is_read_and_a_damaged_one_is_an_error(compiled):
    old = bytes(Elf(memoryview(compiled.code_object)).named(declarations.SECTION)[0].data)

    def load(**changes):
        contents = {"version": 1, "kernels": {"in_c": [0, 2]}, "variables": {}, "names": {}}
        contents["types"] = [
            ["float", "real", 4, "float32", None, 0, []],
            ["double", "real", 8, "float64", None, 0, []],
            ["double*", "pointer", 8, "", 1, 0, []],
        ]
        new = json.dumps(contents | changes).encode().ljust(len(old))
        return compiled.device.load(compiled.code_object.replace(old, new))

    assert echo(load(), "in_c", 2) == 2
    with pytest.raises(pumice.Error, match="later release"):
        load(version=2)
    with pytest.raises(pumice.Error, match="damaged"):
        load(types=[])
