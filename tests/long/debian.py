"""Debian's packages and their sources, for the root that scripts/rocm keeps."""

import subprocess

from tests.rocm import ROCM, ROOT, tool


def install(*packages):
    subprocess.run([ROCM[0], "install", *packages], check=True)


def download_source(package, directory, *options):
    """Runs `apt-get source` in the directory, and leaves the root's own lists as they are."""
    sources = (ROOT / "etc/apt/sources.list").read_text().replace("deb ", "deb-src ")
    (directory / "lists/partial").mkdir(parents=True, exist_ok=True)
    (directory / "sources.list").write_text(sources)
    places = {
        "Etc::SourceList": "sources.list",
        "Etc::SourceParts": "none",
        "State::Lists": "lists",
        "Cache": "",
    }
    apt = ["apt-get", *(f"-oDir::{name}={directory / place}" for name, place in places.items())]
    tool(*apt, "update", cwd=directory)
    tool(*apt, "source", *options, package, cwd=directory)
