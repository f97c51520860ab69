"""HIP programs that lean on the driver: many queues, several GPUs and processes, little memory."""

import json
import re
import struct

import numpy as np
import pytest

import pumice
from pumice.runtime.hsa.gpu import gpu_of
from pumice.runtime.thunk.kfd import open_thunk
from tests.conftest import PROGRAMS
from tests.driver.queues import run_packets
from tests.rocm import CDNA, RDNA, VERSION
from tests.test_programs import assert_passes


@pytest.fixture
def load(hipcc):
    return hipcc("load.hip", "-O3")


@pytest.mark.parametrize(
    ("gpu", "scenes", "flags"),
    [
        (RDNA, "fairness overlap priorities clocks", ["--threads", 1]),
        (RDNA, "fairness graph cooperative", []),
        (CDNA, "cooperative", ["--threads", 1]),
        (f"{CDNA},{RDNA}", "peers", []),
        (CDNA, "ipc managed registered", []),
        (f"{CDNA}:xnack+", "pageable managed", []),
        (CDNA, "out_of_memory", ["--vram", "256M"]),
    ],
)
def test_a_scene_gives_the_right_results(rocm, load, gpu, scenes, flags):
    result = rocm.on_gpu(gpu, load, *scenes.split(), flags=flags)
    result.stderr = re.sub("HSA exception: .*alloc failed.\n", "", result.stderr)
    assert_passes(result)


@pytest.mark.skipif(VERSION == "5.7", reason="HIP has virtual memory from version 6 on")
def test_pools_and_virtual_memory_work(rocm, load, target):
    assert_passes(rocm.on_gpu(target, load, "pools", "virtual_memory"))


@pytest.mark.parametrize(
    ("scene", "variable", "value"),
    [
        ("queues", "GPU_MAX_HW_QUEUES", "256"),
        ("registered", "HSA_USE_SVM", "0"),
        ("pageable", "HSA_XNACK", "1"),
        ("ipc", "HSA_ENABLE_IPC_MODE_LEGACY", "1"),
    ],
)
def test_rocms_own_settings_work(rocm, load, scene, variable, value):
    assert_passes(rocm.on_gpu(CDNA, load, scene, environment={variable: value}))


@pytest.mark.parametrize(
    ("gpu", "scene", "node"),
    [(CDNA, "pageable", 1), (CDNA, "reused", 1), (f"{CDNA},{CDNA}", "strangers", 2)],
)
def test_memory_that_this_gpu_was_not_given_faults(rocm, load, gpu, scene, node):
    result = rocm.on_gpu(gpu, load, scene)
    assert result.stderr.startswith("pumice: kernel add(int*, int) touched address")
    rocm.assert_rocm_saw_a_fault(result, node)


@pytest.mark.parametrize("variable", ["ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"])
def test_a_variable_hides_a_gpu(rocm, load, variable):
    """The program has no code for the first."""
    assert_passes(rocm.on_gpu(f"gfx906,{CDNA}", load, "graph", environment={variable: "1"}))


def test_rocm_smi_shows_the_gpus_and_their_memory_in_use(rocm, hipcc, tmp_path):
    script = (
        'mkfifo "$2"; "$1" pause <"$2" | '
        '{ read line; rocm-smi --showmeminfo vram --showproductname --json; } 3>"$2"'
    )
    program = hipcc("troubles.hip", "-O3", "-gline-tables-only")
    command = ["sh", "-c", script, "sh", program, tmp_path / "fifo"]
    cards = json.loads(rocm.on_gpu(f"{RDNA},mi250x", *command, flags=["--vram", "1G"]).stdout)
    assert [card["VRAM Total Memory (B)"] for card in cards.values()] == [str(1 << 30)] * 2
    used = [int(card["VRAM Total Used Memory (B)"]) for card in cards.values()]
    assert used[0] >= used[1] + (2 << 20)
    assert "MI250X" in str(cards["card1"])


