"""Each folder of the C library uses only those before it, as its objects' symbols show."""

import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from elftools.elf.elffile import ELFFile

from scripts.build_native import FLAGS, NATIVE

LAYERS = ["abi", "os", "client", "memory", "code", "wave", "wave/routines", "queues"]
CORE = LAYERS.copy()
LAYERS += ["cuda", "tools", "tools/debug", "tools/check", "preload"]


def layer_of(path):
    """A tool's own folders are one layer."""
    return "/".join(path.parent.relative_to(NATIVE).parts[:2])


@pytest.fixture(scope="module")
def references(tmp_path_factory):
    """(user, symbol, definer). What the library hides of libc's does not count as its own."""
    directory = tmp_path_factory.mktemp("objects")

    def symbols(source):
        made = directory / str(source.relative_to(NATIVE)).replace("/", "-")
        flags = [each for each in FLAGS if not each.startswith(("-shared", "-Wl,", "-O"))]
        command = [sys.executable, "-m", "ziglang", "cc", *flags, "-c", source, "-o", f"{made}.o"]
        subprocess.run(command, check=True)
        with made.with_suffix(".c.o").open("rb") as file:
            table = ELFFile(file).get_section_by_name(".symtab")
            return [each for each in table.iter_symbols() if each["st_info"]["bind"] != "STB_LOCAL"]

    sources = sorted(NATIVE.rglob("*.c"))
    with ThreadPoolExecutor(2) as pool:
        tables = dict(zip(sources, pool.map(symbols, sources), strict=True))
    pairs = [(source, symbol) for source, table in tables.items() for symbol in table]
    definers = {
        symbol.name: source
        for source, symbol in pairs
        if symbol["st_shndx"] != "SHN_UNDEF"
        and (symbol["st_other"]["visibility"] == "STV_HIDDEN" or symbol.name.startswith("pumice_"))
    }
    return [(source, s.name, definers[s.name]) for source, s in pairs if s.name in definers]


def test_no_object_refers_to_a_later_layer(references):
    assert len(references) > 500
    upward = [
        f"{user.relative_to(NATIVE)} uses {name} of {definer.relative_to(NATIVE)}"
        for user, name, definer in references
        if LAYERS.index(layer_of(definer)) > LAYERS.index(layer_of(user))
    ]
    assert upward == []


def test_only_the_start_picks_a_kind_of_queue(references):
    users = {
        user.name for user, name, _ in references if re.fullmatch("(aql|pm4|sdma)_queue", name)
    }
    assert users == {"aql.c", "pm4.c", "sdma.c", "start.c", "queue.c"}
    generic = [each for each in references if layer_of(each[0]) == "queues" and each[0] != each[2]]
    assert [each for each in generic if each[2].name in ("aql.c", "sdma.c")] == []


def test_the_core_includes_nothing_later_and_asks_for_no_tool():
    for path in NATIVE.rglob("*.[ch]"):
        text, own = path.read_text(), LAYERS.index(layer_of(path))
        for folder in re.findall(r'#include "(.+)/\w+\.h"', text):
            assert LAYERS.index(layer_of(NATIVE / folder / "h")) <= own, (
                f"{path} includes from {folder}"
            )
        if layer_of(path) in CORE:
            assert not re.search(r"settings\.(tool|shuffles|uses_cuda)", text), path
