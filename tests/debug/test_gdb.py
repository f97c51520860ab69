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

SOURCE = (PROGRAMS / "counted.hip").read_text().splitlines()


def line(mark):
    return next(n for n, text in enumerate(SOURCE, 1) if text.endswith(f"// {mark}"))


def command_line(target, commands, *program):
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
        *options,
        "--",
        *map(str, program),
    ]


def answers(output):
    """What each command printed, in order."""
    return [part.partition("\n")[2] for part in re.split(r"^>", output, flags=re.MULTILINE)[1:]]


def converse(target, script, *program):
    """`script` has pairs of a command and what its answer must match."""
    command = command_line(target, [each for each, _ in script], *program)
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
