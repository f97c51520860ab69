import ctypes
import re
import subprocess
import sys
from pathlib import Path

from pumice.isa import instruction
from pumice.native import abi, journal, tallies
from pumice.semantics import ssa, state
from tests import layouts


def test_python_and_c_agree_on_every_struct_and_number(tmp_path):
    facts = [
        f"__builtin_offsetof(struct wave, scalars) == {abi.SCALARS_OFFSET}",
        f"__builtin_offsetof(struct wave, vectors) == {abi.VECTORS_OFFSET}",
    ]
    for name, value in vars(abi).items():
        if isinstance(value, type(ctypes.Structure)) and value is not ctypes.Structure:
            c_name = re.sub(r"(?<=.)(?=[A-Z])", "_", name).lower()
            facts += layouts.assertions(c_name, value, is_whole=value is not abi.Wave)
        elif name.isupper() and not name.endswith("_OFFSET"):
            facts.append(f"{name} == {value}")
    for name, value in (vars(journal) | vars(tallies)).items():
        if isinstance(value, type(ctypes.Structure)) and value is not ctypes.Structure:
            facts += layouts.assertions(re.sub(r"(?<=.)(?=[A-Z])", "_", name).lower(), value)
        elif name.isupper():
            facts.append(f"{name} == {value}")
    for kind in (
        *(journal.Entry, journal.Problem, journal.Lapse, journal.Cause, journal.Action, ssa.Watch),
        ssa.Note,
        abi.Request,
        abi.Order,
        abi.Queue,
        abi.Tier,
        abi.Tool,
        abi.Fault,
        ssa.Exit,
        ssa.Space,
        ssa.Atomic,
    ):
        facts += [f"{kind.__name__.upper()}_{each.name} == {each.value}" for each in kind]
    facts += [f"AREA_{each.name} == {each.value}" for each in journal.AreaKind]
    shared = "ROUNDING DENORMALS MODE_FLAGS TARGET TTMP7 TTMP8 TTMP9 WAVE_NUMBER_SHIFT"
    shared += " SCRATCH_DESCRIPTOR SCRATCH_ADDS_LANE"
    facts += [f"{name} == {getattr(state, name)}" for name in shared.split()]
    facts += [f"{name} == {getattr(instruction, name)}" for name in ("EXEC", "VECTOR_REGISTERS")]

    (tmp_path / "abi.c").write_text(layouts.program(["tools/tools.h"], facts))
    command = [sys.executable, "-m", "ziglang", "cc", "-D_GNU_SOURCE", "-c", "abi.c"]
    command += ["-I", Path(abi.__file__).parent]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
