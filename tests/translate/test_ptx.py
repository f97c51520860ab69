import subprocess
from importlib.util import find_spec
from pathlib import Path

import pytest

from pumice.binary.bundle import embedded_bundles
from pumice.binary.code_object import CodeObject
from pumice.translate.cuda.kernel import translate_to_ptx
from pumice.translate.requests import Machine, Source


@pytest.mark.parametrize(
    ("name", "instruction"), [("saxpy", "fma.rn.f32"), ("wave_sum", "shfl.sync")]
)
def test_ptxas_accepts_the_translation(hipcc, target, name, instruction, tmp_path):
    with hipcc("basics.hip", "-O3").open("rb") as file:
        (code,) = (
            CodeObject(each.code_object) for each in embedded_bundles(file) if each.target == target
        )
    descriptor = code.kernels[name].descriptor
    entry = code.kernels[name].address + descriptor.entry_offset
    text = code.segment_at(entry)
    source = Source(
        Machine(target, descriptor.wave_size), text.data, entry - text.address, descriptor.mode
    )
    ptx = translate_to_ptx(source, descriptor)
    assert instruction in ptx
    assert "st.global" in ptx
    (tmp_path / "kernel.ptx").write_text(ptx)
    ptxas = Path(find_spec("nvidia.cuda_nvcc").submodule_search_locations[0], "bin/ptxas")
    subprocess.run(
        [ptxas, "-arch=sm_90", "--warning-as-error", "kernel.ptx"], cwd=tmp_path, check=True
    )
