"""Only a call of comgr that depends on nothing but its parts is answered from the cache."""

import errno
from types import SimpleNamespace

import pytest

from pumice.cache import Cache
from pumice.driver.code import comgr
from pumice.native import abi

SOURCE = 1


@pytest.fixture
def recall(tmp_path):
    call = SimpleNamespace(system=SimpleNamespace(comgr_cache=Cache(tmp_path, [], pytest.fail)))

    def ask(source, *options):
        parts = [*((abi.PART_OPTION, f"{each}\0") for each in options), (SOURCE, source)]
        payload = b"".join(bytes(abi.Part(kind, len(text))) + text.encode() for kind, text in parts)
        return comgr.recall(call, None, payload)

    return ask


def test_the_source_and_the_options_are_in_the_key(recall):
    usual = ["-O3", "-Xclang", "-cl-ext=+a,+b", "-mllvm", "-amdgpu-prelink", "code_object_v5"]
    assert len({recall("a", *usual), recall("b", *usual), recall("a", *usual, "-DA=1")}) == 3


@pytest.mark.parametrize(
    "call",
    [
        ['# /**/ include "a.h"'],
        ['#inc\\\nlude "a.h"'],
        ['%:embed "a"'],
        ['__asm(".incbin \\"a\\"");'],
        ["#define NOW __TI ## ME__"],
        ["", "-DNOW=__TIME__"],
        ["", "--include=a.h"],
        ["", "-Wp,-imacros,a"],
        ["", "-Xclang", "-mlink-builtin-bitcode", "-Xclang", "a"],
        ["", "@options"],
        ["", "-gsplit-dwarf"],
    ],
)
def test_a_call_that_can_see_more_is_left_to_comgr(recall, call):
    with pytest.raises(OSError, match="more than its inputs") as refusal:
        recall(*call)
    assert refusal.value.errno == errno.ENOTSUP
