import os
import subprocess
import sys

import pytest

from tests import rocm


@pytest.mark.parametrize("tier", ["threaded", "compiled", "stressed"])
@pytest.mark.parametrize("cpu", ["", "x86-64-v2", "x86-64-v3"])
def test_chains_of_wide_products_equal_numpys(tier, cpu):
    environment = os.environ | rocm.TIERS[tier] | {"PUMICE_HOST_CPU": cpu}
    command = [sys.executable, "-m", "tests.translate.cpu.matrices.fused"]
    assert subprocess.check_output(command, env=environment, cwd=rocm.CHECKOUT) == b"agreed\n"