def test_lspci_lists_the_gpus_beside_the_machines_own_devices(rocm):
    own = rocm.tool("lspci", "-Dn").splitlines()
    result = rocm.on_gpu("gfx1030,mi250x", "lspci", "-Dnv")
    listed = [line for line in result.stdout.splitlines() if line[:1].strip()]
    added = [line.split()[2] for line in listed if not line.startswith(tuple(own))]
    assert (result.returncode, len(listed)) == (0, len(own) + 2)
    assert added == ["1002:73bf", "1002:7408"]


@pytest.mark.parametrize(("gpu", "row_shift"), [("gfx1030", 13), ("gfx1201", 16)])
def test_the_copy_engine_moves_a_box(gpu, row_shift):
    """Debian 13's ROCm has no gfx12, whose packet has wider fields."""
    context = gpu_of(thunk := open_thunk(None), thunk.agents_for(gpu)[0])
    source, target = context.pool.allocate(4096), context.pool.allocate(4096)
    cube, result = np.asarray(source).reshape(8, 16, 32), np.asarray(target).reshape(16, 16, 16)
    cube[:] = np.random.default_rng(0).integers(1, 256, cube.shape)
    sides = (
        struct.pack("<QIII", source.address, 3 | 2 << 16, 1 | 31 << row_shift, 511),
        struct.pack("<QIII", target.address, 0, 15 << row_shift, 255),
    )
    size = struct.pack("<II", 9 | 4 << 16, 2)
    assert not run_packets(context, struct.pack("<I", 0x401) + b"".join(sides) + size)
    assert (result[:3, :5, :10] == cube[1:4, 2:7, 3:13]).all()
    assert np.count_nonzero(result) == 150


def test_a_card_that_is_added_on_demand_has_its_features():
    source = "__global__ void next(unsigned long values) { ((int *)values)[threadIdx.x]++; }"
    pageable = np.arange(64, dtype="i4")
    with pumice.Device("mi250x:xnack+") as gpu:
        gpu.compile(source)["next"][1, 64](pageable.ctypes.data)
        gpu.synchronize()
    assert list(pageable) == list(range(1, 65))


def test_a_library_that_prefers_its_own_symbols_finds_the_gpus(rocm, tmp_path):
    source, library = PROGRAMS / "deep_binding.c", tmp_path / "libdeep.so"
    rocm.tool("gcc", source, "-DLIBRARY", "-shared", "-fPIC", "-lamdhip64", "-o", library)
    rocm.tool("gcc", source, "-rdynamic", "-Wl,-rpath,$ORIGIN", "-o", tmp_path / "opener")
    result = rocm.on_gpu(",".join(rocm.TARGETS), tmp_path / "opener", library.name)
    assert result.stdout == "2 GPUs, and the library's own function\n"


def test_each_of_two_hips_keeps_its_own_clients(rocm, tmp_path):
    """As when Debian's hipBLAS 6.4 opens rocSOLVER 7.2."""
    gcc = "gcc", PROGRAMS / "driver/two_hips.c", "-fPIC", "-o"
    for version in 6, 7:
        hip = tmp_path / f"libamdhip64.so.{version}"
        rocm.tool(*gcc, hip, "-shared", f"-DVERSION={version}")
        rocm.tool(*gcc, tmp_path / f"client{version}.so", "-shared", "-DCLIENT", hip)
    rocm.tool(*gcc, tmp_path / "opener")
    script = "for a in local global; do for b in local global; do ./opener $a $b; echo; done; done"
    without_pumice = rocm.tool("sh", "-c", script, cwd=tmp_path)
    assert without_pumice.split() == ["66776", "66776", "66666", "66666"]
    assert rocm.on_gpu(rocm.RDNA, "sh", "-c", script, cwd=tmp_path).stdout == without_pumice


def test_a_stream_goes_on_while_anothers_kernel_is_translated():
    with pumice.Device() as gpu:
        module = gpu.compile((PROGRAMS / "new_kernel.hip").read_text())
        first, second, count = gpu.stream(), gpu.stream(), gpu.zeros(1, "i4")
        module["count"][1, 1](count, stream=second)
        second.synchronize()
        module["lengthy"][1, 1](count, seen := gpu.zeros(2, "f8"), stream=first)
        while not first.done:
            module["count"][1, 1](count, stream=second)
            second.synchronize()
        assert seen[0] > 20
