import io
import json
import os
import re
import textwrap
import tracemalloc
from pathlib import Path

import pytest

from pumice.doctor import text
from pumice.doctor.causes import causes, symptoms
from pumice.doctor.log import diagnose_text, read_log
from pumice.doctor.messages import catalogue
from tests.rocm import CHECKOUT, pumice

WRITTEN = re.findall(
    r"^== (\S+)( shortlist)?\n(.*?)(?=^== |\Z)",
    Path(__file__).with_name("reports.txt").read_text(),
    re.MULTILINE | re.DOTALL,
)


def ids(log):
    return [each.cause.id for each in diagnose_text(log.encode() if isinstance(log, str) else log)]


def is_right(cause, is_shortlist, log):
    return not ids(log) if cause == "none" else cause in ids(log)[: 3 if is_shortlist else 1]


@pytest.mark.parametrize("report", WRITTEN, ids=[each[0] for each in WRITTEN])
def test_a_report_has_its_cause_and_a_healthy_log_none(report):
    assert is_right(*report), ids(report[2])


def test_every_cause_that_a_log_can_show_has_a_report():
    with_clues = {name for name, cause in causes().items() if cause.clues}
    assert with_clues == {each[0] for each in WRITTEN} - {"none"}


def test_rules_and_messages_name_each_other():
    conditions = [clue for cause in causes().values() for clue, _ in cause.clues]
    conditions += [condition for each in symptoms().values() for condition in each]
    used = {name.lstrip("!") for each in conditions for term in each.terms for name in term}
    assert used == {*catalogue().messages, *symptoms()}


def test_every_cause_is_in_the_manual():
    manual = (CHECKOUT / "docs/doctor.md").read_text()
    assert [name for name in causes() if f"`{name}`" not in manual] == []


def prefixed(prefix):
    return lambda log: "".join(prefix + line for line in log.splitlines(keepends=True))


def folded(width):
    return lambda log: re.sub(rf"(.{{{width}}})(?=.)", "\\1\n", log)


def wrapped(width):
    return lambda log: "\n".join(textwrap.fill(line, width) for line in log.splitlines())


PREFIXES = [
    *("> ", "> > ", ">>", "[1,3]<stderr>:", "[12] ", " 7: ", "[rank3]: ", "node042: "),
    *("[ 1234.567890] ", "[Mon Jul  1 09:15:02 2024] ", "2025-03-04T05:06:07.1234567Z "),
    *("2025-03-04 05:06:07,890 ", "Jul  4 00:37:27 gpu01 app[991]: ", "12:34:56 ", "app-1  | "),
    *("#14 12.34 ", "12.34 ", "(Worker_TP0 pid=809) ", "[gpu01:04711] ", "1720049847.123 "),
]
DISGUISES = {
    "crlf": lambda log: log.replace("\n", "\r\n"),
    "cr": lambda log: log.replace("\n", "\r"),
    "bom": lambda log: log.encode("utf-8-sig"),
    "utf-16": lambda log: log.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": lambda log: ("\ufeff" + log).encode("utf-16-be"),
    "utf-16-unmarked": lambda log: log.encode("utf-16-le"),
    "utf-16, appended": lambda log: b"first run\n" + prefixed("> ")(log).encode("utf-16-le"),
    "utf-32": lambda log: log.encode("utf-32"),
    "latin-1": lambda log: ("caf\xe9\n" + log).encode("latin-1"),
    "colours": lambda log: re.sub(r"\w+", "\x1b[1;31m\\g<0>\x1b[0m\x1b[K", log),
    "colours-spelled": lambda log: re.sub(r"\w+", "^[[32m\\g<0>^[[m", log),
    "curly": lambda log: log.replace("'", "\u2019").replace(" ", "\xa0"),
    **{f"prefix {each}": prefixed(each) for each in PREFIXES},
    **{f"folded {width}": folded(width) for width in (40, 61, 72, 80, 132)},
    **{f"wrapped {width}": wrapped(width) for width in (30, 60, 72)},
    **{
        f"wrapped, then {each}": lambda log, each=each: prefixed(each)(wrapped(50)(log))
        for each in PREFIXES
    },
    "ranks, wrapped, quoted": lambda log: prefixed("> ")(
        wrapped(72)(prefixed("[1,0]<stdout>:")(log))
    ),
}


@pytest.fixture(scope="module")
def answers():
    return {log: ids(log) for *_, log in WRITTEN[::2]}


@pytest.mark.parametrize("name", DISGUISES)
def test_a_log_gives_the_same_answer_in_disguise(answers, name):
    assert {log: ids(DISGUISES[name](log)) for log in answers} == answers


def test_evidence_is_the_logs_own_lines():
    for *_, log in WRITTEN:
        for finding in diagnose_text(log.encode()):
            assert finding.evidence
            assert all(line in log.replace("\t", " ") for line in finding.evidence)


