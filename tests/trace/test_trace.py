import json
import re

from tests.rocm import RDNA, ROCM


def test_counts_match_the_kernels_source(rocm, hipcc, target, tmp_path):
    program = hipcc("counted.hip", "-O2")
    result = rocm.pumice("trace", "--gpu", target, "-o", tmp_path / "trace", "--", *ROCM, program)
    assert result.returncode == 0, result.stderr
    table = result.stdout.partition("strided(double const*, float*)\n")[2].partition("\n\n")[0]
    counts = dict(re.findall(r"^ +(.+?) +([\d,.%]+)$", table, re.MULTILINE))
    waves = 128 // (32 if target == RDNA else 64)
    for_each_launch = {
        "launches": 1,
        "waves": waves,
        "vector memory": waves + 1,
        "lds": waves + 1,
        "matrix": 0,
        "bytes loaded": 128 * 8,
        "bytes stored": 16 * 4,
        "LDS bytes stored": 128 * 4,
        "LDS bytes loaded": 16 * 4,
        "LDS bank conflicts": 128 // 32,
    }
    assert {name: counts[name] for name in for_each_launch} == {
        name: f"{3 * count:,}" for name, count in for_each_launch.items()
    }
    assert 50 < float(counts["lane occupancy"].rstrip("%")) < 100

    events = json.loads((tmp_path / "trace").read_text())["traceEvents"]
    kernels = [each for each in events if each.get("cat") == "kernel"]
    assert [each["name"].partition("(")[0] for each in kernels] == ["reverse", *["strided"] * 3]
    assert kernels[0]["args"]["lanes"] == kernels[0]["args"]["active_lanes"]
    assert all(each["dur"] > 0 for each in kernels)
    assert any(each["args"].get("bytes") for each in events if each.get("cat") == "copy")
    named = {each["tid"] for each in events if each["ph"] == "M"}
    assert named == {each["tid"] for each in events}


def test_a_copy_of_a_rectangle_is_in_the_timeline(rocm, hipcc, tmp_path):
    result = rocm.pumice(
        "trace", "-o", tmp_path / "trace", "--gpu", RDNA, "--", *ROCM, hipcc("box_copy.hip")
    )
    assert result.returncode == 0, result.stdout + result.stderr
    events = json.loads((tmp_path / "trace").read_text())["traceEvents"]
    assert 48 * 1000 in [each["args"].get("bytes") for each in events if each.get("cat") == "copy"]
