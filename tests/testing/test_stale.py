"""No result outlasts what it came from.

Commit 3f2f8f0 wrote stored/resume-1.jsonl, read stored/suppressions.txt, and gave the values that
are expected of them here.
"""

import json
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from pumice.check.filters import read_suppressions
from pumice.testing import plan
from pumice.testing.frameworks.command import fingerprint_of
from pumice.testing.frameworks.gtest import GoogleTest
from pumice.testing.runners import Local
from tests.conftest import PROGRAMS
from tests.rocm import PUMICE, ROCM, pumice
from tests.testing.suite import configure, statuses, wait_until

STORED = Path(__file__).with_name("stored")


@pytest.fixture(autouse=True)
def suite(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(PROGRAMS / "scripted_suite.sh", "suite.sh")


def write_cases(**commands):
    Path("cases").write_text("".join(f"{name} {each}\n" for name, each in commands.items()))


def run(*flags, command=("--", "./suite.sh")):
    """The statuses, and the cases that really ran."""
    Path("suite.ran").write_text("")
    result = pumice("test", "-j1", "--resume", "log", "--junit", "junit.xml", *flags, *command)
    assert result.returncode in (0, 1), result.stderr
    found = {name.removeprefix("Suite."): each for name, each in statuses("junit.xml").items()}
    return found, Path("suite.ran").read_text().split()


def start_until(case, *arguments):
    process = subprocess.Popen([*PUMICE, "test", "-j1", *arguments, "--", "./suite.sh"])
    wait_until(lambda: Path("suite.ran").exists() and case in Path("suite.ran").read_text())
    return process


def test_a_rebuilt_library_voids_the_results(rocm):
    def build(output, *flags):
        rocm.tool("gcc", PROGRAMS / "answer.c", *flags, "-o", output)

    Path("lib").mkdir()
    build("asker")
    build("lib/answer.so", "-shared", "-DVALUE=42")
    write_cases(Answer=f"{' '.join(ROCM)} ./asker lib/answer.so")
    assert run() == ({"Answer": "passed"}, ["Answer"])
    assert run() == ({"Answer": "passed"}, [])
    build("lib/answer.so", "-shared", "-DVALUE=41")
    assert run() == ({"Answer": "failed"}, ["Answer"])
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ANSWER", "41")
        assert run() == ({"Answer": "passed"}, ["Answer"])


@pytest.mark.parametrize(
    ("command", "change"),
    [
        ("grep -q good data/file", "echo evil >data/file"),
        ("env -i /bin/grep -q good data/file", "echo evil >data/file"),
        ("! test -e data/new", "touch data/new"),
        ("test $(ls data | wc -l) = 1", "touch data/new"),
    ],
)
def test_so_does_a_change_to_data(command, change):
    subprocess.run("mkdir data; echo good >data/file", shell=True, check=True)
    write_cases(Reads=command)
    assert run() == ({"Reads": "passed"}, ["Reads"])
    subprocess.run(change, shell=True, check=True)
    assert run() == ({"Reads": "failed"}, ["Reads"])


def test_only_a_variable_that_is_used_does(monkeypatch):
    write_cases(Asks='test -z "$BROKEN"')
    run()
    monkeypatch.setenv("JOB_NUMBER", "secret-2")
    assert run() == ({"Asks": "passed"}, [])
    monkeypatch.setenv("BROKEN", "1")
    assert run() == ({"Asks": "failed"}, ["Asks"])
    assert "secret" not in Path("log").read_text()


def test_so_does_another_pumice():
    write_cases(One="true")
    run()
    header, session, *rest = Path("log").read_text().splitlines(keepends=True)
    record = json.loads(session)
    record["session"][0] = "another"
    Path("log").write_text("".join([header, json.dumps(record) + "\n", *rest]))
    assert run()[1] == ["One"]


def test_a_new_timeout_repeats_the_cases_that_it_bears_on():
    write_cases(Quick="true", Slow="sleep 4")
    assert run("--timeout=2")[0] == {"Quick": "passed", "Slow": "timed out"}
    assert run("--timeout=99") == ({"Quick": "passed", "Slow": "passed"}, ["Slow"])


def test_in_a_cmake_build(tmp_path, monkeypatch):
    Path("script").write_text("echo ran >>../suite.ran")
    build = configure(tmp_path, monkeypatch, "add_test(NAME one COMMAND sh ../script)")
    assert run(command=["--ctest", build]) == ({"one": "passed"}, ["ran"])
    assert run(command=["--ctest", build]) == ({"one": "passed"}, [])
    Path("script").write_text("false")
    assert run(command=["--ctest", build])[0] == {"one": "failed"}


def test_a_slow_list_is_drawn_anew(monkeypatch):
    monkeypatch.setattr(plan, "_SLOW_SECONDS", 0)
    for count in (1, 2):
        write_cases(**{f"Case{n}": "true" for n in range(count)})
        assert Local().listing(GoogleTest.find(["env", "./suite.sh"]), "gfx1030").count == count


OLD_FLAGS = ["--gpu=gfx90a", "--sample=4", "--check", "--suppressions", STORED / "suppressions.txt"]


def interrupted_old_run():
    write_cases(Kernel="grep -q good data", Fails="false", Hangs="true", Last="true")
    Path("data").write_text("good")
    Path("lib").mkdir()
    Path("lib/kernels.co").write_bytes(b"\x7fELF")
    time.sleep(0.05)  # for the file system's coarse clock
    shutil.copy(STORED / "resume-1.jsonl", "log")
    time.sleep(0.05)


def test_a_file_of_version_1_goes_on():
    interrupted_old_run()
    Path("notes").write_text("nothing reads this")
    expected = {"Kernel": "passed", "Fails": "failed", "Hangs": "passed", "Last": "passed"}
    assert run(*OLD_FLAGS) == (expected, ["Hangs", "Last"])
    assert r"on purpose \xff" in Path("junit.xml").read_text()
    assert 'name="dispatches" value="1"' in Path("junit.xml").read_text()
    assert Path("log").read_bytes().startswith((STORED / "resume-1.jsonl").read_bytes())
    assert run(*OLD_FLAGS) == (expected, [])
    Path("lib/kernels.co").write_bytes(b"\x7fELF, rebuilt")
    assert "Kernel" in run(*OLD_FLAGS)[1]


@pytest.mark.parametrize("name", ["suite.sh", "data", "lib/kernels.co"])
def test_but_not_after_a_change(name):
    interrupted_old_run()
    with Path(name).open("a") as file:
        file.write("\n")
    os.utime(name, (0, 0))
    assert run(*OLD_FLAGS)[1] == ["Kernel", "Fails", "Hangs", "Last"]


def test_a_program_has_the_subject_that_it_had_in_version_1(monkeypatch):
    for name, content, seconds in (("t", b"\x7fELF", 10**9), ("a.so", b"x\n", 10**9 + 1)):
        Path(name).write_bytes(content)
        os.utime(name, (seconds, seconds))
    with monkeypatch.context() as patch:
        patch.setattr(os, "environ", {"HIP_X": "1"})
        subject = fingerprint_of(["/work", "./t"], [Path("t")])
    assert subject == "2117909f7365fc802b48e4d4b4fef10d8ec47648f59b12641655a0215a013382"


def test_a_stored_file_of_suppressions_opens_whole():
    assert read_suppressions([STORED / "suppressions.txt"]) == [
        ("out-of-bounds", "wave_size"),
        ("race", "reduce<*>"),
        ("*", "vendor/*.h:12"),
        ("uninitialized", "ns::café"),
    ]


def test_no_older_report_outlasts_a_run_that_writes_none():
    flags = ["--junit", "junit.xml", "--html", "page.html"]
    write_cases(Quick="true")
    pumice("test", *flags, "--", "./suite.sh")
    older = {Path(name): Path(name).read_bytes() for name in flags[1::2]}

    def killed():
        write_cases(Hangs="sleep 100")
        with start_until("Hangs", *flags) as process:
            process.send_signal(signal.SIGKILL)

    for attempt in (
        killed,
        lambda: pumice("test", "--bogus", "1", *flags, "--", "./suite.sh"),
        lambda: pumice("test", "--jobs=0", *flags, "--", "./suite.sh"),
        lambda: pumice("test", "./suite.sh", *flags),
        lambda: pumice("test", *flags, "--", "./missing"),
    ):
        for path, content in older.items():
            path.write_bytes(content)
        attempt()
        assert not any(map(Path.exists, older))


@pytest.mark.parametrize(
    "words",
    [("run", "--stats"), ("check", "--json"), ("check", "--sarif"), ("trace", "-o")],
    ids=" ".join,
)
def test_nor_one_of_another_command(words):
    pumice(*words, "report", "--", "true")
    assert json.loads(Path("report").read_text())
    assert pumice(*words, "report", "--gpu=gfx1", "--", "true").returncode == 125
    assert not Path("report").exists()
