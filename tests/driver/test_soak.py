import pytest

from tests.driver.soak import soak
from tests.rocm import RDNA

pytestmark = pytest.mark.any_rocm


def test_processes_take_turns_at_vram_and_leave_nothing_when_killed(hipcc, tmp_path):
    soak(hipcc("soak.hip", "-O3", targets=[RDNA]), tmp_path, 3, processes=4, streams=4)
