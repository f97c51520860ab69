"""Whether the code after a call uses its result."""

import pytest

from pumice.driver.explain.results import is_thrown_away

CALL = "e8 00000000"


@pytest.mark.parametrize(
    ("code", "is_ignored"),
    [
        (CALL, True),
        (f"48 8b 7c 24 08  ba 00010000  31 f6 {CALL}", True),  # mov rdi; mov edx; xor esi, esi
        ("31 c0  c3", True),  # xor eax, eax
        ("48 8b 45 f8", True),  # mov rax, [rbp - 8]
        (f"48 83 c4 10  0f 57 c0  0f 29 04 24 {CALL}", True),  # add rsp; xorps; movaps
        (f"85 db  74 05 {CALL} {CALL}", True),  # test ebx, ebx; je
        ("85 c0", False),  # test eax, eax
        ("89 45 fc", False),  # mov [rbp - 4], eax
        ("41 89 c4", False),  # mov r12d, eax
        ("83 f8 02", False),  # cmp eax, 2
        ("8d 48 ff", False),  # lea ecx, [rax - 1]
        (f"85 db  74 05 {CALL} 89 c3", False),  # on one path, mov ebx, eax
        ("c5 f8 77", False),  # vzeroupper, which is not known
    ],
)
def test_the_code_after_a_call(code, is_ignored):
    text = bytes.fromhex(code)
    assert is_thrown_away(lambda at, size: text[at : at + size], [0]) is is_ignored


@pytest.mark.parametrize(("caller", "is_ignored"), [(CALL, True), ("85 c0", False)])
def test_a_result_that_is_passed_on(caller, is_ignored):
    text = bytes.fromhex(f"5d c3 {caller}")  # pop rbp; ret
    assert is_thrown_away(lambda at, size: text[at : at + size], [0, 2]) is is_ignored
