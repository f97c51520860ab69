"""The search for libraries, against the dynamic loader's own."""

import os
import re
import subprocess
import sys

import pytest

from pumice.doctor.host import Host
from pumice.doctor.loader import Loader
from tests.doctor.trees import Tree, library


@pytest.mark.parametrize("program", [sys.executable, "/bin/ls", "/usr/bin/unshare"])
def test_the_same_files_are_found_as_by_ldd(program):
    listing = subprocess.run(
        ["ldd", os.path.realpath(program)], capture_output=True, text=True
    ).stdout
    loader = Loader(Host())
    process = loader.load(loader.open(program))
    assert process.missing == {}
    assert {each.real_path for each in process.binaries[1:]} == {
        os.path.realpath(path) for path in re.findall(r"(/\S+) \(0x", listing)
    }


@pytest.mark.parametrize(
    ("kind", "direct", "indirect"), [("rpath", "/app/lib", "/app/lib"), ("runpath", "/env", None)]
)
def test_rpath_beats_the_environment_and_is_inherited_but_runpath_is_neither(
    tmp_path, kind, direct, indirect
):
    tree = Tree(tmp_path)
    tree.environment["LD_LIBRARY_PATH"] = "/env"
    tree.write("app/bin/main", library("", ["liba.so"], **{kind: "$ORIGIN/../lib"}))
    for directory in ("app/lib", "env"):
        tree.write(f"{directory}/liba.so", library("liba.so", ["libb.so"]))
    tree.write("app/lib/libb.so", library("libb.so"))
    loader = tree.machine.loader
    process = loader.load(loader.open("/app/bin/main"))
    found = [each.real_path for each in process.binaries[1:]]
    assert found == [f"{direct}/liba.so", *([f"{indirect}/libb.so"] if indirect else [])]
    assert list(process.missing) == ([] if indirect else ["libb.so"])
