"""Imports run one way, in the order of the layers below."""

import ast
from importlib.util import resolve_name

from tests.rocm import CHECKOUT

PACKAGE = CHECKOUT / "src/pumice"
EVERYONE_S = {"errors", "quantities", "cache"}
TRANSLATOR = {"isa", "binary", "semantics", "translate"}
BELOW_THE_TOOLS = {*TRANSLATOR, "native", "driver", "compiler", "runtime"}
TOOLS = {"check", "debug", "doctor", "inspection", "testing", "trace"}
MAY_IMPORT = {
    "errors": set(),
    "quantities": set(),
    "cache": set(),
    "isa": set(),
    "native": set(),
    "binary": {"isa"},
    "semantics": {"isa"},
    "translate": {*TRANSLATOR, "native"},  # for the structs that generated code shares with the C
    "driver": {*TRANSLATOR, "native"},
    "compiler": {"isa", "binary"},
    "runtime": BELOW_THE_TOOLS - {"semantics", "translate"},
    **dict.fromkeys(TOOLS, BELOW_THE_TOOLS),
    "testing": {*BELOW_THE_TOOLS, "check"},
    "cli": BELOW_THE_TOOLS | TOOLS,
    "__init__": {"runtime"},
    "__main__": {"cli"},
}


def imported_layers(source, package):
    """Wherever the import stands, inside a function too."""
    for node in ast.walk(ast.parse(source)):
        names = []
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            names = [f"{module}.{alias.name}" for alias in node.names]
        for top, layer, *_ in (f"{name}.".split(".") for name in names):
            if top == "pumice" and layer != "__version__":
                yield layer if layer in MAY_IMPORT else "runtime"  # as `pumice.Device` is


def test_every_way_to_write_an_import_is_seen():
    source = """
import numpy, pumice.cli.run
from pumice import driver, Device, __version__
def late():
    from ..binary.image import Symbol
"""
    assert list(imported_layers(source, "pumice.isa")) == ["cli", "driver", "runtime", "binary"]


def test_no_layer_imports_one_above_it():
    wrong = []
    for file in PACKAGE.rglob("*.py"):
        parts = file.relative_to(PACKAGE).with_suffix("").parts
        assert parts[0] in MAY_IMPORT, f"give {parts[0]} its place among the layers"
        allowed = {parts[0], *EVERYONE_S, *MAY_IMPORT[parts[0]]}
        found = set(imported_layers(file.read_text(), ".".join(["pumice", *parts[:-1]])))
        wrong += [f"{'/'.join(parts)} imports {layer}" for layer in found - allowed]
    assert not wrong
