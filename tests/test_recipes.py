"""The manual's commands, run as written. Those that download are in tests/long/."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.manual import blocks, pipeline, recipes
from tests.rocm import CHECKOUT
from tests.testing.suite import junit_results

BIN = Path(sys.executable).parent
LONG = {"Installing", "Debian's autopkgtest"}
HERE = {
    "Shell completion",
    "CMake",
    "GitHub Actions",
    "GitLab CI",
    "Package builds",
    "MPI",
    "Slurm",
}


def needs(tool):
    return pytest.mark.skipif(not shutil.which(tool), reason=f"there is no {tool}")


def write_script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


@pytest.fixture
def shell(tmp_path):
    """Runs a script in a user's project, where Pumice is installed."""
    shutil.copytree(CHECKOUT / "tests/programs/project", tmp_path, dirs_exist_ok=True)
    (tmp_path / ".pumice").symlink_to(BIN.parent)
    environment = os.environ | {
        "PATH": os.pathsep.join([str(tmp_path), str(BIN), os.environ["PATH"]]),
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        "OMPI_MCA_rmaps_base_oversubscribe": "1",
    }

    def run(script, status=0):
        command = ["bash", "-ec", script]
        result = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert result.returncode == status, result.stdout + result.stderr
        return result.stdout

    return run


@pytest.fixture
def suite(rocm, hipcc):
    binary = hipcc("made_up_suite.hip", "-lgtest", targets=["gfx1030", "gfx90a"])
    return f'{shlex.join(rocm.ROCM)} {binary} --gtest_filter=Kernel.Runs "$@"'


@pytest.fixture
def passes(suite, tmp_path):
    """Makes ./my_program, which needs a GPU, and gives how often it has passed."""
    log = tmp_path / "passes"
    write_script(tmp_path / "my_program", f"{suite} && echo >>{log}")
    return lambda: len(log.read_text())


def test_every_recipe_has_a_test():
    languages = ("sh", "yaml", "make", "")
    assert {title for each in languages for title, _ in blocks("docs/ci.md", each)} == HERE | LONG


def test_completion(shell):
    ask = "(COMP_WORDS=({}); COMP_CWORD={}; _pumice_completion pumice; echo ${{COMPREPLY[@]}})"
    questions = ask.format("pumice cac", 1), ask.format("pumice test --gpu gfx90a,gfx1030", 3)
    answers = shell("\n".join([*recipes("Shell completion"), *questions]))
    assert answers.split() == ["cache", "gfx90a,gfx1030"]


@needs("cc")
def test_cmake(shell, passes, tmp_path):
    by_pumice_test, by_launcher = recipes("CMake")
    shell(by_pumice_test)
    assert set(junit_results(tmp_path / "junit.xml")) == {
        ("kernel", "gfx90a"),
        ("kernel", "gfx1030"),
    }
    shell(by_launcher)
    assert passes() == 3


@needs("cc")
@pytest.mark.parametrize(
    ("service", "artifact"), [("GitHub Actions", "report.html"), ("GitLab CI", "junit.xml")]
)
def test_pipelines(service, artifact, shell, passes, tmp_path):
    packages, install, *steps = pipeline(service)
    assert packages.startswith("apt-get")
    assert install == recipes("Installing")[0].strip()
    shell("\n".join(steps))
    assert passes() == 2
    assert "gfx90a" in (tmp_path / artifact).read_text()


def test_package_builds(shell, passes, tmp_path):
    (tmp_path / "rules").write_text(*recipes("Package builds", "make"))
    write_script(tmp_path / "dh_auto_test", "./my_program")
    shell("HOME=/nonexistent make -f rules")
    assert passes() == 1


@needs("mpirun")
def test_mpi(shell, passes):
    shell("".join(recipes("MPI")))
    assert passes() == 4


def test_slurm(shell, passes, tmp_path):
    write_script(tmp_path / "srun", 'shift 4; exec "$@"')
    shell(*recipes("Slurm"))
    assert passes() == 1


def test_the_manual_s_run_of_pumice_test_is_real(shell, suite, tmp_path):
    write_script(tmp_path / "my_tests", suite)
    command, _, output = blocks("docs/testing.md", "")[0][1].split("\n", 2)
    assert shell(command.removeprefix("$ "), status=1).endswith(output)


def test_the_manual_s_pytest(shell, tmp_path):
    (tmp_path / "test_theirs.py").write_text(blocks("docs/testing.md", "python")[0][1])
    command = re.search(r"^    (pytest .*)", (CHECKOUT / "docs/testing.md").read_text(), re.M)
    assert "2 passed" in shell(command[1])


def test_the_readme_s_commands(shell, suite, tmp_path):
    """Each ./NAME is a suite that passes, which has code for gfx1030 and gfx90a."""
    commands = re.findall(r"^ *(?:\$ |    )(pumice .*)", (CHECKOUT / "README.md").read_text(), re.M)
    assert commands
    for command in commands:
        for name in re.findall(r" \./(\w+)", command):
            write_script(tmp_path / name, suite)
        shell(command)


def test_the_readme_s_python(shell, tmp_path):
    examples = blocks("README.md", "python")
    assert examples
    for _, source in examples:
        (tmp_path / "example.py").write_text(source)
        assert shell("python3 example.py")