def test_a_message_is_found_across_the_edge_of_a_block(monkeypatch):
    monkeypatch.setattr(text, "_BLOCK", 20_000)
    message = "Unable to open /dev/kfd\nread-write: Permission\ndenied\n"
    for before in range(19_940, 20_010, 3):
        assert ids("." * before + "\n" + message + "." * 30_000) == ["kfd-permission"]


class Endless(io.RawIOBase):
    """A log that is nowhere in memory."""

    def __init__(self, piece, count, end):
        self.pieces = iter([*[piece] * count, end])
        self.left = b""

    def readable(self):
        return True

    def readinto(self, buffer):
        self.left = self.left or next(self.pieces, b"")
        size = min(len(buffer), len(self.left))
        buffer[:size], self.left = self.left[:size], self.left[size:]
        return size


@pytest.mark.parametrize("separator", [b"\n", b" "], ids=["lines", "one line"])
def test_a_long_log_needs_no_more_memory_than_a_short_one(monkeypatch, separator):
    monkeypatch.setattr(text, "_BLOCK", 1 << 14)
    piece = (b"[ 12.5] amdgpu: step 7 of the run went well" + separator) * 200
    end = b"kfd: skipped device 1002:67df, PCI rejects atomics"
    peaks = []
    for count in (10, 10, 80):
        tracemalloc.start()
        (finding,) = read_log(io.BufferedReader(Endless(piece, count, end))).findings
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert finding.cause.id == "no-pcie-atomics"
        assert "PCI rejects atomics" in finding.evidence[0] and len(finding.evidence[0]) <= 400
    assert peaks[2] < 1.5 * peaks[1]


def test_the_command_ranks_causes_and_says_how_to_tell_them_apart():
    log = "RuntimeError: HIP error: invalid device function\n"
    result = pumice("doctor", "--json", "--log", "-", input=log)
    found = json.loads(result.stdout)["causes"]
    assert result.returncode == 0
    assert [each["id"] for each in found] == ids(log) and len(found) > 1
    assert all(
        each["evidence"] == [log.strip()] and each["fix"] and each["check"] for each in found
    )
    shown = pumice("doctor", "--log", "-", input=log).stdout
    assert all(each["check"] in shown for each in found)


def test_the_command_says_when_nothing_fits():
    assert (
        pumice("doctor", "--log", "-", input="all good\n").stdout
        == "No known cause fits this log.\n"
    )
    assert json.loads(pumice("doctor", "--json", "--log", os.devnull).stdout) == {"causes": []}


TRACEBACK = (
    'Traceback (most recent call last):\n  File "{}", line 3, in f\n    raise KeyError(error)\n'
)


@pytest.mark.parametrize(
    ("before", "line", "layer"),
    [
        ("", "amdgpu 0000:03:00.0: amdgpu: SMU: failed to send message 12", "kernel"),
        ("", "./a.out: error while loading shared libraries: libz.so.9: bad ELF", "loader"),
        ("", "lld: error: undefined symbol: helper()", "compiler"),
        ("error: no network\n", "MIOpen(HIP): Error [Find] No suitable algorithm", "libraries"),
        ("", "call returned HSA_STATUS_ERROR_INVALID_QUEUE", "rocr"),
        ("hipGetLastError: Returned hipSuccess\n", "RuntimeError: HIP error: not ready", "hip"),
        ("", "clEnqueueNDRangeKernel gave CL_INVALID_KERNEL_ARGS", "opencl"),
        (TRACEBACK.format("/v/site-packages/vllm/x.py"), "KeyError: 'rope'", "framework"),
        (TRACEBACK.format("train.py"), "KeyError: 'rope'", "program"),
        ("UserWarning: HIP failed to warm up\n", "Aborted (core dumped)", "program"),
    ],
)
def test_with_no_cause_the_first_failure_is_named(before, line, layer):
    log = prefixed("[rank3]: ")(f"{before}{line}\nValueError: so it ends\n")
    findings, failure = read_log(io.BufferedReader(io.BytesIO(log.encode())))
    assert (findings, failure.layer.name, failure.line) == ([], layer, line)


def test_the_command_quotes_it_and_gives_the_next_command():
    log = "fine\nRuntimeError: HIP error: not ready\n"
    first = json.loads(pumice("doctor", "--json", "--log", "-", input=log).stdout)["first_failure"]
    assert (first["layer"], first["line"]) == ("hip", log.splitlines()[1])
    shown = pumice("doctor", "--log", "-", input=log).stdout
    assert all(text in shown for text in ("No known cause", "hip layer", *first.values()))


def test_what_is_no_log_is_an_error(tmp_path):
    (tmp_path / "log.gz").write_bytes(b"\x1f\x8b\x08\0")
    for name, complaint in [("log.gz", "zcat"), ("none", "No such file"), (".", "Is a directory")]:
        result = pumice("doctor", "--log", tmp_path / name)
        assert result.returncode == 125
        assert complaint in result.stderr and result.stderr.count("\n") == 1
