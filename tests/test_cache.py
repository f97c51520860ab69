import errno
import os
from pathlib import Path

import pytest

from pumice.cache import Cache, cache_directory
from tests.rocm import pumice


def files(directory):
    return [path for path in directory.glob("*/*") if path.is_file()]


@pytest.fixture
def cache(tmp_path):
    cache = Cache(tmp_path, [], pytest.fail)
    cache.put("key", b"code")
    assert cache.get("key") == b"code"
    return cache


def test_an_entry_under_another_name_is_not_believed(cache, tmp_path):
    cache.put("other", b"more")
    first, second = files(tmp_path)
    second.write_bytes(first.read_bytes())
    assert (cache.get("key"), cache.get("other")) in [(b"code", None), (None, b"more")]


def link_to_a_copy(entry):
    entry.symlink_to(entry.rename(entry.with_name("copy")))


def replace_with_a_pipe(entry):
    entry.unlink()
    os.mkfifo(entry)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda entry: entry.chmod(0o646),
        lambda entry: entry.chmod(0o664),
        lambda entry: entry.parent.chmod(0o777),
        link_to_a_copy,
        replace_with_a_pipe,
    ],
)
def test_an_entry_that_others_could_have_written_is_made_again(cache, tmp_path, spoil):
    spoil(*files(tmp_path))
    assert cache.get("key") is None
    cache.put("key", b"new")
    assert cache.get("key") == b"new"


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
@pytest.mark.parametrize("part", [lambda entry: entry, lambda entry: entry.parent])
def test_another_user_s_entry_is_not_believed(cache, tmp_path, part):
    os.chown(part(*files(tmp_path)), 4321, 4321)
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
    assert not files(tmp_path)


def test_the_limit_holds_and_spares_what_is_in_use(cache, tmp_path, monkeypatch):
    monkeypatch.setenv("PUMICE_CACHE_SIZE", "1M")
    for number in range(100):
        cache.put(number, bytes(30_000))
        assert sum(path.stat().st_size for path in files(tmp_path)) <= 10**6
        for path in files(tmp_path):  # an hour goes by
            os.utime(path, (0, path.stat().st_mtime - 3600))
        assert cache.get("key") == b"code"
    assert [bool(cache.get(number)) for number in (0, 60, 80, 99)] == [False, False, True, True]


@pytest.mark.parametrize("home", [None, "", "/nonexistent"])
def test_without_a_home_it_is_among_the_temporary_files(home, tmp_path, monkeypatch):
    for name in ("PUMICE_CACHE_DIR", "XDG_CACHE_HOME", "HOME"):
        monkeypatch.delenv(name, raising=False)
    if home is not None:
        monkeypatch.setenv("HOME", home)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr("pwd.getpwuid", {}.__getitem__)
    assert cache_directory() == tmp_path / f"pumice-cache-{os.geteuid()}"


def test_the_command_shows_and_clears_nothing_but_entries(cache, tmp_path):
    environment = {"PUMICE_CACHE_DIR": str(tmp_path), "PUMICE_CACHE_SIZE": "1.5G"}
    mine = files(tmp_path)[0].with_name("notes.txt")
    mine.touch()
    assert pumice("cache", environment=environment).stdout == (
        f"directory  {tmp_path}\nsize       4.1 kB in 1 entry\nlimit      1.5 GB\n"
    )
    assert pumice("cache", "clear", environment=environment).returncode == 0
    assert files(tmp_path) == [mine]


def test_a_bad_limit_is_explained():
    result = pumice("cache", environment={"PUMICE_CACHE_SIZE": "lots"})
    assert result.returncode == 125
    assert "PUMICE_CACHE_SIZE must be a size" in result.stderr
