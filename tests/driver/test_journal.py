from pumice.driver import journal


def test_an_entry_comes_back_with_its_types_from_one_line():
    frame = journal.Frame("scan\n", "a.hip", 7, "", 16)
    event = journal.Event("load", "scan", False, (frame, frame), "s_nop", (1, 2, 3), (4, 5, 6))
    call = journal.HostCall("hipMalloc", (frame,))
    area = journal.Area(4096, 8, call, journal.HostCall("", ()), False, None)
    entry = journal.FindingEntry(
        "race", "global", 4100, 4, True, event, None, area, "", "", 2, 9, "", ""
    )
    (line,) = journal.encode(entry).splitlines(keepends=True)
    assert journal.decode(line) == entry
