import json
import struct
import sys

import pytest

from pumice.doctor import program, trial
from pumice.doctor.trial import Trial
from tests.doctor.trees import LIBRARIES, Tree, library
from tests.rocm import CDNA, PUMICE, RDNA, ROCM, pumice


def doctor(*command, on=None, flags=(), **options):
    """With `on`, a software GPU of that target stands in for the machine's card."""
    outer = ("run", "--gpu", on, "--", *PUMICE) if on else ()
    result = pumice(*outer, "doctor", "--json", *flags, "--", *command, **options)
    report = json.loads(result.stdout)
    return result.returncode, report, [each["id"] for each in report["causes"]]


def test_a_sound_program_leaves_the_fault_with_the_machine(hipcc):
    hidden = {"HIP_VISIBLE_DEVICES": "3"}
    status, report, causes = doctor(
        *ROCM, hipcc("basics.hip", "-O3"), 99, on=CDNA, environment=hidden
    )
    assert (status, report["fault"], causes[0]) == (1, "machine", "visible-devices")
    assert (report["on_software"]["target"], report["on_software"]["dispatches"]) == (CDNA, 1)
    assert f"has code for {RDNA}, {CDNA}" in report["layers"]["code"][0]["text"]


def test_a_stray_pointer_follows_the_program(hipcc):
    status, report, causes = doctor(
        *ROCM, hipcc("troubles.hip", "-O3", "-gline-tables-only"), "freed"
    )
    assert (status, report["fault"], causes[0]) == (1, "program", "kernel-out-of-bounds")
    assert "increment(int*)" in report["causes"][0]["evidence"][0]


def test_a_program_that_runs_is_run_once(hipcc):
    status, report, _ = doctor(*ROCM, hipcc("basics.hip", "-O3"), 99, on=RDNA)
    assert (status, report["fault"], report["on_software"]) == (0, "none", None)


def test_a_program_for_other_targets(hipcc):
    _, report, causes = doctor(*ROCM, hipcc("basics.hip", "-O3"), 99, on="gfx906")
    assert (report["fault"], causes[0]) == ("program", "binary-lacks-gpu-target")
    assert "but the GPU is gfx906" in report["causes"][0]["evidence"][0]


def test_a_comgr_that_is_opened_only_once_there_is_a_gpu(rocm, hipcc, debian_12_hip):
    libraries = rocm.ROOT / LIBRARIES
    loader = libraries / "ld-linux-x86-64.so.2", "--library-path", f"{debian_12_hip}:{libraries}"
    _, report, causes = doctor(*loader, hipcc("basics.hip", "-O3"), 99)
    mixed = report["causes"][causes.index("mixed-rocm-versions")]
    assert "HIP was built with LLVM 15" in mixed["evidence"][0]


def test_a_program_that_hangs_is_stopped():
    _, report, _ = doctor(
        sys.executable, "-c", "import time; time.sleep(99)", flags=("--timeout", "0.5")
    )
    assert report["on_machine"]["status"] is None and not report["on_machine"]["passed"]


def test_a_program_that_is_not_there_is_an_error():
    result = pumice("doctor", "--", "no-such-program")
    assert (result.returncode, result.stderr.count("\n")) == (125, 1)


def bundle(*targets):
    names = [f"hipv4-amdgcn-amd-amdhsa--{target}".encode() for target in targets]
    entries = (struct.pack("<3Q", index, 1, len(name)) + name for index, name in enumerate(names))
    return b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<Q", len(names)) + b"".join(entries)


@pytest.fixture
def examine(tmp_path, monkeypatch):
    """Diagnoses a program in a tree, where it cannot run, with the outcomes of its runs given."""
    tree = Tree(tmp_path)

    def diagnose(*targets, needed=("libamdhip64.so.6",), real=1, software=1):
        monkeypatch.setattr(trial, "on_machine", lambda *_: Trial(real, [], []))
        monkeypatch.setattr(
            trial, "on_software", lambda *each: Trial(software, [], [], target=each[-1])
        )
        code = library("", needed, contents=bundle(*targets), section=".hip_fatbin")
        tree.write("app/main", code, mode=0o755)
        diagnosis = program.diagnose_program(tree.machine, ["/app/main"], 1)
        return diagnosis, {each.cause.id: each.evidence[0] for each in diagnosis.findings}

    return tree, diagnose


@pytest.mark.parametrize(
    ("version", "variables", "targets", "cause"),
    [
        (100300, {}, ["gfx906", "gfx1030"], None),
        (100301, {}, ["gfx10-3-generic"], None),
        (110000, {}, ["amdgcnspirv"], None),
        (100301, {}, ["gfx1030"], "binary-lacks-gpu-target"),
        (100301, {"HSA_OVERRIDE_GFX_VERSION": "10.3.0"}, ["gfx1030"], None),
        (100301, {"HSA_OVERRIDE_GFX_VERSION": "10.3.0"}, ["gfx1031"], "wrong-gfx-override"),
        (90010, {}, ["gfx90a:xnack+"], "xnack-mismatch"),
        (90010, {"HSA_XNACK": "1"}, ["gfx90a:xnack+"], None),
        (90010, {"HSA_XNACK": "1"}, ["gfx90a:xnack-"], "xnack-mismatch"),
        (90010, {}, ["gfx90a:sramecc-"], "binary-lacks-gpu-target"),
    ],
    ids=str,
)
def test_targets_and_features_against_the_gpu(examine, version, variables, targets, cause):
    tree, diagnose = examine
    tree.add_node(1, 3, 0x73BF, version)
    tree.environment |= variables
    assert list(diagnose(*targets)[1]) == [cause] * bool(cause)


def test_code_only_for_the_card_behind_the_integrated_gpu(examine):
    tree, diagnose = examine
    tree.add_node(1, 3, 0x73BF, 100306)
    tree.add_node(2, 8, 0x744C, 110000)
    diagnosis, found = diagnose("gfx1100")
    assert list(found) == ["igpu-selected"] and diagnosis.on_software.target == "gfx1100"


def test_a_library_of_the_program_lacks_the_target(examine):
    tree, diagnose = examine
    code = library("libsolver.so.1", contents=bundle("gfx906"), section=".hip_fatbin")
    tree.write("usr/lib/libsolver.so.1", code)
    found = diagnose("gfx1030", needed=["libsolver.so.1"])[1]
    assert found["binary-lacks-gpu-target"].startswith(
        "/usr/lib/libsolver.so.1 has code for gfx906"
    )


def test_a_program_for_another_release(examine):
    found = examine[1]("gfx1030", needed=["libamdhip64.so.5"])[1]
    assert "needs libamdhip64.so.5" in found["rocm-library-not-found"]
    assert "there is /opt/rocm-6.2.4/lib/libamdhip64.so.6" in found["rocm-library-not-found"]


@pytest.mark.parametrize(
    ("real", "software", "fault"),
    [
        (-6, 0, "machine"),
        (None, 0, "machine"),
        (-6, -6, "program"),
        (1, 125, "unknown"),
        (1, None, "unknown"),
    ],
)
def test_the_verdict_claims_no_more_than_the_runs_show(examine, real, software, fault):
    assert examine[1]("gfx1030", real=real, software=software)[0].fault == fault
