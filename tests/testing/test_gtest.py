import os
import pty
import re
import signal
import subprocess
from contextlib import suppress
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest

from tests.rocm import CDNA, PUMICE, RDNA, pumice
from tests.testing.suite import MANY, NO_KERNEL, junit_results, numbers_in, statuses, wait_until


@pytest.fixture
def junit(tmp_path):
    return tmp_path / "new/junit.xml"


def test_each_trouble_is_pinned_on_its_case_and_no_other_is_lost(made_up, junit):
    flags = ["--jobs", 1, "--timeout", 2, "--junit", junit]
    result = pumice("test", *flags, *made_up("Trouble.*:BadSetUp.*:Late.*"))
    assert result.returncode == 1
    assert statuses(junit) == {
        "Trouble.Fails": "failed",
        "Trouble.Crashes": "crashed",
        "Trouble.CrashesNot": "passed",
        "Trouble.Hangs": "timed out",
        "Trouble.Skips": "skipped",
        "Trouble.Exits": "crashed",
        "Trouble.Survives": "passed",
        "BadSetUp.One": "crashed",
        "BadSetUp.Two": "crashed",
        "Late.CrashesAtExit": "passed",
        "(outside the cases)": "crashed",
    }
    assert "killed by SIGSEGV\n  | last words" in result.stdout


def test_a_kernel_that_faults_or_hangs_costs_one_case(made_up, junit):
    assert pumice("test", *made_up("Kernel.Runs")).returncode == 0  # and its kernel is cached
    result = pumice("test", "-j1", "--timeout", 4, "--junit", junit, *made_up("GpuTrouble.*"))
    assert statuses(junit) == {
        "GpuTrouble.Faults": "crashed",
        "GpuTrouble.Hangs": "timed out",
        "GpuTrouble.Survives": "passed",
    }
    assert "not mapped for the GPU" in result.stdout


def test_what_differs_between_targets_comes_first(made_up, junit):
    flags = ["--gpu", CDNA, "-j1", "--junit", junit]
    result = pumice("test", *flags, *made_up("Kernel.*:BadSetUp.One", f"{RDNA.upper()},{CDNA}"))
    assert len(junit_results(junit)) == 6
    assert (
        f"{CDNA}     {RDNA}    case\n"
        "failed     passed     Kernel.NeedsWave32  (differs)\n"
        "crashed    crashed    BadSetUp.One\n"
        "passed     passed     Kernel.Runs\n"
    ) in result.stdout


def test_a_run_without_kernels_is_not_green(made_up, junit):
    for pattern in ("Trouble.Survives", "Nothing"):
        result = pumice("test", "--junit", junit, *made_up(pattern))
        assert result.returncode == 1
        suite = ElementTree.parse(junit).find("testsuite")
        assert suite.get("failures") == "1"
        assert suite.find("testcase/failure/..").get("name") == NO_KERNEL
        assert "none of the program's own kernels ran" in result.stdout


def test_the_hint_about_a_missing_target_is_passed_on(made_up):
    result = pumice("test", *made_up("Kernel.Runs", "gfx900"))
    assert result.returncode == 1
    assert CDNA in result.stderr.partition("pumice: hint: ")[2]


@pytest.mark.parametrize("no_color", ["", "1"])
def test_a_terminal_gets_colour_unless_it_is_declined(made_up, no_color):
    ours, theirs = pty.openpty()
    environment = os.environ | {"NO_COLOR": no_color, "TERM": "xterm"}
    command, screen = [*PUMICE, "test", *made_up("Trouble.Fails")], b""
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=environment):
        os.close(theirs)
        with suppress(OSError):
            while chunk := os.read(ours, 4096):
                screen += chunk
    os.close(ours)
    assert b"1/1" in screen
    assert bool(re.search(rb"\x1b\[[0-9;]*[39][0-8][0-9;]*m", screen)) != bool(no_color)


def test_start_up_is_not_in_the_timeout(made_up, junit):
    flags = ["--timeout", 1, "--junit", junit]
    pumice("test", *flags, *made_up("Trouble.Survives"), environment={"START_UP": "2"})
    assert statuses(junit) == {"Trouble.Survives": "passed"}


@pytest.mark.any_rocm
def test_a_slow_starter_gets_one_batch_larger_than_an_argument(made_up, junit):
    environment = {"LAST": "2999", "START_UP": "6", "GTEST_BRIEF": "1"}
    pumice("test", "-j1", "--junit", junit, *made_up("Numbered/*"), environment=environment)
    assert statuses(junit) == {f"{MANY}{i}": "failed" if i == 7 else "passed" for i in range(3000)}


