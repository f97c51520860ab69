import pytest


@pytest.fixture(scope="session")
def made_up(rocm, hipcc):
    """Gives the end of a command line that runs some cases of made_up_suite.hip."""
    binary = hipcc("made_up_suite.hip", "-lgtest")

    def command(pattern, gpus=rocm.RDNA):
        return [f"--gpu={gpus}", "--", *rocm.ROCM, str(binary), f"--gtest_filter={pattern}"]

    return command
