"""What native/tools/check/host/python.c runs in a program that imports CuPy."""

from importlib.resources import files
from pathlib import Path

_SCRIPT = """
def _pumice(blocks, hook):
    module = type(__import__("sys"))("pumice.blocks")
    module.__file__ = ""
    exec(compile(blocks, "<pumice>", "exec"), vars(module))
    exec(compile(hook, "<pumice>", "exec"), {{"blocks": module}})
_pumice({!a}, {!a})
del _pumice
"""


def write_script(directory: Path) -> None:
    names = "blocks.py", "check/cupy_pool.py"
    sources = (files("pumice").joinpath(name).read_text("utf-8") for name in names)
    (directory / "cupy_pool.py").write_text(_SCRIPT.format(*sources))
