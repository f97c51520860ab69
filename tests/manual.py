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


def recipes(heading, language="sh"):
    return [text for title, text in blocks("docs/ci.md", language) if title == heading]


def pipeline(heading):
    """The shell commands of a GitHub or GitLab job."""
    job = yaml.safe_load(*recipes(heading, "yaml"))
    if "jobs" not in job:
        return job["test"]["script"]
    return [step["run"] for step in job["jobs"]["test"]["steps"] if "run" in step]