@pytest.mark.any_rocm
def test_a_program_with_its_own_filter_and_listener_runs_its_sample(made_up, junit):
    """A slow listing gives one batch, which is larger than an argument."""
    environment = {"LAST": "2999", "LISTING": "5", "AS_ROCBLAS": "1"}
    flags = ["-j1", "--sample", 2000, "--junit", junit]
    pumice("test", *flags, *made_up("Numbered/*"), environment=environment)
    results = statuses(junit)
    assert len(results) == 2000
    assert results == {name: "failed" if name == f"{MANY}7" else "passed" for name in results}


def test_an_interrupted_sample_resumes(made_up, junit, tmp_path, monkeypatch):
    ran, gate = tmp_path / "ran", tmp_path / "gate5"
    for name, value in {"LAST": 9, "RAN": ran, "GATE": tmp_path / "gate"}.items():
        monkeypatch.setenv(name, str(value))
    gate.touch()
    flags = ["test", "-j1", "--sample", "10", "--resume", tmp_path / "log", "--junit", junit]
    with subprocess.Popen([*PUMICE, *flags, *made_up("Numbered/*")]) as first:
        wait_until(lambda: 5 in numbers_in(ran))
        assert "another run" in pumice(*flags, *made_up("Numbered/*")).stderr
        first.send_signal(signal.SIGTERM)
    assert first.returncode == 130
    gate.unlink()
    pumice(*flags, *made_up("Numbered/*"))
    assert numbers_in(ran) == sorted([*range(10), 5])
    assert statuses(junit) == {f"{MANY}{i}": "failed" if i == 7 else "passed" for i in range(10)}
    assert "another command" in pumice(*flags, *made_up("Trouble.*")).stderr


def test_a_failed_set_up_is_not_lost_to_an_interruption(made_up, junit, tmp_path, monkeypatch):
    log, gate = tmp_path / "log", tmp_path / "gate0"
    monkeypatch.setenv("GATE", str(tmp_path / "gate"))
    gate.touch()
    flags = ["test", "-j1", "--resume", log, "--junit", junit, *made_up("FailedSetUp.*:Numbered/*")]
    with subprocess.Popen([*PUMICE, *flags]) as first:
        # The case's own record. The set-up's comes first, and its output names the case too.
        wait_until(lambda: log.exists() and '"FailedSetUp.One"], "target"' in log.read_text())
        first.kill()
    gate.unlink()
    assert "Resuming with 1 of 2" in pumice(*flags).stderr
    assert statuses(junit)["(outside the cases)"] == "failed"


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(dict(attributes))

    def handle_data(self, data):
        self.text += data


def test_hostile_names_and_output_stay_text(made_up, junit, tmp_path):
    flags = ["-j1", "--junit", junit, "--html", tmp_path / "page.html"]
    result = pumice("test", *flags, *made_up("Hostile.*:Trouble.Fails:Trouble.Survives"))
    names = ['Hostile.<img src=x onerror=alert(1)>&"', r"Hostile.a-b:c* \x1b[2J\xff"]
    assert statuses(junit) == {
        **dict.fromkeys([*names, "Trouble.Fails"], "failed"),
        "Trouble.Survives": "passed",
    }
    page = Page((tmp_path / "page.html").read_text())
    assert not page.tags & {"script", "img", "link"}
    assert not page.attributes & {"src", "href", "onerror"}
    for text in (*names, "</pre><script>alert(1)</script> ]]>", "[/red] $title"):
        assert text in page.text
        assert text in result.stdout
    assert "\x1b" not in result.stdout + result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Name a test program"),
        (["--gpu", "gfx1", "true"], "unknown GPU"),
        (["--seed", "1", "true"], "--sample"),
        (["--timeout", "nan", "true"], "--timeout"),
        (["--junit", "/dev/null/junit.xml", "true"], "cannot write"),
        (["--junit", "x", "--resume", "x", "true"], "a file each"),
        (["--resume", "notes", "true"], "no journal"),
        (["--ctest", "."], "enable_testing"),
        (["true", "--gtest_repeat=2"], "leave out --gtest_repeat"),
        (["true", "--junit", "notes"], "--junit comes after the program"),
        (["--timeout=1", "--timeout", "2", "true"], "--timeout takes one value"),
        (["--junit", "notes"], "Name a test program"),
        (["./missing"], "No such file"),
    ],
)
def test_bad_input_is_explained(arguments, message, tmp_path):
    (tmp_path / "notes").write_text("mine")
    result = pumice("test", *arguments, cwd=tmp_path)
    assert result.returncode == 125
    assert message in result.stderr
    assert (tmp_path / "notes").read_text() == "mine"
