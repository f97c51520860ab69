"""Imports run one way, in the order of the layers below."""

import ast
from collections import Counter
from graphlib import TopologicalSorter
from importlib.util import resolve_name

import pytest

from tests.rocm import CHECKOUT

PACKAGE = CHECKOUT / "src/pumice"
EVERYONE_S = {"errors", "quantities", "cache", "blocks"}
TRANSLATOR = {"isa", "binary", "semantics", "translate"}
BELOW_THE_TOOLS = {*TRANSLATOR, "native", "driver", "compiler", "runtime"}
TOOLS = {"check", "counting", "debug", "doctor", "inspection", "testing", "trace"}
MAY_IMPORT = {
    "errors": set(),
    "quantities": set(),
    "cache": set(),
    "blocks": set(),
    "isa": set(),
    "native": set(),
    "binary": {"isa"},
    "semantics": {"isa"},
    "translate": {*TRANSLATOR, "native"},  # for the structs that generated code shares with the C
    "driver": {*TRANSLATOR, "native"},
    "compiler": {"isa", "binary"},
    "runtime": BELOW_THE_TOOLS - {"semantics", "translate"},
    **dict.fromkeys(TOOLS, BELOW_THE_TOOLS),
    "triton": {*BELOW_THE_TOOLS, "inspection"},
    "counting": {*BELOW_THE_TOOLS, "inspection"},
    "testing": {*BELOW_THE_TOOLS, "check", "counting", "triton", "doctor"},
    "cli": BELOW_THE_TOOLS | TOOLS,
    "__init__": {"runtime"},
    "__main__": {"cli"},
}
# Within a package, from the bottom up. "*" is its other files, and peers do not know each other.
SUBLAYERS = {
    "driver": [
        "*",
        "state",
        "sysfs",
        "code",
        "ioctls",
        "explain",
        "server",
        "instance",
        "__main__",
    ],
    "runtime": ["*", "thunk", "hsa", "api"],
    "translate": ["instrument", "*", "checks", "cpu cuda", "service"],
    "translate.cpu": [
        "frame",
        "matrices",
        "analysis",
        "schedule",
        "memory",
        "lanes",
        "*",
        "workgroups",
    ],
}
FILES = {
    ".".join(file.relative_to(PACKAGE).with_suffix("").parts): file
    for file in PACKAGE.rglob("*.py")
}


def imported_modules(source, package):
    """Wherever the import stands, inside a function too."""
    for node in ast.walk(ast.parse(source)):
        names = []
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            names = [f"{module}.{alias.name}" for alias in node.names]
        for top, _, name in (each.partition(".") for each in names):
            if top == "pumice" and name != "__version__":
                parent = name.rpartition(".")[0]
                homes = name, f"{name}.__init__", parent, f"{parent}.__init__"
                yield next((each for each in homes if each in FILES), "runtime.api.device")


@pytest.fixture(scope="module")
def imports():
    return {
        name: set(imported_modules(file.read_text(), f"pumice.{name}".rpartition(".")[0]))
        for name, file in FILES.items()
    }


def test_every_way_to_write_an_import_is_seen():
    source = """
import numpy, pumice.cli.run
from pumice import driver, Device, __version__
def late():
    from ..binary.elf import Symbol
"""
    found = ["cli.run", "driver.__init__", "runtime.api.device", "binary.elf"]
    assert list(imported_modules(source, "pumice.isa")) == found


def test_no_layer_imports_one_above_it(imports):
    wrong = []
    for name, others in imports.items():
        layer = name.partition(".")[0]
        assert layer in MAY_IMPORT, f"give {layer} its place among the layers"
        allowed = {layer, *EVERYONE_S, *MAY_IMPORT[layer]}
        wrong += [(name, other) for other in others if other.partition(".")[0] not in allowed]
    assert not wrong


@pytest.mark.parametrize("package", SUBLAYERS)
def test_no_sublayer_imports_one_above_or_beside_it(imports, package):
    ranks = {each: n for n, peers in enumerate(SUBLAYERS[package]) for each in peers.split()}
    layers = {}
    for name in (each for each in FILES if each.startswith(f"{package}.")):
        first, *rest = name.removeprefix(f"{package}.").split(".")
        assert first in ranks or not rest, f"give {package}.{first} its place among the layers"
        layers[name] = first if first in ranks else "*"
    wrong = [
        (name, other)
        for name, layer in layers.items()
        for other in imports[name] & layers.keys()
        if layers[other] != layer and ranks[layers[other]] >= ranks[layer]
    ]
    assert not wrong


def test_no_modules_import_each_other(imports):
    graph = dict(imports)
    # Only for the type of `Array.device` and its kin, which users see.
    graph["runtime.api.context"] = graph["runtime.api.context"] - {"runtime.api.device"}
    assert set(TopologicalSorter(graph).static_order()) == set(FILES)


def test_no_folder_is_crowded():
    files = (file for top in (PACKAGE, CHECKOUT / "tests") for file in top.rglob("*"))
    counts = Counter(file.parent for file in files if file.suffix in (".py", ".c"))
    assert not {folder: count for folder, count in counts.items() if count > 20}
