"""What a user sees when a kernel, the program, the driver or the cache goes wrong."""

import json
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from tests.conftest import PROGRAMS
from tests.rocm import CDNA, RDNA, TIERS


@pytest.fixture
def troubles(hipcc):
    return hipcc("troubles.hip", "-O3", "-gline-tables-only")


@pytest.mark.parametrize(
    ("pointer", "tier"),
    [("null", "threaded"), ("wild", "compiled"), ("malloc", "compiled"), ("freed", "threaded")],
)
def test_an_unmapped_address_is_reported_by_rocm_too(rocm, troubles, target, pointer, tier):
    result = rocm.on_gpu(target, troubles, pointer, environment=TIERS[tier])
    ours = re.match(r"pumice: kernel increment\(int\*\) touched address (0x\w+)", result.stderr)
    assert ours
    rocm.assert_rocm_saw_a_fault(result)
    if rocm.VERSION != "7.2":
        assert f"on address {ours[1]}." in result.stderr.replace("(nil)", "0x0")


def line_of(words, name="troubles.hip"):
    lines = (PROGRAMS / name).read_text().splitlines()
    return next(f"{name}:{n}" for n, line in enumerate(lines, 1) if words in line)


@pytest.mark.parametrize(("gpu", "wave", "lane"), [(RDNA, 2, 5), (CDNA, 1, 5)])
def test_a_fault_names_its_line_workgroup_and_lane(rocm, troubles, gpu, wave, lane):
    first, second = rocm.on_gpu(gpu, troubles, "stray").stderr.splitlines()[:2]
    assert first.startswith("pumice: kernel stray(int**) touched address 0x1000,")
    who = f"in workgroup (1, 0, 0), wave {wave}, lane {lane}"
    assert second.endswith(f"{line_of('the store that faults')}), {who}")


def test_a_fault_keeps_its_line_once_the_modules_image_is_gone(rocm, hipcc):
    name = "wiped_image.hip"
    files = [hipcc(name, "-O1", *flags, targets=[CDNA]) for flags in ([], ["-g", "--genco"])]
    place = rocm.on_gpu(CDNA, *files, "null").stderr.splitlines()[1]
    assert f"{line_of('// store', name)}), in workgroup" in place


@pytest.mark.parametrize("tier", ["threaded", "compiled"])
def test_a_kernel_that_hangs_is_named_and_placed_and_gives_124(rocm, troubles, tier):
    command = ["sh", "-c", '"$0" hang; exit 0', troubles]
    result = rocm.on_gpu(RDNA, *command, flags=["--timeout", 0.3], environment=TIERS[tier])
    what, running, waiting = result.stderr.splitlines()
    assert what == "pumice: kernel hang(int volatile*) ran for more than 0.3 s"
    assert running.endswith(f"{line_of('never ends')}) in workgroup (0, 0, 0), wave 2")
    assert waiting.startswith("  7 waves are waiting at the barrier")
    assert result.returncode == 124


def test_a_kernels_fault_never_reaches_the_programs_handler(rocm, troubles):
    assert rocm.on_gpu(RDNA, troubles, "early_handler").returncode == rocm.FAULT_STATUS


def test_a_program_may_reuse_our_descriptors(rocm, troubles):
    result = rocm.on_gpu(RDNA, troubles, "descriptors")
    assert (result.returncode, result.stderr) == (0, "")


def test_a_failed_assert_is_printed_and_ends_the_program(rocm, troubles, target):
    result = rocm.on_gpu(target, troubles, "assert")
    assert "assertion `threadIdx.x < limit' failed" in result.stderr
    assert "pumice: kernel insist(int) trapped" in result.stderr
    assert result.returncode == rocm.FAULT_STATUS


@pytest.mark.parametrize("tier", ["threaded", "compiled"])
def test_an_unknown_instruction_is_named_and_placed(rocm, troubles, target, tier):
    result = rocm.on_gpu(target, troubles, "unknown", environment=TIERS[tier])
    assert re.match(
        r"pumice: kernel babble\(\) .* unknown .* 34 12 ff bf .*\n  at offset 0x4 ", result.stderr
    )
    assert result.returncode == 125


