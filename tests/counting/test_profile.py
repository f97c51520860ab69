import json
import sys
from html.parser import HTMLParser

import pytest

from pumice.counting.flops import flops_of, peaks_of
from pumice.isa.targets import find_target
from tests.counting.marks import HERE, HIP, LEVELS, OPENCL, TRITON, opencl_command, profile
from tests.rocm import CDNA, RDNA, ROCM, pumice
from tests.triton.test_triton import triton  # noqa: F401

CACHE_LINES = {"gfx90a": 64, "gfx942": 128, "gfx1030": 128, "gfx1100": 128}


def part(entry, *names):
    return tuple(entry[name] for name in names)


def assert_hip_has_the_counts_of_its_source(found, lines, target):
    waves, line_size = (6 if target == RDNA else 3), CACHE_LINES[target]
    moved = "bytes_loaded", "bytes_stored", "coalescing"
    assert part(lines["dense"], *moved) == (3 * 64 * 4, 0, 1)
    assert part(lines["strided"], *moved) == (3 * 64 * 4, 0, round(4 / line_size, 4))
    assert part(lines["result"], *moved, "flops") == (0, 3 * 64 * 4, 1, 3 * 64 * 2)
    # Each 32 lanes want 32 dwords of one bank.
    assert part(lines["one bank"], "lds_bytes_stored", "bank_conflicts") == (768, 3 * 2 * 31)
    assert part(lines["all banks"], "lds_bytes_loaded", "bank_conflicts") == (768, 0)
    assert part(lines["others"], "atomics", "bytes_loaded", "bytes_stored") == (75, 300, 300)
    assert (lines["inside"]["bytes_stored"], lines["body"]["bytes_stored"]) == (400, 96 * 4)
    # Only the wave with thread 100 is split by the guard. Each that loops loses lanes three times.
    assert part(lines["guard"], "branches", "divergent_branches") == (2 * waves // 3, 1)
    assert lines["head"]["divergent_branches"] == waves
    assert not {"never", "nobody", "unlaunched"} & lines.keys()

    kernels = {each["name"].partition("(")[0]: each for each in found["kernels"]}
    assert kernels.keys() == {"choose", "loop", "traffic"}
    traffic = kernels["traffic"]
    assert part(traffic, "launches", "waves", "lds_bytes", "workgroup_size") == (3, waves, 8192, 64)
    assert traffic["flops_per_byte"] == round(2 / 12, 4)
    assert traffic["occupancy"]["limited_by"] == "LDS"
    for kernel in found["kernels"]:
        own = [each["instructions"] for each in found["lines"] if each["kernel"] == kernel["name"]]
        assert sum(own) == kernel["instructions"]


def test_optimised_hip_is_the_same_in_both_tiers(hipcc, target, tmp_path):
    run = tmp_path, HIP, target, *ROCM, hipcc("covered.hip", *LEVELS["O2"])
    found, lines = profile(*run)
    assert_hip_has_the_counts_of_its_source(found, lines, target)
    assert profile(*run, tier="stressed")[0] == found
    waves = 6 if target == RDNA else 3
    assert lines["one bank"]["instructions_by_class"]["lds"] == waves
    assert lines["strided"]["instructions_by_class"]["vector_memory"] == waves
    assert lines["fourth"]["lane_occupancy"] == round(25 / 128, 4)
    assert "cache lines" in lines["strided"]["advice"][0]
    assert "banks" in lines["one bank"]["advice"][0]
    assert not lines["dense"]["advice"]


def test_unoptimised_hip_charges_its_calls_of_headers_to_the_caller(hipcc, tmp_path):
    run = tmp_path, HIP, CDNA, *ROCM, hipcc("covered.hip", *LEVELS["O0"], targets=[CDNA])
    found, lines = profile(*run)
    assert_hip_has_the_counts_of_its_source(found, lines, CDNA)
    assert profile(*run, tier="compiled")[0] == found
    # It loads `most` and stores the result.
    assert part(lines["clamps"], "scratch_bytes_stored", "kernel") == (
        49 * 4,
        "choose(int*, int*, int, int)",
    )


def test_the_instructions_are_those_that_the_tracer_counts(hipcc, tmp_path):
    program, trace = hipcc("covered.hip", *LEVELS["O2"]), tmp_path / "trace"
    found, _ = profile(tmp_path, HIP, RDNA, *ROCM, program)
    assert pumice("trace", "--gpu", RDNA, "-o", trace, "--", *ROCM, program).returncode == 0
    events = json.loads(trace.read_text())["traceEvents"]
    for kernel in found["kernels"]:
        launches = [each["args"] for each in events if each["name"] == kernel["name"]]
        for name, count in kernel["instructions_by_class"].items():
            assert count == sum(each[f"{name}_instructions"] for each in launches)
        assert kernel["active_lanes"] == sum(each["active_lanes"] for each in launches)


@pytest.mark.parametrize(("level", "tier"), [("O0", "threaded"), ("O2", "compiled")])
def test_opencl(rocm, tmp_path, level, tier):
    _, lines = profile(tmp_path, OPENCL, CDNA, *opencl_command("rocm", level), tier=tier)
    # Every second dword, so two of each 32 lanes share a bank.
    names = "bytes_loaded", "coalescing", "bank_conflicts"
    assert part(lines["strided"], *names) == (512, round(4 / CACHE_LINES[CDNA], 4), 4)
    assert part(lines["inside"], "bytes_stored", "lds_bytes_loaded", "flops") == (400, 400, 100)


@pytest.mark.parametrize("tier", ["threaded", "compiled"])
@pytest.mark.usefixtures("triton")
def test_triton(tmp_path, tier):
    _, lines = profile(tmp_path, TRITON, "gfx942", sys.executable, TRITON, tier=tier)
    assert part(lines["strided"], "bytes_loaded", "coalescing") == (800, round(4 / 128, 4))
    assert part(lines["dense"], "bytes_stored", "coalescing") == (800, round(800 / 896, 4))
    assert lines["library"]["instructions_by_class"]["vector"] >= 6  # a step for each bit of a lane
    assert "never" not in lines


def scene(directory, name, *options, status=0):
    command = sys.executable, HERE / "scenes.py", *name.split()
    result = pumice("profile", *options, "--", *command, cwd=directory)
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout + result.stderr


@pytest.mark.parametrize(
    ("target", "conflicts"),
    # First a dword at a stride of 32. Then 16 bytes each, where lanes 20 to 23 want the banks of
    # lanes 0 to 3: the two targets serve those together, in 8 and in 4 cycles for the wave.
    [("gfx942", [2 * 31, 8]), ("gfx950", [31, 4]), ("gfx1100", [2 * 31, 0])],
)
def test_the_banks_are_the_targets(tmp_path, target, conflicts):
    scene(tmp_path, "banks", "--gpu", target, "--json", "out")
    lines = json.loads((tmp_path / "out").read_text())["lines"]
    assert [each["bank_conflicts"] for each in lines if each["lds_bytes_loaded"]] == conflicts


def test_recursion_is_counted_once(tmp_path):
    scene(tmp_path, "recursion", "--json", "out")
    lines = json.loads((tmp_path / "out").read_text())["lines"]
    # A tree of depth 5 has 63 nodes, and each thread visits them all.
    assert [each["bytes_stored"] for each in lines if each["bytes_stored"]] == [63 * 32 * 4]


def test_a_rise_beyond_the_share_fails(tmp_path):
    scene(tmp_path, "copy 1", "--json", "old")
    assert "no change" in scene(tmp_path, "copy 1", "--compare", "old", "--max-rise", "0")
    changed = scene(tmp_path, "copy 2", "--compare", "old", "--max-rise", "50%")
    # The loads take 16 cache lines instead of 8, beside the stores' 8.
    assert "cache line bytes 2,048 -> 3,072 (+50.0%)" in changed
    assert "out[i] = 2 * in[i * stride];" in changed.partition("Since old")[2]
    failed = scene(tmp_path, "copy 2", "--compare", "old", "--max-rise", "0.49", status=1)
    assert "beyond --max-rise: copy" in failed
    renamed = scene(tmp_path, "banks", "--compare", "old", "--max-rise", "5%", status=1)
    assert "beyond --max-rise: all kernels" in renamed

    old = (tmp_path / "old").read_text()
    assert "a file each" in scene(
        tmp_path, "copy 1", "--compare", "old", "--json", "old", status=125
    )
    assert (tmp_path / "old").read_text() == old
    (tmp_path / "old").write_text(old[:-9])
    assert "is not a whole file" in scene(tmp_path, "copy 1", "--compare", "old", status=125)


def test_a_run_with_no_kernel_fails():
    result = pumice("profile", "--", "true")
    assert (result.returncode, "no kernel of the program ran" in result.stderr) == (1, True)


def test_the_page_has_the_source_as_text_and_a_roofline(tmp_path):
    scene(tmp_path, "copy 8", "--gpu", "mi300x", "--html", "page")
    parser, tags, texts = HTMLParser(), set(), []
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), texts.append
    parser.feed((tmp_path / "page").read_text())
    assert {"svg", "circle"} <= tags and "script" not in tags
    assert any(text.endswith("// <script>alert(1)</script>") for text in texts)
    assert "Instinct MI300X" in "".join(texts)


