import pytest

from pumice.driver import limits
from pumice.driver.config import Config


@pytest.mark.parametrize(
    ("own", "files"),
    [
        ("0::/a/b", {"a/memory.max": "1073741824", "a/b/memory.max": "max", "a/b/cpu.max": "5 10"}),
        (
            "4:memory:/job\n2:cpu,cpuacct:/job",
            {
                "memory/job/memory.limit_in_bytes": "1073741824",
                "cpu/job/cpu.cfs_quota_us": "5",
                "cpu/job/cpu.cfs_period_us": "10",
            },
        ),
    ],
)
def test_threads_and_vram_follow_the_cgroup(own, files, tmp_path, monkeypatch):
    for name, text in (files | {"own": own}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(limits, "_CGROUPS", tmp_path)
    monkeypatch.setattr(limits, "_OWN_CGROUPS", tmp_path / "own")
    chosen = Config.choose(["gfx90a", "gfx90a"])
    assert (chosen.threads, chosen.vram) == (1, 256 << 20)
