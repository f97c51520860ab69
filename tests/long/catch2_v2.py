"""Catch2's version 2, which HIP's own tests use and Debian has dropped. It needs micromamba."""

import subprocess

from tests.testing.test_frameworks import COMPILED, build, check_compiled, directory, kernels

__all__ = ["build", "directory", "kernels"]  # fixtures


def test_on_two_targets(build, tmp_path):
    create = ["micromamba", "create", "--yes", "--channel", "conda-forge", "--no-deps"]
    subprocess.run([*create, "--prefix", tmp_path / "env", "catch2=2.13"], check=True)
    check_compiled(build("catch2_v2", "-DCATCH_2", f"-I{tmp_path}/env/include"), COMPILED)
