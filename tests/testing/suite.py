"""Driving `pumice test`, and reading what it leaves."""

import time
from xml.etree import ElementTree

MANY = "Numbered/Many.WithARatherLongNameSoThatTheFilterGrowsLarge/"


def junit_results(path):
    """The status of each (case, target), by a parser that did not write the file."""
    results = {}
    for case in ElementTree.parse(path).iter("testcase"):
        key = case.get("name"), case.get("classname")
        assert key not in results
        results[key] = next((child.get("type") for child in case), "passed")
    return results


def statuses(path):
    return {name: status for (name, _), status in junit_results(path).items()}


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def numbers_in(path):
    return sorted(map(int, path.read_text().split())) if path.exists() else []
