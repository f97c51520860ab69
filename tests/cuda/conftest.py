import subprocess
from functools import cache
from pathlib import Path

import pytest

from pumice.driver.nvidia import find_nvidia_gpu
from pumice.errors import Error

MOCK = Path(__file__).parent / "mock"


@cache
def why_no_nvidia_gpu():
    try:
        find_nvidia_gpu()
    except Error as error:
        return str(error).partition(";")[0]
    return None


@pytest.fixture(scope="session")
def mock(once):
    """The environment in which NVIDIA's driver is a stand-in that runs PTX on the CPU."""
    command = ["cc", "-O1", "-shared", "-fPIC", MOCK / "libcuda.c", "-ldl", "-lpthread", "-o"]
    library = once("libcuda.so.1", lambda path: subprocess.run([*command, path], check=True))
    return {"LD_LIBRARY_PATH": str(library.parent), "MOCK_COMPILER": f"python3 {MOCK}/ptx.py"}


@pytest.fixture(scope="session")
def real_gpu():
    if reason := why_no_nvidia_gpu():
        pytest.skip(f"no NVIDIA GPU to test with: {reason}")
    return {}


@pytest.fixture(params=["mock", "real_gpu"])
def nvidia(request):
    return request.getfixturevalue(request.param)
