"""Pumice as users get it: built, then installed far from the checkout by a user who is not root.

It needs root, to become that user, and the network. It tests what is committed.
"""

import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import pytest

from tests.manual import recipes
from tests.rocm import CHECKOUT, RDNA, VERSION

pytestmark = pytest.mark.timeout(3600)
BIN = Path(sys.executable).parent
NOBODY = 65534


def shell(script, **options):
    result = subprocess.run(["sh", "-ec", script], capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result


@pytest.fixture(scope="module")
def public():
    """A directory that every user can read, with a clone in it."""
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        shell(f"git clone --quiet --no-hardlinks {CHECKOUT} clone; cp {BIN}/uv .", cwd=name)
        yield Path(name)


@pytest.fixture(scope="module")
def wheel(public):
    shell(f"PATH={BIN}:$PATH; {recipes('Installing')[2]}", cwd=public / "clone")
    return next(public.glob("clone/dist/*.whl"))


@pytest.fixture
def as_nobody(public):
    """Runs a script with a read-only home, and a PATH on which compilers refuse."""
    work = Path(tempfile.mkdtemp(dir=public))
    (work / "home").mkdir(0o555)
    for name in ("cc", "gcc", "clang", "ld"):
        (work / name).symlink_to("/bin/false")
    shell(f"chown -R {NOBODY} {work} {public}/clone; chown 0 {work}/home")
    kept = {name: value for name, value in os.environ.items() if name.startswith(("PIP_", "SSL_"))}
    environment = kept | {"HOME": f"{work}/home", "PATH": f"{work}:{public}:/usr/bin:/bin"}
    identity = {"user": NOBODY, "group": NOBODY, "extra_groups": []}
    return lambda script: shell(script, cwd=work, env=environment, **identity)


def check_installation(as_nobody, prefix, public, hipcc):
    shutil.copy(hipcc("made_up_suite.hip", "-lgtest"), public / "suite")
    shutil.copy(CHECKOUT / "examples/saxpy.py", public)  # which checks its own result
    rocm = f"env PUMICE_ROCM={VERSION} {public}/clone/scripts/rocm run"
    suite = f"--gpu {RDNA} -- {rocm} {public}/suite --gtest_filter=Kernel.Runs"
    assert "[  PASSED  ] 1 test" in as_nobody(f"{prefix}/bin/pumice run {suite}").stdout
    assert "1 passed" in as_nobody(f"{prefix}/bin/pumice test --html page {suite}").stdout
    assert as_nobody(f"{prefix}/bin/python {public}/saxpy.py").stdout


def test_the_wheel_is_what_its_tag_says(wheel):
    assert wheel.name.endswith("-py3-none-manylinux_2_28_x86_64.whl")
    verdict = " ".join(shell(f"{BIN}/auditwheel show {wheel}").stdout.split())
    glibc = verdict.partition('platform tag: "manylinux_2_')[2].partition("_")[0]
    assert int(glibc) <= 28, verdict


def test_the_sdist_holds_no_binary(wheel):
    with tarfile.open(next(wheel.parent.glob("*.tar.gz"))) as sdist:
        assert not [name for name in sdist.getnames() if name.endswith(".so")]


def test_pip_installs_the_wheel(as_nobody, wheel, public, hipcc):
    as_nobody(f"PUMICE={wheel}; {recipes('Installing')[0]}")
    check_installation(as_nobody, ".pumice", public, hipcc)


def test_uv_installs_from_git(as_nobody, public, hipcc):
    places = "export UV_TOOL_DIR=$PWD/tools UV_TOOL_BIN_DIR=$PWD/bin UV_CACHE_DIR=$PWD/cache"
    as_nobody(f"{places}; PUMICE=git+file://{public}/clone; {recipes('Installing')[1]}")
    check_installation(as_nobody, "tools/pumice", public, hipcc)
