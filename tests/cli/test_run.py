import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.rocm import PUMICE, pumice


def shell(script, *flags, **options):
    return pumice("run", *flags, "--", "sh", "-c", script, **options)


def test_the_device_nodes_exist_and_nothing_is_printed():
    result = shell("[ -e /dev/kfd ] && [ -c /dev/dri/renderD128 ] && [ ! -e /dev/dri/renderD129 ]")
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


def test_input_output_and_status_pass_through():
    result = shell("cat; echo aside >&2; exit 3", input="text")
    assert (result.returncode, result.stdout, result.stderr) == (3, "text", "aside\n")


def test_the_programs_options_are_not_taken_for_pumices():
    assert pumice("run", "echo", "--gpu", "--", "-h").stdout == "--gpu -- -h\n"


def test_death_by_a_signal_passes_through():
    assert shell("kill -USR1 $$").returncode == -signal.SIGUSR1


def test_signals_are_neither_blocked_nor_ignored():
    script = "exec grep -E '^Sig(Blk|Ign)' /proc/self/status"
    assert shell(script).stdout == subprocess.check_output(["sh", "-c", script], text=True)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_is_forwarded(number):
    program = (
        "import signal, sys; signal.signal(int(sys.argv[1]), lambda *_: sys.exit(7))\n"
        "print(); signal.pause()"
    )
    command = [*PUMICE, "run", "--", sys.executable, "-uc", program, str(int(number))]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as run:
        run.stdout.readline()
        while run.poll() is None:  # it may arrive just before the pause
            run.send_signal(number)
            time.sleep(0.5)
    assert run.returncode == 7


def test_a_program_that_cannot_start_gives_126_or_127(tmp_path):
    missing = pumice("run", "--", "no-such-program")
    assert (missing.returncode, "no-such-program" in missing.stderr) == (127, True)
    assert pumice("run", "--", tmp_path).returncode == 126


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--gpu", "gfx9000"], "gfx908, gfx90a"),
        (["--gpu", "gfx90a,"], "unknown GPU ''"),
        (["--threads", "0"], "--threads"),
        (["--stats", "/proc/none/stats"], "cannot write"),
        (["--vram", "16"], "such as 512M"),
        (["--vram", "lots"], "such as 512M"),
        (["--timeout", "0"], "positive"),
        (["--timeout", "nan"], "positive"),
        (["--fast"], "--fast"),
    ],
)
def test_a_bad_option_gives_125_before_the_program_runs(flags, words):
    result = shell("echo ran", *flags)
    assert (result.returncode, result.stdout) == (125, "")
    assert words in result.stderr
    assert "Traceback" not in result.stderr


def test_statistics_are_written_even_if_the_program_fails(tmp_path):
    shell("exit 1", "--stats", tmp_path / "stats")
    stats = json.loads((tmp_path / "stats").read_text())
    assert (
        stats.items() >= {"dispatches": 0, "kernels_translated": 0, "translate_seconds": 0}.items()
    )


def test_nothing_is_left_behind(tmp_path):
    temporary = tmp_path / ("a long name " * 12)  # too long for a socket's address
    temporary.mkdir()
    result = shell("cat /proc/$PPID/task/$PPID/children", environment={"TMPDIR": str(temporary)})
    assert len(result.stdout.split()) == 3
    assert not any(Path("/proc", pid).exists() for pid in result.stdout.split())
    assert not list(temporary.iterdir())


def test_a_users_preload_is_kept():
    result = shell("echo $LD_PRELOAD", environment={"LD_PRELOAD": "libm.so.6"})
    assert [Path(each).name[:9] for each in result.stdout.split(":")] == ["libm.so.6", "libpumice"]


def test_closed_standard_files_do_no_harm():
    command = [
        "sh",
        "-c",
        '"$@" <&- >&- 2>&-',
        "sh",
        *PUMICE,
        "run",
        "--",
        "test",
        "-e",
        "/dev/kfd",
    ]
    assert subprocess.run(command, timeout=60).returncode == 0


def test_an_unknown_ioctl_gets_an_error_and_one_warning():
    program = (
        "import ctypes, os; libc = ctypes.CDLL(None, use_errno=True); fd = os.open('/dev/kfd', 0)\n"
        "for _ in range(2): print(libc.ioctl(fd, 0x4B7F, None), ctypes.get_errno())"
    )
    result = pumice("run", "--", sys.executable, "-c", program)
    assert result.stdout == "-1 25\n" * 2
    assert result.stderr == "pumice: warning: the KFD ioctl 0x7f is not supported\n"


def test_info_lists_targets_vectors_rocm_and_cache():
    listing = pumice("info").stdout
    for words in (
        "gfx90a",
        "gfx1030",
        "vector width",
        "HSA runtime",
        os.environ["PUMICE_CACHE_DIR"],
    ):
        assert words in listing


def test_info_does_not_count_the_users_files_as_entries_of_the_cache(tmp_path, monkeypatch):
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes/mine.txt").write_text("mine")
    monkeypatch.setenv("PUMICE_CACHE_DIR", str(tmp_path))
    assert "in 0 entries" in pumice("info").stdout
