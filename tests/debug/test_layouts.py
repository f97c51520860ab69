"""gdb's Python cannot import Pumice, so the extension spells out what it reads of the C library."""

import ast
import re
import subprocess
import sys
from pathlib import Path

from pumice import native
from pumice.debug import EXTENSION
from pumice.isa.instruction import EXEC, M0, VCC
from pumice.semantics.state import SCC
from tests import layouts

NATIVE = Path(native.__file__).parent


def constant(name):
    """The extension can be imported only inside gdb."""
    source = EXTENSION.with_name("inferior.py").read_text()
    nodes = (each for each in ast.parse(source).body if isinstance(each, ast.Assign))
    return ast.literal_eval(next(each.value for each in nodes if each.targets[0].id == name))


def words_of(variable, names):
    """C assertions that the variable is just these 64-bit words, where size_y is size[1]."""
    facts = [f"sizeof({variable}) == {8 * len(names)}"]
    for index, name in enumerate(names):
        member = re.sub(r"_([xyz])$", lambda axis: f"[{'xyz'.index(axis[1])}]", name)
        facts.append(f"__builtin_offsetof(__typeof__({variable}), {member}) == {8 * index}")
    return facts


def test_the_extension_and_the_c_agree_on_their_structs(tmp_path):
    facts = words_of("pumice_debug", constant("STATE").split())
    facts += words_of("pumice_debug_waves[0]", constant("WAVE").split())
    (tmp_path / "debug.c").write_text(layouts.program(NATIVE.rglob("debug.h"), facts))
    command = [sys.executable, "-m", "ziglang", "cc", "-D_GNU_SOURCE", f"-I{NATIVE}", "-c"]
    result = subprocess.run([*command, "debug.c"], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_the_extension_knows_the_special_registers():
    assert constant("SPECIAL") == {"vcc": VCC, "m0": M0, "exec": EXEC, "scc": SCC}
