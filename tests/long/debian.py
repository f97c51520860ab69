"""Debian's packages and their sources, for the root that scripts/rocm keeps."""

import subprocess

from tests.rocm import ROCM, ROOT, VERSION, tool

# Their names hold the version of the library's interface.
ROCBLAS_TESTS = {"6.4": "librocblas4-tests", "7.2": "librocblas5-tests"}.get(
    VERSION, "librocblas0-tests"
)
ROCSPARSE_TESTS = "librocsparse1-tests" if VERSION in ("6.4", "7.2") else "librocsparse0-tests"


def install(*packages):
    subprocess.run([ROCM[0], "install", *packages], check=True)


def download_source(package, directory, *options):
    """Runs `apt-get source` in the directory, and leaves the root's own lists as they are."""
    lists = [ROOT / "etc/apt/sources.list", *ROOT.glob("etc/apt/sources.list.d/*.list")]
    sources = "".join(each.read_text() for each in lists).replace("deb ", "deb-src ")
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
