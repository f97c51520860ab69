"""The feature programs, which are correct, under `pumice check`."""

import pytest

from tests.check.test_findings import check
from tests.test_programs import FEATURES
from tests.test_targets import KEEP_DENORMALS


@pytest.mark.parametrize("program", FEATURES)
def test_a_feature_program_is_clean(rocm, hipcc, program, target, tmp_path):
    built = hipcc(f"{program}.hip", "-O3", "-g", KEEP_DENORMALS)
    result, findings = check(rocm, tmp_path, target, built, flags=["--check-libraries"])
    assert (result.returncode, findings) == (0, []), result.stderr
