import json
import re
import zipfile

import pytest

from pumice.binary.bundle import read_bundles
from pumice.binary.elf import Elf
from pumice.binary.metadata import target_id
from pumice.compiler import clang
from pumice.errors import Error
from pumice.inspection import survey
from tests.conftest import PROGRAMS
from tests.inspection import llvm
from tests.inspection.llvm import inspect
from tests.rocm import CDNA, RDNA, ROCFFT_TEST, pumice


@pytest.mark.parametrize("name", ["gfx803", "gfx90a", "gfx1100"])
def test_rocffts_kernels_are_as_llvm_reads_them(rocm, name, tmp_path):
    path = rocm.ROOT / ROCFFT_TEST.lstrip("/")
    entries = llvm.bundle_entries(path)
    assert {name: each["code_objects"] for name, each in inspect(path, None).items()} == {
        name: len(each) for name, each in entries.items()
    }
    objects = [llvm.extract(path, *each, tmp_path / str(n)) for n, each in enumerate(entries[name])]
    target = inspect(path, target=name)[name]
    assert llvm.our_kernels(target) == llvm.kernels(*objects)
    assert target["kernel_count"] == len(target["kernels"]) > 10
    assert llvm.misnamed(target) == []
    assert any(f"clang version {rocm.LLVM}" in each for each in target["compilers"])
    assert all(each["runs"] for each in target["kernels"])
    count, wrong = llvm.misprinted(max(objects, key=lambda each: each.stat().st_size))
    assert count > 1000 and wrong == []


def test_each_processor_and_feature_is_named_as_llvm_names_it(rocm, tmp_path):
    script = """for cpu in $(llvm-mc-22 -triple=amdgcn -mcpu=help 2>&1 </dev/null |
        awk '/^  gfx.*processor/ { print $1 }') gfx90a:+xnack gfx90a:-xnack,+sramecc; do
        features=$(echo $cpu | cut -s -d: -f2)
        llvm-mc-22 -triple=amdgcn-amd-amdhsa -mcpu=${cpu%:*} -mattr=$features -filetype=obj \
            -o $cpu </dev/null; done"""
    rocm.tool("sh", "-c", script, cwd=tmp_path)
    named = {
        each.name: target_id(Elf(memoryview(each.read_bytes()))) for each in tmp_path.iterdir()
    }
    assert named.pop("gfx90a:+xnack") == "gfx90a:xnack+"
    assert named.pop("gfx90a:-xnack,+sramecc") == "gfx90a:sramecc+:xnack-"
    assert len(named) > 40 and list(named) == list(named.values())


def occupancy_kernels():
    cases = [(vgprs, 20, 0, 256) for vgprs in (1, 24, 33, 48, 64, 65, 84, 97, 128, 129, 200, 255)]
    cases += [(8, sgprs, 0, 256) for sgprs in (70, 80, 90, 99)]
    cases += [(8, 20, lds, size) for lds in (0, 3100, 9000, 40000) for size in (64, 192, 704, 1024)]
    for number, (vgprs, sgprs, lds, size) in enumerate(cases):
        yield f"""__attribute__((reqd_work_group_size({size}, 1, 1)))
            kernel void k{number}(int i) {{
            {f"local volatile char lds[{lds}]; lds[i] = 1;" if lds else ""}
            __asm volatile("" ::: "v{vgprs}", "s{sgprs}"); }}"""


@pytest.mark.parametrize(
    "flags",
    [
        *(
            f"-mcpu={name}"
            for name in ("gfx803", "gfx906", "gfx90a", "gfx950", "gfx1010", "gfx1100")
        ),
        *("-mcpu=gfx1030 -mwavefrontsize64", "-mcpu=gfx1102 -mcumode", "-mcpu=gfx1201"),
    ],
)
def test_occupancy_is_what_the_compiler_reports(flags, tmp_path):
    (tmp_path / "k.cl").write_text("\n".join(occupancy_kernels()))
    command = "clang", "-target", "amdgcn-amd-amdhsa", *flags.split()
    clang.run(
        *command,
        "-nogpulib",
        "-cl-no-stdinc",
        "-O1",
        "-S",
        tmp_path / "k.cl",
        "-o",
        tmp_path / "k.s",
        directory=tmp_path,
    )
    clang.run(*command, "-c", tmp_path / "k.s", "-o", tmp_path / "k.o", directory=tmp_path)
    pattern = r"\.amdhsa_kernel (\w+).*?; Occupancy: (\d+)"
    reported = re.findall(pattern, (tmp_path / "k.s").read_text(), re.DOTALL)
    (target,) = inspect(tmp_path / "k.o").values()
    ours = {each["name"]: each["occupancy"]["waves"] for each in target["kernels"]}
    assert ours == {name: int(waves) for name, waves in reported} and len(set(ours.values())) > 3


def test_a_kernel_that_pumice_cannot_run_is_told_from_the_rest(hipcc, target):
    kernels = inspect(hipcc("troubles.hip", "-O3", "-gline-tables-only"))[target]["kernels"]
    lacking = {each["name"]: each["lacking"] for each in kernels if not each["runs"]}
    assert lacking == {"babble()": ["unknown"]} and len(kernels) > 2


@pytest.fixture
def bundle(hipcc):
    return hipcc("basics.hip", "--genco")


