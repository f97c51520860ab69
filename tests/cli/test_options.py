"""No option is dropped silently."""

import sys

import pytest

from tests.rocm import pumice


def test_a_repeated_gpu_adds_one():
    script = "import pumice; print(*(pumice.Device(index=i).target for i in range(3)))"
    result = pumice("run", "--gpu=gfx90a", "--gpu=gfx900,gfx90a", sys.executable, "-c", script)
    assert result.stdout == "gfx90a gfx900 gfx90a\n"


def test_an_option_after_the_program_is_the_program_s():
    result = pumice("run", "echo", "--gpu", "gfx90a")
    assert result.stdout == "--gpu gfx90a\n"
    assert "--gpu goes to the program" in result.stderr
    assert not pumice("run", "--", "echo", "--gpu", "gfx90a").stderr


@pytest.mark.parametrize(
    "words",
    ["debug --timeout=1 true", "doctor --timeout=1", "inspect --kernel=a --kernel=b file"],
)
def test_an_option_with_no_effect_is_refused(words):
    result = pumice(*words.split())
    assert result.returncode == 125
    assert words.split()[1].partition("=")[0] in result.stderr.partition("Error: ")[2]
