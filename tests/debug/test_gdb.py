"""Debian's own gdb, driven through `pumice debug`."""

import os
import re
import shlex
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from tests.conftest import PROGRAMS
from tests.rocm import CDNA, PUMICE, RDNA, ROCM
from tests.test_programs import UNOPTIMISED


def line(mark, source="counted.hip"):
    lines = enumerate((PROGRAMS / source).read_text().splitlines(), 1)
    return next(n for n, text in lines if text.endswith(f"// {mark}"))


def place(mark):
    return f"debugged.hip:{line(mark, 'debugged.hip')}"


def command_line(target, commands, *program, flags=()):
    options = [word for each in commands for word in ("-ex", f"echo >{each}\\n", "-ex", each)]
    gdb = shlex.join([*ROCM, "gdb", "-nx"])
    return [
        *PUMICE,
        "debug",
        "--gpu",
        target,
        "--gdb",
        gdb,
        "--batch",
        *flags,
        *options,
        "--",
        *map(str, program),
    ]


def answers(output):
    """What each command printed, in order."""
    return [part.partition("\n")[2] for part in re.split(r"^>", output, flags=re.MULTILINE)[1:]]


def converse(target, script, *program, flags=()):
    """`script` has pairs of a command and what its answer must match."""
    command = command_line(target, [each for each, _ in script], *program, flags=flags)
    output = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ).stdout
    for (command, pattern), answer in zip(script, answers(output), strict=True):
        assert re.search(pattern, answer, re.DOTALL), f"{command}\n{output}"


def test_breaking_stepping_and_printing(rocm, hipcc, target):
    lanes = 32 if target == RDNA else 64
    script = [
        (f"break counted.hip:{line('first line')}", ""),
        ("run", rf"reverse \(out=0x\w+, last=127, offset=.*counted.hip:{line('first line')}\n"),
        ("print offset", r"whole = 3, part = 1.5"),
        ("gpu lane 5", r"workgroup \(0, 0, 0\), wave 0, lane 5: thread \(5, 0, 0\)"),
        ("print id", r"= 5\n"),
        ("step", r"twice \(x=5\)"),
        ("next", r"in twice"),
        ("info locals", r"doubled = 10"),
        ("backtrace", r"#0 +twice \(x=5\).*#1 .* in reverse \(out=0x\w+, last=127"),
        ("up", "reverse"),
        ("gpu lane 7", ""),
        ("print id", r"= 7\n"),
        ("delete $bpnum", ""),
        # clang 22 gives an instruction in the middle of the first line to the last.
        *[("next", "last line"), ("next", "first line")] * (rocm.LLVM == 22),
        ("next", "__syncthreads"),
        ("next", "last line"),
        (
            "gpu waves",
            r"\* 0 +workgroup \(0, 0, 0\), wave 0.*running.*\n  1 .*wave 1.*at the barrier",
        ),
        ("gpu lds /d 0 4", r"0x0000: 3 5 7 9\n"),
        ("print *(int *)$_lds()@128", r", 255, 257}"),
        ("gpu registers exec", rf"exec +0x{'f' * (lanes // 4)}\n"),
        ("gpu wave 1", rf"wave 1, lane 7: thread \({lanes + 7}, 0, 0\)"),
        ("continue", r"1 checks, 0 failed.*exited normally"),
    ]
    converse(target, script, hipcc("counted.hip", "-g", *UNOPTIMISED))


def test_an_optimised_kernel_with_no_dwarf(rocm, hipcc):
    script = [
        ("break reverse(int*, int, Offset)", ""),
        ("run", r"Breakpoint \d.*reverse\(int\*, int, Offset\)"),
        ("gpu arguments", r"argument 2 = 0x7f \(127\)"),
        ("gpu registers /d v0", r"v0 +0 1 2 3 4 "),
    ]
    converse(RDNA, script, hipcc("counted.hip", "-O2"))


def test_it_stops_at_a_fault(rocm, hipcc):
    end = "exited with code 02" if rocm.VERSION == "7.2" else "SIGABRT"
    script = [
        ("run", r"A kernel touched memory that is not mapped for the GPU.*last line"),
        ("gpu arguments", r"out = 0x0\nlast = 127\noffset = {whole = 3, part = 1.5}"),
        ("continue", f"pumice: kernel reverse.*{end}"),
    ]
    converse(CDNA, script, hipcc("counted.hip", "-g", "-O2"), "fault")


