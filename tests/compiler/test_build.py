import numpy as np
import pytest

import pumice
from pumice.compiler import clang
from tests.conftest import PROGRAMS

PUT = "__global__ void put(int *out) { *out = VALUE; }"


def put(gpu, source, **options):
    out = gpu.zeros(1, "i4")
    gpu.compile(source, **options)["put"][1, 1](out)
    return out[0]


def test_an_error_has_clangs_log():
    with pytest.raises(
        pumice.Error, match=r"source.hip:2:\d+: error: use of undeclared identifier 'VALUE'"
    ):
        pumice.Device().compile("\n" + PUT)


def test_a_warning_is_in_the_modules_log():
    assert "warning: careful" in pumice.Device().compile("#warning careful").log


def test_options_and_headers_are_part_of_the_cache_key(tmp_path):
    gpu, source = pumice.Device(), '#include <hip/hip_runtime.h>\n#include "a/value.h"\n' + PUT
    assert [put(gpu, PUT, options=[f"-DVALUE={n}"]) for n in (1, 2)] == [1, 2]
    assert [put(gpu, source, headers={"a/value.h": f"#define VALUE {n}"}) for n in (3, 4)] == [3, 4]
    (tmp_path / "a").mkdir()
    for n in (5, 6):
        (tmp_path / "a/value.h").write_text(f"#define VALUE {n}")
        assert put(gpu, source, options=[f"-I{tmp_path}"]) == n


def test_a_second_compilation_does_not_run_clang(monkeypatch):
    gpu = pumice.Device()
    put(gpu, PUT, options=["-DVALUE=7"])
    monkeypatch.delattr(clang, "run")
    assert put(gpu, PUT, options=["-DVALUE=7"]) == 7


def test_a_template_is_found_by_the_name_that_was_asked_for(gpu):
    module = gpu.compile((PROGRAMS / "power.hip").read_text(), names=["power<int64_t, 1 + 2>"])
    values = gpu.array(np.arange(10))
    module["power<int64_t, 1+2>"][1, 10](values)
    np.testing.assert_array_equal(values, np.arange(10) ** 3)
    with pytest.raises(pumice.Error, match=r"names=\[...\]"):
        module["power<float, 2>"]


@pytest.mark.parametrize(
    ("language", "source"),
    [
        ("hip", "__global__ void gamma(float *x) { *x = tgammaf(*x); }"),
        ("opencl", "kernel void gamma(global float *x) { *x = tgamma(*x); }"),
    ],
)
def test_a_rare_function_needs_and_uses_the_device_libraries(
    rocm, gpu, language, source, monkeypatch
):
    with pytest.raises(pumice.Error, match="install ROCm's device libraries"):
        gpu.compile(source, language=language)
    monkeypatch.setenv("PUMICE_DEVICE_LIBS", str(rocm.DEVICE_LIBRARIES))
    x = gpu.array([5], "f4")
    gpu.compile(source, language=language)["gamma"][1, 1](x)
    assert x[0] == pytest.approx(24, rel=1e-6)


@pytest.mark.parametrize("options", [["-O0"], ["-mwavefrontsize64"], ["-g"]], ids=str)
def test_the_hip_header_has_lanes_atomics_vectors_and_half(gpu, options):
    kernel = gpu.compile((PROGRAMS / "header.hip").read_text(), options=options)["sample"]
    out, totals, width = gpu.zeros((128, 8), "i8"), gpu.zeros(4, "u4"), kernel.wave_size
    kernel[1, 128](out, totals)
    assert width == (64 if "-mwavefrontsize64" in options else gpu.wave_size)
    i = np.arange(128)
    ballot = np.array(sum(1 << lane for lane in range(width) if lane % 3 == 0), "u8").view("i8")
    columns = [
        i ^ 5,
        np.where(i % width < 2, i, i - 2),
        i // 8 * 8 + 3,
        ballot + 0 * i,
        43 + 0 * i,
        5 * i + 1,
        i * 2,
        np.minimum(i, 9),
    ]
    np.testing.assert_array_equal(out, np.transpose(columns))
    assert list(totals.numpy()) == [i.sum(), 127, 128 % 10, 1]


@pytest.mark.parametrize("libraries", [False, pytest.param(True, marks=pytest.mark.rocm)])
def test_the_opencl_header_has_the_everyday_built_ins(gpu, request, libraries, monkeypatch, capsys):
    if libraries:
        monkeypatch.setenv(
            "PUMICE_DEVICE_LIBS", str(request.getfixturevalue("rocm").DEVICE_LIBRARIES)
        )
    kernel = gpu.compile((PROGRAMS / "header.cl").read_text(), language="opencl")["sample"]
    out, total = gpu.zeros((128, 4), "f4"), gpu.zeros(1, "i4")
    kernel[2, 64](out, total, 256, (1, 2, 3, 4))
    i = np.arange(128)
    columns = [i // 64 * 64 + 63 - i % 64, 10 * i, np.clip(i, 3, 9), np.bitwise_count(i) + 128]
    np.testing.assert_array_equal(out, np.transpose(columns))
    assert total[0] == 128
    assert capsys.readouterr().out == "at 5: 1.0,2.0,3.0,4.0 done\n"
