import tempfile
from pathlib import Path

import pytest

from tests.doctor import trees


@pytest.fixture(scope="session")
def debian_12_hip(rocm, once):
    """The directory of Debian 12's libamdhip64, unpacked and not installed."""
    if rocm.VERSION != "5.7":
        pytest.skip("Debian 12's HIP needs libamd_comgr.so.2, which later ROCms lack")

    def download(path):
        work = Path(tempfile.mkdtemp(dir=path.parent))
        (work / "lists/partial").mkdir(parents=True)
        mirror = (rocm.ROOT / "etc/apt/sources.list").read_text().split()[1]
        (work / "sources.list").write_text(f"deb [check-valid-until=no] {mirror} bookworm main\n")
        settings = {
            "Dir::Etc::SourceList": work / "sources.list",
            "Dir::Etc::SourceParts": "-",
            "Dir::State::Lists": work / "lists",
            "Dir::Cache": work,
            "Acquire::Languages": "none",
            "APT::Sandbox::User": "root",
        }
        apt = ["apt-get", *(f"-o{name}={value}" for name, value in settings.items())]
        rocm.tool(*apt, "update", cwd=work)
        rocm.tool(*apt, "download", "libamdhip64-5/bookworm", cwd=work)
        rocm.tool("dpkg-deb", "-x", next(work.glob("*.deb")), "files", cwd=work)
        (work / "files" / trees.LIBRARIES).rename(path)

    return once("debian-12-hip", download)
