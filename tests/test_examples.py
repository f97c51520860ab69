import subprocess
import sys

import pytest

from tests.rocm import CHECKOUT


@pytest.mark.parametrize(
    "example", sorted((CHECKOUT / "examples").glob("*.py")), ids=lambda path: path.stem
)
def test_each_example_passes_its_own_check(example, tmp_path):
    result = subprocess.run([sys.executable, example], cwd=tmp_path, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout
