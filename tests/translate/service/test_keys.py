"""The translator's cache starts afresh when anything that makes its entries changes."""

import subprocess
import sys
from pathlib import Path

from pumice.translate.service.translator import _own_source

SCRIPT = """
import sys, pumice.translate.service.jobs, pumice.translate.cuda.kernel
for name, module in sys.modules.items():
    if name.startswith("pumice."):
        print(module.__file__)
"""


def test_every_module_that_a_worker_runs_is_in_the_key():
    output = subprocess.check_output([sys.executable, "-c", SCRIPT], text=True)
    others = set(map(Path, output.splitlines())) - set(_own_source())
    # These only name an exception, hold a docstring, find the library, and store entries.
    assert {f"{each.parent.name}/{each.name}" for each in others} == {
        "pumice/cache.py",
        "pumice/errors.py",
        "pumice/quantities.py",
        "binary/__init__.py",
        "native/__init__.py",
    }
