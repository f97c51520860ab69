import os
import subprocess
import sys

import pytest

from tests.conftest import PROGRAMS
from tests.rocm import TIERS


@pytest.mark.parametrize("tier", TIERS)
def test_guards_on_addresses_hold_at_the_edges_of_memory(target, tier):
    command = [sys.executable, PROGRAMS / "scenes.py", "edges", target]
    result = subprocess.run(command, env=os.environ | TIERS[tier], capture_output=True, text=True)
    assert (result.stdout, result.stderr) == ("agreed\n", "")
