"""Programs that were not written for Pumice, and machines that were not set up for it."""

import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import pumice as package
from tests.conftest import PROGRAMS
from tests.driver.queues import wait_until
from tests.driver.soak import process_of
from tests.rocm import PUMICE, RDNA, pumice

# It needs the driver to answer, and not only the files.
USE_GPU = "cat /sys/class/drm/card0/device/vendor"
AMD = "0x1002\n"


@pytest.fixture
def troubles(hipcc):
    return hipcc("troubles.hip", "-O3", "-gline-tables-only")


def test_a_child_with_a_cleared_environment_keeps_the_gpu():
    program = f"""if 1:
        import ctypes, os, subprocess
        command, libc = [b"/bin/sh", b"-c", b"{USE_GPU}"], ctypes.CDLL(None)
        subprocess.run(command, env={{}})
        subprocess.run(["env", "-i", "LD_PRELOAD=libm.so.6", *command])
        os.waitpid(os.posix_spawn(command[0], command, {{}}), 0)
        if not os.fork():
            libc.execle(command[0], *command, None, None)
        os.wait()
        libc.clearenv()
        libc.system(command[2])
        libc.clearenv()
        libc.execlp(b"sh", *command, None)
    """
    result = pumice("run", "--", sys.executable, "-c", program)
    assert (result.stdout, result.stderr) == (6 * AMD, "")


def test_a_child_that_outlives_the_run_keeps_the_gpu(tmp_path):
    os.mkfifo(tmp_path / "go")
    script = f"(read line <go; {USE_GPU} >draft; mv draft out) >/dev/null 2>&1 &"
    pumice("run", "--", "sh", "-c", script, cwd=tmp_path, environment={"TMPDIR": str(tmp_path)})
    time.sleep(0.5)
    (tmp_path / "go").write_text("\n")
    wait_until(lambda: (tmp_path / "out").exists() and not list(tmp_path.glob("pumice-*")))
    assert (tmp_path / "out").read_text() == AMD


def test_a_nested_run_has_its_own_gpus():
    script = 'ls /dev/dri; "$@" run --gpu gfx90a,gfx90a -- ls /dev/dri; ls /dev/dri'
    result = pumice("run", "--", "sh", "-c", script, "sh", *PUMICE)
    assert [name[-3:] for name in result.stdout.split()] == ["128", "128", "129", "128"]


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_a_signal_arrives_once(send):
    """Real-time signals queue, so a second one could not hide behind the first."""
    program = """if 1:
        import signal
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGRTMIN, signal.SIGRTMAX})
        print()
        signal.sigwait({signal.SIGRTMAX})
        while signal.sigtimedwait({signal.SIGRTMIN}, 0):
            print("signal")
    """
    command = [*PUMICE, "run", "--", sys.executable, "-uc", program]
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as run:
        run.stdout.readline()
        send(run.pid, signal.SIGRTMIN)
        os.kill(run.pid, signal.SIGRTMAX)
        assert run.stdout.read() == b"signal\n"


def test_no_driver_remains_after_sigkill():
    command = [*PUMICE, "run", "--", "sh", "-c", "echo $PUMICE_DRIVER; exec sleep 60"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as run:
        directory = Path(run.stdout.readline().strip())
        wait_until((directory / "log").exists)
        run.kill()
    wait_until(lambda: not directory.exists())
    time.sleep(0.2)
    with pytest.raises(LookupError):
        process_of(directory)


def test_a_program_runs_under_fakeroot(rocm, troubles):
    result = rocm.on_gpu(RDNA, "fakeroot", troubles, "count")
    assert (result.returncode, result.stdout, result.stderr) == (0, "1\n", "")


def test_a_program_runs_with_asan_and_its_errors_are_found(rocm, tmp_path):
    runtime = rocm.tool("gcc", "-print-file-name=libasan.so").strip()
    flags = [f"--offload-arch={RDNA}", "-std=c++17", "-w", "-Xarch_host", "-fsanitize=address"]
    rocm.tool("hipcc", "-c", PROGRAMS / "troubles.hip", *flags, "-o", tmp_path / "asan.o")
    rocm.tool("g++", tmp_path / "asan.o", runtime, "-lamdhip64", "-o", tmp_path / "asan")
    environment = {"ASAN_OPTIONS": "detect_leaks=0"}
    result = rocm.on_gpu(RDNA, tmp_path / "asan", "overrun", environment=environment)
    assert result.stdout == "1\n"
    assert "AddressSanitizer: heap-buffer-overflow" in result.stderr


def test_it_works_from_an_awkward_place_with_no_home(tmp_path):
    site, temporary = tmp_path / "my site", tmp_path / ("t " * 100)
    shutil.copytree(Path(package.__file__).parent, site / "pumice")
    temporary.mkdir()
    environment = {"PYTHONPATH": str(site), "TMPDIR": str(temporary), "PATH": os.environ["PATH"]}
    script = f"{USE_GPU}; readlink -f $LD_PRELOAD"
    said = subprocess.check_output([*PUMICE, "run", "sh", "-c", script], env=environment, text=True)
    assert said.startswith(f"{AMD}{site}/")


def in_private_mounts(mounts, *command, **options):
    script = "".join(f"mount -t tmpfs -o {how} none '{where}' && " for where, how in mounts.items())
    user = ["--map-root-user"] * bool(os.geteuid())
    wrapper = ["unshare", "--mount", *user, "sh", "-c", f'{script}exec "$@"', "sh"]
    return subprocess.run([*wrapper, *map(str, command)], capture_output=True, text=True, **options)


def test_a_small_dev_shm_and_a_noexec_tmpdir_do_no_harm(rocm, hipcc, tmp_path):
    mounts = {"/dev/shm": "size=1m", tmp_path: "noexec"}
    command = [*PUMICE, "run", "--gpu", RDNA, "--", *rocm.ROCM, hipcc("load.hip", "-O3"), "ipc"]
    result = in_private_mounts(mounts, *command, env=os.environ | {"TMPDIR": str(tmp_path)})
    assert (result.returncode, "pumice:" in result.stderr) == (0, False), result.stderr


def test_a_full_disk_is_named(rocm, tmp_path):
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    result = in_private_mounts({tmp_path: "size=8k"}, *PUMICE, "run", "true", env=environment)
    assert (result.returncode, "No space left on device" in result.stderr) == (125, True)


@pytest.mark.parametrize(
    ("limit", "value", "name"),
    [
        (resource.RLIMIT_AS, 4 << 30, "ulimit -v"),
        *((resource.RLIMIT_NOFILE, value, "ulimit -n") for value in (6, 14, 64)),
    ],
)
def test_under_a_limit_it_works_or_names_the_limit(rocm, troubles, limit, value, name):
    result = rocm.on_gpu(
        RDNA, troubles, "count", preexec_fn=lambda: resource.setrlimit(limit, (value, value))
    )
    if result.stdout != "1\n":
        assert (result.returncode, name in result.stderr) == (125, True), result.stderr
    assert "Traceback" not in result.stderr