@pytest.mark.parametrize(
    ("card", "f32", "f64", "matrix", "bandwidth"),
    [  # AMD's data sheets, in TFLOP/s and GB/s
        ("mi100", 23.1, 11.5, 184.6, 1229),
        ("mi210", 22.6, 22.6, 181.0, 1638),
        ("mi300x", 163.4, 81.7, 1307.4, 5300),
        ("mi355x", 157.3, 78.6, 2516.6, 8000),
        ("rx7900xtx", 61.4, 0.96, 122.8, 960),
    ],
)
def test_peaks_are_the_published_ones(card, f32, f64, matrix, bandwidth):
    flops, rate = peaks_of(find_target(card))
    found = [flops[kind] / 1e12 for kind in ("f32", "f64", "matrix")]
    assert found == pytest.approx([f32, f64, matrix], rel=0.005)
    assert rate / 1e9 == pytest.approx(bandwidth, rel=0.025)


@pytest.mark.parametrize(
    ("name", "per_lane", "per_wave"),
    [
        ("v_pk_fma_f32", {"f32": 4}, {}),
        ("v_dual_fmac_f32 :: v_dual_mul_f32", {"f32": 3}, {}),
        ("v_dot2_f32_f16", {"f16": 4}, {}),
        ("v_fma_mixlo_f16", {"f16": 2}, {}),
        ("v_cvt_f32_f64", {}, {}),
        ("v_max_f32", {}, {}),
        ("v_mfma_i32_16x16x32_i8", {}, {}),
        ("v_mfma_f32_32x32x8f16", {}, {"matrix": 2 * 32 * 32 * 8}),
        ("v_mfma_f32_16x16x1f32", {}, {"f32": 2 * 16 * 16 * 4}),
        ("v_mfma_f32_4x4x4_16b_bf16", {}, {"matrix": 2 * 4 * 4 * 4 * 16}),
        ("v_mfma_f64_16x16x4_f64", {}, {"f64": 2 * 16 * 16 * 4}),
        ("v_wmma_f32_16x16x16_f16", {}, {"matrix": 2 * 16 * 16 * 16}),
    ],
)
def test_flops_of_an_instruction(name, per_lane, per_wave):
    assert [+each for each in flops_of(name)] == [per_lane, per_wave]
