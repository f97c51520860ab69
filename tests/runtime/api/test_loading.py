import sys

import numpy as np
import pytest

import pumice
from pumice.binary.code_object import CodeObject
from pumice.binary.names import demangle
from pumice.compiler import clang
from tests import rocm as rocm_root
from tests.conftest import PROGRAMS


def assert_saxpy_works(gpu, module):
    x = np.arange(1000, dtype="f4")
    y = gpu.array(x)
    module["saxpy"][4, 256](np.float32(2), gpu.array(x), y, np.int32(1000))
    np.testing.assert_array_equal(y, 3 * x)


@pytest.mark.parametrize(
    "flags",
    [("-O3",), ("--genco",), ("-shared", "-fPIC", "-mcode-object-version=5")],
    ids=["program", "bundle", "library"],
)
def test_what_hipcc_built_loads_and_runs(gpu, hipcc, flags):
    assert_saxpy_works(gpu, gpu.load(hipcc("basics.hip", *flags)))


def test_hipccs_printf_reaches_python(gpu, hipcc, capsys):
    gpu.load(hipcc("runtime.hip", "-O3"))["speak"][1, 32](32)
    gpu.synchronize()
    assert capsys.readouterr().out == "workitem 1 says hello 0.25\n"


@pytest.mark.parametrize("version", [5, 6])
def test_a_compiled_code_object_loads_again(gpu, version):
    source = (PROGRAMS / "api.hip").read_text()
    code = gpu.compile(source, options=[f"-mcode-object-version={version}"]).code_object
    assert code[8] == version - 2
    assert_saxpy_works(gpu, gpu.load(code))


def test_a_kernel_in_assembly_runs(tmp_path):
    flags = ["-target", "amdgcn-amd-amdhsa", "-mcpu=gfx90a", "-c", PROGRAMS / "add_lane.s"]
    clang.run("clang", *flags, "-o", tmp_path / "o", directory=tmp_path)
    clang.run("ld.lld", "-shared", tmp_path / "o", "-o", tmp_path / "co", directory=tmp_path)
    gpu, values = pumice.Device("gfx90a"), np.arange(64, dtype="i4") ** 2
    out = gpu.zeros(64, "i4")
    gpu.load(tmp_path / "co")["add_lane"][1, 64](out, gpu.array(values))
    np.testing.assert_array_equal(out, values + 3 * np.arange(64))
    with pytest.raises(pumice.Error, match="has code for gfx90a, but the device is gfx1030"):
        pumice.Device("gfx1030").load(tmp_path / "co")


def test_new_code_at_an_old_address_is_not_confused_with_it(gpu):
    for value in range(4):
        out = gpu.zeros(1, "i4")
        gpu.compile(f"__global__ void put(int *out) {{ *out = {value}; }}")["put"][1, 1](out)
        assert out[0] == value


def test_a_damaged_file_is_an_error_and_never_a_crash(gpu, module):
    code = module.code_object
    for data in [
        b"",
        b"text",
        b"CCOB\2\0\1\0",
        b"__CLANG_OFFLOAD_BUNDLE__\1",
        *(code[:n] for n in range(4, len(code) - 64, 997)),
    ]:
        with pytest.raises(pumice.Error):
            gpu.load(data)
    with pytest.raises(pumice.Error, match="No such file"):
        gpu.load("/none/kernel.co")


def build_in_opencl(directory, *flags):
    source, unlinked, linked = (directory / f"saxpy.{each}" for each in ("cl", "o", "co"))
    source.write_text("""
        kernel void saxpy(float a, global float *x, global float *y, int n) {
            int i = __builtin_amdgcn_workgroup_id_x() * 256 + __builtin_amdgcn_workitem_id_x();
            if (i < n) y[i] += a * x[i];
        }""")
    options = ["-target", "amdgcn-amd-amdhsa", "-nogpulib", "-cl-no-stdinc", "-O3", *flags]
    clang.run("clang", *options, "-c", source, "-o", unlinked, directory=directory)
    clang.run("ld.lld", "-shared", unlinked, "-o", linked, directory=directory)
    return linked


@pytest.mark.parametrize(
    ("family", "member"),
    [
        ("gfx9", "gfx906"),
        ("gfx9-4", "gfx950"),
        ("gfx10-1", "gfx1012"),
        ("gfx10-3", "gfx1031"),
        ("gfx11", "gfx1151"),
        ("gfx12", "gfx1201"),
    ],
)
def test_generic_code_runs_on_its_family_alone(family, member, tmp_path):
    code = build_in_opencl(tmp_path, f"-mcpu={family}-generic", "-mcode-object-version=6")
    with pumice.Device(member) as gpu:
        assert_saxpy_works(gpu, gpu.load(code))
    with pytest.raises(pumice.Error, match=f"{family}-generic"):
        pumice.Device("gfx90a").load(code)


@pytest.mark.parametrize("name", ["gfx90a", "gfx942"])
def test_preloaded_arguments_arrive(name, tmp_path):
    code = build_in_opencl(tmp_path, f"-mcpu={name}", "-mllvm", "-amdgpu-kernarg-preload-count=4")
    assert CodeObject(code.read_bytes()).kernels["saxpy"].descriptor.preloaded_dwords
    with pumice.Device(name) as gpu:
        assert_saxpy_works(gpu, gpu.load(code))


@pytest.mark.parametrize("feature", ["xnack", "sramecc"])
def test_code_for_a_feature_runs_only_where_it_is_set_so(feature, tmp_path):
    for sign, other in ("+-", "-+"):
        code = build_in_opencl(tmp_path, f"-mcpu=gfx90a:{feature}{sign}")
        with pumice.Device(f"gfx90a:{feature}{sign}") as gpu:
            assert_saxpy_works(gpu, gpu.load(code))
        with pytest.raises(pumice.Error, match=f"has code for gfx90a:{feature}"):
            pumice.Device(f"gfx90a:{feature}{other}").load(code)


def test_finding_every_kernel_and_variable_reads_each_name_a_few_times(monkeypatch):
    count, read = 100, []
    source = "namespace n {{ __device__ int v{0}; }} __global__ void k{0}() {{}}"
    monkeypatch.setattr(
        "pumice.runtime.api.module.demangle", lambda s: read.append(s) or demangle(s)
    )
    module = pumice.Device().compile("".join(map(source.format, range(count))))
    for number, name in enumerate(module):
        assert (name in module, f"{name}x" in module, module[name].name) == (True, False, name)
        assert module.variable(f"n::v{number}", "i4").size == 1
    assert count < len(read) < 10 * count


def test_a_run_gains_the_gpu_that_is_asked_for_unless_it_has_named_its_own():
    program = "--", sys.executable, "-c", "import pumice; print(pumice.Device('gfx950').target)"
    assert rocm_root.pumice("run", *program).stdout == "gfx950\n"
    assert "the GPUs are gfx90a;" in rocm_root.pumice("run", "--gpu=gfx90a", *program).stderr
