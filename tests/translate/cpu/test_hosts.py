import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("cpu", "bits"),
    [
        ("x86-64-v2", 128),
        ("sandybridge", 128),
        ("x86-64-v3", 256),
        ("znver3", 256),
        ("x86-64-v4", 512),
        ("sapphirerapids", 512),
    ],
)
def test_a_processor_that_is_named_gets_code_for_its_own_vectors(cpu, bits):
    script = (
        "from pumice.translate.cpu.machine_code import describe_host\n"
        f"print(describe_host({cpu!r}).vector_bits)"
    )
    assert int(subprocess.check_output([sys.executable, "-c", script])) == bits