def test_registers_ties_and_watchpoints_in_optimised_code(hipcc, target):
    thread = r"workgroup \(2, 0, 0\), wave \d, lane \d+: thread \({}, 0, 0\)".format
    script = [
        (f"gpu break {place('in weigh')} workgroup 2 thread 70", "Breakpoint 2"),
        (f"gpu break {place('to memory')} workgroup 2,0,0 thread 5 if id > 0", "Breakpoint 3"),
        ("run", f"in weigh.*{thread(70)}"),
        ("print product", f"= {3 * 10 * (256 + 70)}\n"),
        ("backtrace", r"#0 +weigh.*#1 .* in mix"),
        ("gpu watch ((int *)$_lds())[100]", r"GPU watchpoint 4: \(\(int"),
        ("continue", rf"watchpoint 4.*New value = {30 * 356}\n.*to LDS.*{thread(100)}"),
        ("continue", f"to memory.*{thread(5)}"),
        ("info locals", f"mirrored = {30 * (256 + 122)}\n"),
        ("print id", "= 261\n"),
        ("gpu lane 9", thread(9)),
        ("print id", "= 265\n"),
        ("print mirrored = 7", "= 7\n"),
        ("delete 2 3 4", ""),
        ('watch $_argument("out")[265]', "GPU watchpoint 6"),
        ('watch $_argument("out")[1024 + 300]@4', "GPU watchpoint 8"),
        ("watch launches", "GPU watchpoint 10"),
        ("watch id", "only global memory and LDS"),
        ("continue", rf"Old value = 0\nNew value = 2657\n.*to memory.*{thread(9)}"),
        ("next", r"mix \(.*debugged.hip:3\d\n"),
        ("continue", f"element 0\n\nOld value = 0.*{thread(44)}"),
        ("continue", r"New value = 41\n.*workgroup \(7, 0, 0\).*thread \(104, 0, 0\)"),
        ("continue", "1 checks, 0 failed.*exited normally"),
    ]
    converse(target, script, hipcc("debugged.hip", "-g", "-O2"))


def test_only_a_kernel_with_no_breakpoint_is_compiled(hipcc, monkeypatch):
    """A fault after its long loop shows how a wave has run, and that its stack is still right."""
    monkeypatch.setenv("PUMICE_TIER", "compiled")  # so that nothing depends on the compiler's speed
    arguments = hipcc("debugged.hip", "-g", "-O2"), 600_000, "fault"
    script = [
        (f"break {place('to memory')}", ""),
        ("run", "not mapped for the GPU.*after the rounds.*has run compiled"),
        ("backtrace", r"#1 .*churn.*#2 .* in warm_up"),
    ]
    converse(CDNA, script, *arguments)
    script = [(f"break {place('after the rounds')}", ""), ("run", r"thread \(0, 0, 0\)]\n$")]
    converse(CDNA, script, *arguments)


def test_check_stops_at_a_finding(hipcc):
    script = [
        ("run", r"hip:\d+: (race|uninitialized): .*in mix .*// .*workgroup \(0, 0, 0\)"),
        ("next", r"mix \(.*debugged.hip:3\d\n"),
    ]
    converse(RDNA, script, hipcc("debugged.hip", "-g", "-O2"), 10, "race", flags=["--check"])
    script = [("run", "^(?!.*race).*1 checks, 0 failed.*exited normally")]
    converse(RDNA, script, hipcc("debugged.hip", "-g", "-O2"), flags=["--check"])


def processes_running(program):
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            if path.read_bytes() == f"{program}\0hang\0".encode():
                yield int(path.parent.name)


def test_an_interrupt_stops_a_hung_kernel(rocm, hipcc):
    program = hipcc("counted.hip", "-g", "-O2")
    command = command_line(
        RDNA, ["break hang", "run", "delete $bpnum", "continue", "gpu waves"], program, "hang"
    )
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as gdb:
        output = "".join(iter(gdb.stdout.readline, ">continue\n"))
        time.sleep(1)  # an earlier signal would only wait
        (inferior,) = processes_running(program)
        os.kill(inferior, signal.SIGINT)  # as the terminal does
        output += ">continue\n" + gdb.stdout.read()
    *_, stop, waves = answers(output)
    # The compiler gives the loop's first three instructions the line of the opening brace.
    assert re.search(r"Interrupted a kernel.*in hang .*hip:3[56]", stop, re.DOTALL), output
    assert len(waves.splitlines()) == 2, output
