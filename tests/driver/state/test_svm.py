from hypothesis import given
from hypothesis import strategies as st

from pumice.driver.state.svm import SharedRanges
from pumice.native.uapi import SvmType

UNDEFINED = 0xFFFFFFFF
spans = st.tuples(st.integers(0, 12), st.integers(1, 6))


@given(st.lists(st.tuples(spans, st.integers(0, 2))), spans)
def test_ranges_read_back_as_a_value_for_each_page_would(changes, query):
    ranges, pages = SharedRanges(), [UNDEFINED] * 20
    for (start, length), value in changes:
        ranges.set(start, start + length, [(SvmType.PREFERRED_LOC, value)])
        pages[start : start + length] = [value] * length
    start, length = query
    values = set(pages[start : start + length])
    expected = values.pop() if len(values) == 1 else UNDEFINED
    assert ranges.get(start, start + length, SvmType.PREFERRED_LOC, 0)[1] == expected