@pytest.fixture
def code_object(bundle, tmp_path):
    (entry,) = (each for each in read_bundles(bundle.read_bytes()) if each.target == CDNA)
    (tmp_path / "kernels.co").write_bytes(entry.code_object)
    return tmp_path / "kernels.co"


def names(path, pattern="*"):
    return {
        name: [each["name"] for each in code["kernels"]]
        for name, code in inspect(path, pattern).items()
    }


def test_an_openmp_offload_package(rocm, code_object, tmp_path):
    image = f"--image=file={code_object},triple=amdgcn-amd-amdhsa,arch={CDNA},kind=openmp"
    rocm.tool("llvm-offload-binary-22", "-o", tmp_path / "package", image, image)
    assert names(tmp_path / "package") == {CDNA: ["saxpy", "wave_sum"] * 2}


def test_a_static_library_and_code_among_a_programs_data(rocm, code_object, tmp_path):
    (tmp_path / "a.s").write_text(
        f'.section .rodata\n.ascii "odd"\n.incbin "{code_object}"\n.byte 1'
    )
    member = tmp_path / "a_member_with_a_long_name.o"
    rocm.tool("as", tmp_path / "a.s", "-o", member)
    rocm.tool("ar", "rc", tmp_path / "lib.a", member, code_object)
    kernels = inspect(tmp_path / "lib.a", "saxpy")[CDNA]["kernels"]
    assert [each["member"] for each in kernels] == [member.name, code_object.name]


def test_hand_written_code_with_no_size_and_metadata_of_its_own(tmp_path):
    source = re.sub(r"(?m)^\.size.*", "", (PROGRAMS / "add_lane.s").read_text())
    source = source.replace("amdhsa.kernels:", "custom.config: {1: 2}\namdhsa.kernels:")
    (tmp_path / "k.s").write_text(source.replace("s_endpgm", "s_endpgm\n.fill 9, 4, 0xbf800000"))
    flags = "-target", "amdgcn-amd-amdhsa", "-mcpu=gfx90a", "-c"
    clang.run("clang", *flags, tmp_path / "k.s", "-o", tmp_path / "k.o", directory=tmp_path)
    (kernel,) = inspect(tmp_path / "k.o", disassemble=True)["gfx90a"]["kernels"]
    assert (kernel["name"], kernel["assembly"][-1]["text"]) == ("add_lane", "s_endpgm")


def test_an_object_that_still_holds_bitcode(hipcc):
    found = inspect(hipcc("basics.hip", "-c", "-fgpu-rdc", targets=[CDNA]), None)
    assert (found[CDNA]["formats"], found[CDNA]["kernel_count"]) == (["LLVM bitcode"], 0)


def test_a_wheel(hipcc, bundle, tmp_path, monkeypatch):
    monkeypatch.setattr("pumice.binary.archives._KEPT_IN_MEMORY", bundle.stat().st_size)
    with zipfile.ZipFile(tmp_path / "a.whl", "w", zipfile.ZIP_DEFLATED) as wheel:
        wheel.writestr("a/__init__.py", "")
        wheel.write("/bin/true", "a/plain.so")
        wheel.write(hipcc("basics.hip", "-O3"), "a/_native.so")
        wheel.write(bundle, "a/kernels.hsaco")
    found = inspect(tmp_path / "a.whl")
    assert list(found) == [CDNA, RDNA]
    assert found[CDNA]["members"] == ["a/_native.so", "a/kernels.hsaco"]
    assert found[CDNA]["kernel_count"] == 4


@pytest.mark.parametrize("pattern", ["increment", "incr*(int?)", "(int*)", "_Z9incr"])
def test_a_pattern_is_text_or_a_shell_pattern_for_the_name_or_the_symbol(hipcc, pattern):
    program = hipcc("troubles.hip", "-O3", "-gline-tables-only")
    assert names(program, pattern)[CDNA] == ["increment(int*)"]


def test_asking_for_what_is_not_there_is_an_error(bundle):
    with pytest.raises(Error, match="none of its 4 kernels matches 'gemm'"):
        inspect(bundle, "gemm")
    with pytest.raises(Error, match=f"has code for {CDNA}, {RDNA}, not for gfx906"):
        inspect(bundle, target="gfx906")


def test_many_kernels_are_only_counted(bundle, monkeypatch):
    monkeypatch.setattr(survey, "MOST_LISTED", 3)
    assert [(each["kernel_count"], each["kernels"]) for each in inspect(bundle, None).values()] == [
        (2, None)
    ] * 2


def test_the_command_prints_text_and_json(bundle):
    text = pumice("inspect", "--disassemble", "--kernel", "saxpy", "--target", RDNA, bundle).stdout
    for part in (RDNA, "global_buffer (8 at 8)", "16 of 16 waves", "can run it", "s_endpgm"):
        assert part in text
    assert CDNA not in text and "wave_sum" not in text
    targets = json.loads(pumice("inspect", "--json", bundle).stdout)["targets"]
    assert {each["target"]: each for each in targets} == inspect(bundle)
    assert pumice("inspect", "/bin/true").stdout == "/bin/true has no code for AMD GPUs.\n"
    result = pumice("inspect", PROGRAMS / "basics.hip")
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (125, "", 1)