def test_the_programs_own_fault_reaches_its_handler(rocm, troubles):
    assert rocm.on_gpu(RDNA, troubles, "handler").returncode == 42


def test_a_fault_that_the_program_ignores_fails_the_run(rocm, troubles):
    status = 1 if rocm.VERSION == "7.2" else rocm.FAULT_STATUS
    assert rocm.on_gpu(RDNA, troubles, "unchecked").returncode == status


def test_a_script_may_expect_a_fault(rocm, troubles):
    assert rocm.on_gpu(RDNA, "sh", "-c", f"! {troubles} null").returncode == 0


def test_a_forked_child_has_a_gpu_of_its_own(rocm, troubles):
    result = rocm.on_gpu(RDNA, troubles, "fork")
    assert (result.returncode, result.stderr) == (0, "")


def test_a_binary_for_other_targets_gets_a_hint(rocm, hipcc):
    program = hipcc("troubles.hip", targets=["gfx90a", "gfx1100"])
    result = rocm.on_gpu("gfx1030", program, "count")
    assert (
        "has code for gfx1100, gfx90a, but the GPU is gfx1030; run it with --gpu gfx1100"
        in result.stderr
    )
    assert result.returncode != 0


def test_the_drivers_death_is_an_error(rocm, troubles, tmp_path):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    command = [*rocm.PUMICE, "run", "--gpu", RDNA, "--", *rocm.ROCM, troubles, "pause"]
    with subprocess.Popen(
        command, **pipes, text=True, env=os.environ | {"TMPDIR": str(tmp_path)}
    ) as run:
        assert run.stdout.readline() == "1\n"
        children = map(int, Path(f"/proc/{run.pid}/task/{run.pid}/children").read_text().split())
        os.kill(next(pid for pid in children if os.getsid(pid) == pid), signal.SIGKILL)
        errors = run.communicate("\n", timeout=60)[1]
    assert "lost the connection to the driver" in errors
    assert "the driver was killed by signal 9" in errors
    assert run.returncode == 125
    assert not list(tmp_path.glob("pumice-*"))


def test_a_cache_is_shared_reused_and_repaired(rocm, troubles, tmp_path):
    environment = {"PUMICE_CACHE_DIR": str(tmp_path / "cache")}

    def translated():
        flags = ["--stats", tmp_path / "stats"]
        result = rocm.on_gpu(RDNA, troubles, "count", flags=flags, environment=environment)
        assert (result.returncode, result.stdout, result.stderr) == (0, "1\n", "")
        stats = json.loads((tmp_path / "stats").read_text())
        assert stats["dispatches"] == 1
        assert (stats["translate_seconds"] > 0) == (stats["kernels_translated"] > 0)
        return stats["kernels_translated"]

    command = [*rocm.PUMICE, "run", "--gpu", RDNA, "--", *rocm.ROCM, troubles, "count"]
    runs = [
        subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | environment)
        for _ in range(2)
    ]
    assert [run.communicate()[0] for run in runs] == [b"1\n"] * 2
    assert translated() == 0
    for number, entry in enumerate(path for path in tmp_path.glob("cache/**/*") if path.is_file()):
        data = entry.read_bytes()
        entry.write_bytes([b"", data[:-1], data[:-1] + bytes([data[-1] ^ 1])][number % 3])
    assert translated() > 0
    assert translated() == 0


def test_an_unwritable_cache_costs_one_warning(rocm, troubles):
    result = rocm.on_gpu(RDNA, troubles, "count", environment={"PUMICE_CACHE_DIR": "/proc/none"})
    assert (result.returncode, result.stdout) == (0, "1\n")
    assert re.fullmatch(
        r"pumice: warning: cannot write to the cache in /proc/none .*\n", result.stderr
    )


def test_a_stack_is_no_deeper_than_its_limit(rocm, hipcc, target):
    program = hipcc("deep_stack.hip", "-O2", "-mcode-object-version=5")
    assert rocm.on_gpu(target, program, 8192).stdout == "1 checks, 0 failed\n"
    result = rocm.on_gpu(target, program, 1024)
    assert re.match(r"pumice: kernel sum_down.* past the end; .* hipLimitStackSize", result.stderr)
    assert result.returncode != 0
