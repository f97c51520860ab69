import pytest

from tests.conftest import PROGRAMS


@pytest.fixture
def module(gpu):
    return gpu.compile((PROGRAMS / "api.hip").read_text())
