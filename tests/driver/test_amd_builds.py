"""What AMD's own builds of ROCm ask of the driver and of libc, and Debian's do not."""

from pumice.driver.config import Config
from pumice.driver.state.gpu import make_gpus
from pumice.driver.sysfs.topology import write_topology
from pumice.runtime.thunk.topology import read_nodes
from tests.conftest import PROGRAMS
from tests.rocm import RDNA
from tests.test_programs import assert_passes

# What rocprofiler-sdk reads.
OF_ALL = """cpu_cores_count simd_count mem_banks_count caches_count io_links_count cpu_core_id_base
    simd_id_base max_waves_per_simd lds_size_in_kb gds_size_in_kb num_gws wave_front_size
    array_count simd_arrays_per_engine cu_per_simd_array simd_per_cu max_slots_scratch_cu
    gfx_target_version vendor_id device_id location_id domain drm_render_minor hive_id
    num_sdma_engines num_sdma_xgmi_engines num_sdma_queues_per_engine num_cp_queues
    max_engine_clk_ccompute"""
OF_GPUS = "unique_id max_engine_clk_fcompute local_mem_size fw_version capability sdma_fw_version"
OF_PARTS = {
    "mem_banks": "heap_type size_in_bytes flags width mem_clk_max",
    "caches": """processor_id_low level size cache_line_size cache_lines_per_tag association
        latency type""",
    "io_links": """type version_major version_minor node_from node_to weight min_latency
        max_latency min_bandwidth max_bandwidth recommended_transfer_size flags""",
}


def test_the_topology_has_all_that_the_profiler_reads(tmp_path):
    write_topology(tmp_path, make_gpus(Config(("mi300x", "gfx1100"), 1, 1 << 30)))
    nodes = read_nodes(tmp_path)
    assert [(node.path / "name").read_text() for node in nodes] == ["\n", "gfx942\n", "gfx1100\n"]
    for node in nodes:
        assert node.properties.keys() >= {*OF_ALL.split(), *OF_GPUS.split() * node.is_gpu}
        for kind, names in OF_PARTS.items():
            for index in range(node.properties[f"{kind}_count"]):
                assert node.read(f"{kind}/{index}").keys() >= set(names.split())


def test_the_thunk_can_wait_for_a_mapping(rocm, tmp_path):
    flags = "-I/usr/include/libdrm", "-ldrm", "-ldrm_amdgpu"
    rocm.tool("gcc", PROGRAMS / "driver/sync_objects.c", *flags, "-o", tmp_path / "program")
    result = rocm.on_gpu(RDNA, tmp_path / "program")
    assert (result.returncode, result.stdout, result.stderr) == (0, "42 at point 3\n", "")


def test_each_of_libc_s_ways_finds_the_gpu(rocm, tmp_path):
    rocm.tool("gcc", "-w", PROGRAMS / "driver/paths.c", "-o", tmp_path / "program")
    assert_passes(rocm.on_gpu(RDNA, tmp_path / "program"))
