"""Driving `pumice test`, and reading what it leaves."""

import os
import subprocess
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

MANY = "Numbered/Many.WithARatherLongNameSoThatTheFilterGrowsLarge/"
NO_KERNEL = "(no kernel ran)"


def junit_results(path):
    """The status of each (case, target), by a parser that did not write the file."""
    results = {}
    for case in ElementTree.parse(path).iter("testcase"):
        key = case.get("name"), case.get("classname")
        assert key not in results
        results[key] = next((child.get("type") for child in case), "passed")
    return {key: status for key, status in results.items() if key[0] != NO_KERNEL}


def statuses(path):
    return {name: status for (name, _), status in junit_results(path).items()}


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def numbers_in(path):
    return sorted(map(int, path.read_text().split())) if path.exists() else []


def configure(directory, monkeypatch, *lines):
    """The build directory of a CMake project with these lines."""
    head = ["cmake_minimum_required(VERSION 3.19)", "project(theirs NONE)", "enable_testing()"]
    (directory / "CMakeLists.txt").write_text("\n".join([*head, *lines]))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    subprocess.run(["cmake", "-S", directory, "-B", directory / "build"], check=True)
    return directory / "build"
