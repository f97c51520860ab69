import errno
from pathlib import Path

from pumice.cache import Cache


def test_an_entry_under_another_name_is_not_believed(tmp_path):
    cache = Cache(tmp_path, [], print)
    cache.put("one", 1)
    cache.put("two", 2)
    first, second = (path for path in tmp_path.rglob("*") if path.is_file())
    second.write_bytes(first.read_bytes())
    assert (cache.get("one"), cache.get("two")) in [(1, None), (None, 2)]


def test_an_entry_that_others_can_write_is_not_run(tmp_path):
    cache = Cache(tmp_path, [], print)
    cache.put("key", b"code")
    assert cache.get("key") == b"code"
    next(path for path in tmp_path.rglob("*") if path.is_file()).chmod(0o666)
    assert cache.get("key") is None


def test_a_full_disk_warns_keeps_the_value_and_leaves_no_draft(tmp_path, monkeypatch):
    def refuse(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    warnings = []
    cache = Cache(tmp_path, [], warnings.append)
    monkeypatch.setattr(Path, "replace", refuse)
    cache.put("key", b"code")
    assert cache.get("key") == b"code"
    assert "No space left" in warnings[0]
    assert not any(path.is_file() for path in tmp_path.rglob("*"))
