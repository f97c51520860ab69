"""The commands and examples in the manual, so that tests can run them as they are written."""

import re

import yaml

from tests.rocm import CHECKOUT


def blocks(page, language):
    """The fenced blocks in one language, as (heading, text)."""
    pattern = r"^#+ ([^\n]*)$|^```(\w*)\n(.*?)^```$"
    heading, found = "", []
    for title, kind, text in re.findall(pattern, (CHECKOUT / page).read_text(), re.M | re.S):
        heading = title or heading
        if text and kind == language:
            found.append((heading, text))
    return found


def first_steps(framework, directory):
    """Writes its example in the manual to test_gpu.py, and gives the commands for that."""
    sources, commands = (dict(blocks("docs/frameworks.md", each)) for each in ("python", "sh"))
    (directory / "test_gpu.py").write_text(sources[framework])
    return [line.split() for line in commands[framework].splitlines()]


def recipes(heading, language="sh"):
    return [text for title, text in blocks("docs/ci.md", language) if title == heading]


def pipeline(heading):
    """The shell commands of a GitHub or GitLab job."""
    job = yaml.safe_load(*recipes(heading, "yaml"))
    if "jobs" not in job:
        return job["test"]["script"]
    return [step["run"] for step in job["jobs"]["test"]["steps"] if "run" in step]
