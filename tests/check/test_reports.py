"""Findings as text, JSON and SARIF."""

import json
import sys
from urllib.parse import unquote, urlsplit

from sarif_pydantic import Sarif

from tests.conftest import PROGRAMS
from tests.manual import blocks
from tests.rocm import CHECKOUT, ROCM, pumice

HOSTILE = [sys.executable, PROGRAMS / "hostile_names.py"]
KERNEL, FILE = "k\033[2J[link](x){0}<b>", "a b\033[2J[link](x){0}#<b>.hip"


def test_hostile_names_stay_text(tmp_path):
    files = ["--json", tmp_path / "json", "--sarif", tmp_path / "sarif"]
    result = pumice("check", "--gpu", "gfx90a", *files, "--", *HOSTILE)
    assert (result.returncode, "\033" in result.stderr) == (1, False)
    assert r"in kernel k\x1b[2J[link](x){0}<b>, at " in result.stderr

    (finding,) = json.loads((tmp_path / "json").read_text())["findings"]
    assert (finding["kernel"], finding["file"].endswith(FILE)) == (KERNEL, True)

    (found,) = Sarif.model_validate_json((tmp_path / "sarif").read_text()).runs[0].results
    assert found.message.text.endswith("k\033\\[2J\\[link\\](x){{0}}<b>")
    uri = found.locations[0].physical_location.artifact_location.uri
    assert unquote(urlsplit(uri).path) == finding["file"]


def test_hostile_names_stay_text_in_a_trace(tmp_path):
    result = pumice("trace", "--gpu", "gfx90a", "-o", tmp_path / "trace", "--", *HOSTILE)
    assert result.stdout.split()[0] == r"k\x1b[2J[link](x){0}<b>"
    assert KERNEL in {
        each["name"] for each in json.loads((tmp_path / "trace").read_text())["traceEvents"]
    }


def test_the_readme_s_finding_is_real(rocm, tmp_path):
    flags = ["-w", "-g", "-O2", "-fdebug-compilation-dir=.", "--offload-arch=gfx90a"]
    rocm.tool("hipcc", *flags, "reverse.hip", "-o", tmp_path / "reverse", cwd=CHECKOUT / "examples")
    result = pumice("check", "--gpu", "gfx90a", "--", *ROCM, tmp_path / "reverse")
    (shown,) = (text for _, text in blocks("README.md", "") if text.startswith("$ pumice check"))
    assert result.stderr.strip() == shown.partition("\n")[2].strip()
