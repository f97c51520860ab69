"""The PTX of every test kernel, as far as that can be judged without running it."""

import re
import subprocess
from ctypes import sizeof
from importlib.util import find_spec
from pathlib import Path

import pytest

import pumice
from pumice.binary.code_object import CodeObject
from pumice.binary.files import code_objects_for
from pumice.driver.code.units import digest_descriptor
from pumice.isa.targets import find_target
from pumice.translate.cuda import abi
from pumice.translate.cuda.kernel import translate
from pumice.translate.requests import Machine, Source
from tests.fuzz.campaign import Batch
from tests.rocm import CDNA, CHECKOUT, RDNA
from tests.semantics.snippets import compile_all

pytestmark = pytest.mark.any_rocm
PTXAS = Path(find_spec("nvidia.cuda_nvcc").submodule_search_locations[0], "bin/ptxas")


def ptx_of(code, name, target, exact=False, size=256, chip=90):
    """For arguments that point to aligned buffers."""
    info, target = code.kernels[name], find_target(target)
    kernel = digest_descriptor(info.descriptor, info.address, target)
    text = code.segment_at(kernel.entry)
    machine = Machine(target.isa, kernel.wave_size, is_exact=exact)
    source = Source(machine, bytes(text.data), kernel.entry - text.address, kernel.mode)
    pointers = sum(1 << each.offset // 8 for each in info.arguments if each.kind == "global_buffer")
    variant = abi.Variant(
        size=(size, 1, 1),
        lds_size=info.descriptor.lds_size,
        scratch_size=info.descriptor.scratch_size,
        pointers=pointers,
        aligned=pointers,
    )
    offsets = (each.addend - text.address for each in code.relocations if not each.symbol)
    pointed_to = b"".join(
        n.to_bytes(4, "little") for n in offsets if n in range(len(bytes(text.data)))
    )
    result = translate(source, bytes(kernel), bytes(variant), chip, pointed_to)
    assert isinstance(result, bytes), f"{name} is refused, because {result}"
    return result[sizeof(abi.Translation) : -1].decode()


def assemble(ptx, directory):
    (directory / "kernel.ptx").write_text(ptx)
    options = ["-arch=sm_90a", "-O0", "--warning-as-error"]
    subprocess.run([PTXAS, *options, "kernel.ptx"], cwd=directory, check=True)


def assemble_all(code, target, directory, exact=False):
    assert code.kernels
    for name in code.kernels:
        assemble(ptx_of(code, name, target, exact), directory)


@pytest.fixture(scope="module")
def benchmark():
    source = (CHECKOUT / "benchmarks/kernels.cl").read_text()
    with pumice.Device("gfx90a") as gpu:
        return CodeObject(gpu.compile(source, language="opencl").code_object)


# The wave sizes take turns.
@pytest.mark.parametrize(
    ("program", "target"),
    [
        ("basics", CDNA),
        ("integers", RDNA),
        ("floats", CDNA),
        ("workgroups", CDNA),
        ("runtime", RDNA),
    ],
)
def test_ptxas_accepts_every_kernel_of_a_program(hipcc, program, target, tmp_path):
    (code,) = code_objects_for(target, hipcc(f"{program}.hip", "-O3"))
    assemble_all(code, target, tmp_path)


@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("programs/edges.hip", "gfx90a"),
        ("programs/api.hip", "gfx1030"),
        ("cuda/kernels.hip", "gfx90a"),
    ],
)
def test_ptxas_accepts_every_kernel_of_a_source(gpu, source, tmp_path):
    module = gpu.compile((CHECKOUT / "tests" / source).read_text())
    assemble_all(CodeObject(module.code_object), gpu.target, tmp_path)


@pytest.mark.parametrize("target", ["gfx803", "gfx1201"])
def test_ptxas_accepts_random_kernels(target, tmp_path):
    code = CodeObject(Batch(tmp_path, 2, count=3).code_object(target).read_bytes())
    assemble_all(code, target, tmp_path)


@pytest.mark.parametrize("exact", [False, True])
def test_ptxas_accepts_the_adders_and_a_table(exact, tmp_path):
    assemblies = (
        "v_mfma_f32_16x16x16_f16 v[0:3], v[32:33], v[40:41], v[0:3]",
        "v_rcp_f64 v[0:1], v[32:33]; v_dot2_f32_f16 v2, v32, v33, v34",
    )
    _, module = compile_all("waves", "gfx950", False, exact, assemblies)
    assemble_all(CodeObject(module.code_object), "gfx950", tmp_path, exact)


def test_ptxas_accepts_the_benchmark(benchmark, tmp_path):
    assemble_all(benchmark, "gfx90a", tmp_path)


def test_a_known_pointer_needs_no_check_and_no_fence(benchmark):
    ptx = ptx_of(benchmark, "stream", "gfx90a")
    assert (ptx.count("ld.global"), ptx.count("st.global")) == (4, 2)
    assert "fence" not in ptx
    assert "fence" not in ptx_of(benchmark, "matmul", "gfx90a")


def test_a_divergent_loop_needs_no_vote(benchmark):
    """Each of a thread's two lanes has a loop, which ends where the warp comes together."""
    *_, first, second, _ = ptx_of(benchmark, "divergent", "gfx90a").split("bar.warp.sync")
    for loop in (first, second):
        assert ("mul.rn.f32" in loop, "bra" in loop, "vote" in loop) == (True, True, False)


def test_no_load_comes_predicated(benchmark):
    """ptxas 13.0 can lose such a load."""
    ptx = ptx_of(benchmark, "scan", "gfx90a")
    assert "ld.shared" in ptx
    assert not re.search(r"@\S+ ld\.", ptx)


@pytest.mark.parametrize(
    ("target", "assembly", "shape"),
    [
        ("gfx942", "v_mfma_i32_16x16x32_i8 v[0:3], v[32:33], v[40:41], v[0:3]", "k32.row.col.s32"),
        ("gfx942", "v_mfma_f32_16x16x8_xf32 v[0:3], v[32:33], v[40:41], v[0:3]", "tf32"),
        ("gfx942", "v_mfma_f64_16x16x4_f64 v[0:7], v[32:33], v[40:41], v[0:7]", "m8n8k4"),
        ("gfx1100", "v_wmma_f32_16x16x16_bf16 v[0:7], v[32:39], v[40:47], v[0:7]", "bf16"),
    ],
)
def test_a_product_goes_to_tensor_cores(target, assembly, shape, tmp_path):
    code = CodeObject(compile_all("waves", target, False, False, (assembly,))[1].code_object)
    assert re.search(rf"mma\.sync\S*{shape}", ptx_of(code, "waves0", target))
    assemble_all(code, target, tmp_path)


def ptx_for(gpu, body):
    module = gpu.compile(f'extern "C" __global__ void run(float *x, double *y) {{ {body}; }}')
    return ptx_of(CodeObject(module.code_object), "run", gpu.target)


def test_a_division_is_one_instruction(gpu):
    ptx = ptx_for(gpu, "x[threadIdx.x] /= x[99], y[threadIdx.x] /= y[99]")
    assert ("div.rn.f32" in ptx, "div.rn.f64" in ptx, "fma" in ptx) == (True, True, False)


def test_printf_is_interpreted_but_not_a_loop_before_it(gpu):
    ptx = ptx_for(gpu, 'for (int n = 0; n < *y; n++) *x *= *x; printf("%f %s", *x, "end")')
    kernel = ptx.partition(".entry run")[2].partition("\n}")[0]
    assert "mul.rn.f32" in kernel
    assert "ld.global.nc" in ptx.replace(kernel, ""), "no routine reads a table of instructions"
