"""A driver that stays up, and the processes that join it."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.driver.soak import process_of
from tests.rocm import PUMICE, pumice

GPUS = "ls /dev/dri"


@pytest.fixture(autouse=True)
def own_directory(tmp_path, monkeypatch):
    (tmp_path / "a b").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "a b"))
    yield
    for name in ("default", "second"):
        if list(tmp_path.glob(f"*/*-{name}")):
            pumice("stop", "--name", name)


def joined(script, *flags):
    command = ["sh", "-c", f'eval "$("$@")" && {script}', "sh", *PUMICE, "env", *flags]
    return subprocess.run(command, capture_output=True, text=True)


def variables():
    return dict(line.split("=", 1) for line in pumice("env", "--plain").stdout.splitlines())


def test_unrelated_processes_share_it_until_it_stops(tmp_path):
    started = pumice("start", "--gpu", "gfx90a,gfx1030")
    assert (started.returncode, started.stdout, started.stderr) == (0, "", "")
    assert joined(GPUS).stdout.split() == ["renderD128", "renderD129"]
    environment = os.environ | variables()
    script = "import pumice; print(pumice.Device().target)"
    assert subprocess.check_output([sys.executable, "-c", script], env=environment) == b"gfx90a\n"
    assert pumice("stop", "--stats", tmp_path / "stats").returncode == 0
    assert json.loads((tmp_path / "stats").read_text())["evictions"] == 0
    assert not list((tmp_path / "a b").iterdir())

    late = subprocess.run(GPUS.split(), env=environment, capture_output=True, text=True)
    assert (late.returncode, "the GPU is gone" in late.stderr) == (125, True)


def test_a_name_is_for_one_driver():
    assert pumice("start").returncode == 0
    again = pumice("start")
    assert (again.returncode, "running already" in again.stderr) == (125, True)
    assert pumice("start", "--name", "second", "--gpu", "gfx90a,gfx90a").returncode == 0
    assert [len(joined(GPUS, "--name", each).stdout.split()) for each in ("default", "second")] == [
        1,
        2,
    ]


@pytest.mark.parametrize("command", ["env", "stop"])
def test_with_no_driver_there_is_advice(command):
    result = pumice(command, "--name", "absent")
    assert (result.returncode, result.stdout, "`pumice start`" in result.stderr) == (125, "", True)


def test_a_driver_that_was_killed_can_be_replaced():
    pumice("start")
    os.kill(int(process_of(variables()["PUMICE_DRIVER"]).name), signal.SIGKILL)
    assert pumice("start").returncode == 0
    assert joined(GPUS).stdout == "renderD128\n"


def test_a_directory_that_others_can_write_is_refused():
    directory = Path(os.environ["TMPDIR"], f"pumice-{os.geteuid()}-open")
    directory.mkdir()
    directory.chmod(0o777)
    result = pumice("start", "--name", "open")
    assert (result.returncode, "not yours alone" in result.stderr) == (125, True)
