"""Whatever changes the result of a compilation changes its key in the cache."""

import shutil

import pytest

import pumice
from pumice.binary.code_object import CodeObject
from pumice.compiler import clang
from pumice.isa.targets import find_target

PUT = "__global__ void put(int *out) { *out = VALUE; }"


def put(source, name="put", **options):
    gpu = pumice.Device()
    gpu.compile(source, **options)[name][1, 1](out := gpu.zeros(1, "i4"))
    return out[0]


@pytest.fixture(autouse=True)
def in_a_new_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PUMICE_CACHE_DIR", str(tmp_path / "cache"))


DEFINITION = "#define VALUE {}"
INCBIN = r"""__device__ __attribute__((used)) void holder() {
    asm(".pushsection .rodata\n.protected data\ndata: .incbin \"value\"\n.popsection");
}
extern "C" __device__ const char data[];
#define VALUE data[0] - '0'
"""


@pytest.mark.parametrize(
    ("file", "text", "start", "options"),
    [
        ("value", DEFINITION, "", ["-include", "value"]),
        ("value", DEFINITION, "", ["-imacros", "value"]),
        ("value", DEFINITION, "", ["-Wp,-imacros,value"]),
        ("value", DEFINITION, '#inc\\\nlude "value"', ["-I."]),
        ("stdio.h", DEFINITION, "#include <stdio.h>", ["-I."]),
        ("value", "-DVALUE={}", "", ["@value"]),
        ("value", "-DVALUE={}", "", ["--config=./value"]),
        ("value", "{}", 'constexpr int VALUE =\n#embed "HERE/value"\n- 48;', []),
        ("value", "{}", INCBIN, []),
    ],
)
def test_a_file_that_was_read_is_read_again(tmp_path, file, text, start, options):
    for value in (1, 2):
        (tmp_path / file).write_text(text.format(value))
        assert put(f"{start.replace('HERE', str(tmp_path))}\n{PUT}", options=options) == value


def test_a_macro_that_only_the_names_use(tmp_path):
    source = '#include "tile.h"\ntemplate <int VALUE>' + PUT
    for value in (16, 32):
        (tmp_path / "tile.h").write_text(f"#define TILE {value}")
        assert put(source, "put<TILE>", names=["put<TILE>"], options=["-I."]) == value


def test_a_file_that_was_missing(tmp_path):
    source = (
        f'#if __has_include("{tmp_path}/flag")\n#define VALUE 1\n#else\n#define VALUE 0\n#endif\n'
    )
    assert put(source + PUT) == 0
    (tmp_path / "flag").touch()
    assert put(source + PUT) == 1


@pytest.mark.parametrize("time", ["__TIME__", "JOIN(__TI, ME__)"])
def test_the_time(monkeypatch, time):
    join = "#define JOIN(a, b) a##b\n" * ("JOIN" in time)
    for second in (1, 2):
        monkeypatch.setenv("SOURCE_DATE_EPOCH", str(second))
        assert put(f"{join}#define VALUE {time}[7] - '0'\n{PUT}") == second


def test_the_targets_features():
    source = "#ifdef __amdgcn_feature_xnack__\n#warning retries\n#endif\n" + PUT
    for target in ("gfx90a", "gfx90a:xnack+", "gfx90a:sramecc-"):
        module = pumice.Device(target).compile(source, options=["-DVALUE=1"])
        assert CodeObject(module.code_object).target_id == target
        assert ("retries" in module.log) == ("xnack" in target)


def test_a_warning_in_a_file(tmp_path):
    for word in ("first", "second"):
        (tmp_path / "word.h").write_text(f"#warning {word}")
        assert word in pumice.Device().compile("", options=["-include", "word.h"]).log


def test_the_working_directory_in_debug_information(tmp_path, monkeypatch):
    for directory in (tmp_path / "one", tmp_path / "two"):
        directory.mkdir()
        monkeypatch.chdir(directory)
        module = pumice.Device().compile(PUT, options=["-DVALUE=1", "-g"])
        assert bytes(directory) in module.code_object


def test_the_environment_does_not_reach_clang(tmp_path, monkeypatch):
    (tmp_path / "stdio.h").write_text("#error the host's")
    monkeypatch.setenv("CPATH", str(tmp_path))
    assert put("#include <stdio.h>\n" + PUT, options=["-DVALUE=1"]) == 1


def test_a_file_that_is_saved_during_a_compilation(tmp_path, monkeypatch):
    header, run = tmp_path / "value.h", clang.run

    def run_and_save(*arguments, **options):
        log = run(*arguments, **options)
        header.write_text("#define VALUE 2")
        return log

    header.write_text("#define VALUE 1")
    with monkeypatch.context() as patch:
        patch.setattr(clang, "run", run_and_save)
        put(PUT, options=["-include", header])
    header.write_text("#define VALUE 1")
    assert put(PUT, options=["-include", header]) == 1


def test_device_libraries_of_the_same_size_and_time(tmp_path, monkeypatch):
    target = find_target(pumice.Device().target)
    controls = "finite_only_off unsafe_math_off abi_version_500 wavefrontsize64_off"
    names = ["opencl", "ockl", *(f"oclc_{each}" for each in controls.split())]
    names.append(f"oclc_isa_version_{target.name.removeprefix('gfx')}")

    def build(name, text):
        (tmp_path / "library.cl").write_text(text)
        flags = ["-target", "amdgcn-amd-amdhsa", "-nogpulib", "-cl-no-stdinc", "-emit-llvm", "-c"]
        flags.append("-mcode-object-version=5")
        clang.run("clang", *flags, "library.cl", "-o", name, directory=tmp_path)

    build("empty.bc", "")
    for name in names:
        shutil.copy("empty.bc", f"{name}.bc")
    monkeypatch.setenv("PUMICE_DEVICE_LIBS", str(tmp_path))
    for value in (2, 3):
        build("ocml.bc", f"int value(void) {{ return {value}; }}")
        shutil.copystat("empty.bc", "ocml.bc")
        assert put('extern "C" __device__ int value();' + PUT, options=["-DVALUE=value()"]) == value
