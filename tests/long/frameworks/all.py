"""`make frameworks`: each framework's tests, run as docs/frameworks.md says, and then checked."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.long import debian
from tests.manual import first_steps
from tests.rocm import CHECKOUT, ROCM, pumice, tool

pytestmark = pytest.mark.timeout(3600)
HERE, FRAMEWORKS = Path(__file__).parent, CHECKOUT / "scripts/frameworks"
PYTEST = ["python", "-m", "pytest", "--noconftest", "-c", "/dev/null", "-p", "no:cacheprovider"]
HIP = "/usr/lib/x86_64-linux-gnu/libamdhip64.so"  # which tinygrad looks for in /opt/rocm
SUITES = {
    "jax": ("mi300x,mi300x", []),
    "cupy": ("mi300x", []),
    "tinygrad": ("mi300x", ["DEV=HIP", f"HIP_PATH={HIP}"]),
}
PROMPT = "The capital of France is"


def install(name):
    subprocess.run(
        [FRAMEWORKS, "install", name], env=os.environ | {"PYTHON": sys.executable}, check=True
    )


def run(mode, gpus, *command, flags=()):
    return pumice(mode, "--gpu", gpus, *flags, "--", FRAMEWORKS, "run", *command, timeout=3500)


@pytest.fixture(params=["run", "check"])
def on_gpu(request, tmp_path):
    """The output of a command that must launch kernels, succeed, and give no finding."""

    def succeed(gpus, *command):
        result = run(request.param, gpus, *command, flags=["--stats", tmp_path / "stats"])
        assert result.returncode == 0, result.stdout + result.stderr
        assert json.loads((tmp_path / "stats").read_text())["dispatches"] > 50
        return result.stdout

    return succeed


@pytest.mark.parametrize("name", SUITES)
def test_it_agrees_with_its_cpu_back_end(on_gpu, name):
    install(name)
    gpus, variables = SUITES[name]
    print(on_gpu(gpus, "env", *variables, *PYTEST, HERE / f"with_{name}.py"))


def test_tinygrads_own_driver_agrees_too_but_is_not_checked(tmp_path):
    install("tinygrad")
    command, report = (
        ["env", "DEV=KFD+AMD", *PYTEST, HERE / "with_tinygrad.py"],
        tmp_path / "report",
    )
    result = run("run", "mi300x", *command)
    assert result.returncode == 0, result.stdout + result.stderr
    result = run("check", "mi300x", *command, "-k", "mlp", flags=["--json", report])
    kinds = [each["kind"] for each in json.loads(report.read_text())["findings"]]
    assert (result.returncode, kinds) == (1, ["unchecked"]), result.stderr


@pytest.mark.parametrize("name", ["JAX", "CuPy", "tinygrad"])
def test_the_manuals_example(tmp_path, name):
    installing, running = first_steps(name, tmp_path)
    install(installing[-1])
    words = (FRAMEWORKS if word == "scripts/frameworks" else word for word in running[1:])
    result = pumice(*words, cwd=tmp_path)
    assert "1 passed" in result.stdout, result.stdout + result.stderr


def small_model():
    if not (model := CHECKOUT / "build/smollm2.gguf").exists():
        place = CHECKOUT / "build/gguf"
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", "--target", place]
        subprocess.run([*pip, "gguf", "huggingface-hub", "safetensors"], check=True)
        model.parent.mkdir(exist_ok=True)
        convert = [sys.executable, HERE / "make_gguf.py", partial := model.with_suffix(".part")]
        subprocess.run(convert, env=os.environ | {"PYTHONPATH": str(place)}, check=True)
        partial.rename(model)
    return model


@pytest.fixture(scope="module")
def completion():
    install("llama")
    return [
        "llama-completion",
        "-m",
        small_model(),
        "-p",
        PROMPT,
        "-n",
        12,
        "-c",
        256,
        "--temp",
        0,
        "-no-cnv",
        "--no-warmup",  # which clears the KV cache before it waits for the kernels that fill that
    ]


@pytest.mark.parametrize("gpu", ["mi210", "gfx1100"])  # Debian's build has no code for gfx942
def test_llama_cpp_gives_the_cpus_tokens(on_gpu, completion, gpu):
    expected = tool(*completion, "--device", "none")
    assert "Paris" in expected
    assert on_gpu(gpu, *completion, "--device", "ROCm0", "-ngl", 99) == expected


@pytest.mark.parametrize(("name", "size"), [("cupy", 31 * 4), ("jax", 127 * 4)])
def test_an_overrun_is_found(tmp_path, name, size):
    install(name)
    program, report = HERE / f"overrun_{name}.py", tmp_path / "report"
    result = run("check", "mi300x", "python", program, flags=["--json", report])
    print(result.stderr)
    (finding,) = json.loads(report.read_text())["findings"]
    assert (result.returncode, finding["kind"]) == (1, "out-of-bounds")
    assert (finding["kernel"], finding["allocation"]["size"]) == ("fill", size)
    assert finding["line"] or name == "jax"


def test_amdsmi_gives_pytorch_what_it_asks_for():
    debian.install("amd-smi")
    program = [*ROCM, "python3", HERE / "pytorch_start.py"]
    result = pumice("run", "--gpu", "mi300x,mi355x", "--", *program)
    assert (result.returncode, result.stdout) == (0, "gfx942 304\ngfx950 256\n"), result.stderr


@pytest.mark.parametrize("mode", ["run", "check"])
def test_pytorchs_expandable_segments(hipcc, mode):
    program = hipcc("segments.hip", targets=["gfx942"])
    result = pumice(mode, "--gpu", "mi300x", "--", *ROCM, program)
    assert (result.returncode, result.stdout) == (0, "2 checks, 0 failed\n"), result.stderr


@pytest.mark.parametrize("arguments", [["graphs", "16"], ["stream"]], ids=["graphs", "stream"])
def test_hip_crashes_by_itself(tmp_path, arguments):
    """When this fails, HIP has been mended, and the manual and scripts/frameworks need less."""
    program, stats = tmp_path / "bugs", tmp_path / "stats"
    tool("gcc", "-D__HIP_PLATFORM_AMD__", HERE / "hip_bugs.c", "-lamdhip64", "-o", program)
    plain = ["env", "-u", "DEBUG_HIP_GRAPH_SEGMENT_SCHEDULING", program]
    result = run("run", "gfx942", *plain, *arguments, flags=["--vram=256M", "--stats", stats])
    assert result.returncode == -signal.SIGSEGV
    assert json.loads(stats.read_text())["dispatches"] == 0
    assert run("run", "gfx942", *plain, "graphs", 15).returncode == 0
    assert run("run", "gfx942", program, "graphs", 16).returncode == 0
