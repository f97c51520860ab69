import pytest

from pumice.check.filters import read_suppressions
from pumice.errors import Error


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_suppressions_are_read_as_editors_save_them(tmp_path, encoding, line_end):
    path = tmp_path / "rules"
    path.write_text("*:scan\n# d\xe9j\xe0 vu\n\n * : a.hip:7 \n", encoding, newline=line_end)
    assert read_suppressions([path]) == [("*", "scan"), ("*", "a.hip:7")]


def test_a_pattern_that_cannot_be_decoded_is_an_error(tmp_path):
    path = tmp_path / "rules"
    path.write_text("\n*:m\xfcll.hip\n", "cp1252")
    with pytest.raises(Error, match=r"rules:2: .* UTF-8"):
        read_suppressions([path])


def test_a_file_for_the_first_release_is_read_as_that_read_it(tmp_path):
    rules = [
        ("out-of-bounds", "ns::kernel<int>"),
        ("use-after-free", "a.hip:7"),
        ("host-pointer", "librocblas.so*"),
        ("uninitialized", "*/third_party/*"),
        ("race", "find_any"),
        ("barrier", "f(int*, float)"),
        ("leak", "größe"),
        ("*", "scan"),
    ]
    lines = ["# Any winner will do.", "", *map(":".join, rules)]
    (path := tmp_path / "rules").write_text("\n".join(lines), encoding="utf-8")
    assert read_suppressions([path]) == rules
