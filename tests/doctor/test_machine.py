"""Each check, on a healthy tree with one thing broken."""

import json
import os
import struct
import tempfile
from pathlib import Path

import pytest

from pumice.doctor.host import Host
from pumice.doctor.machine import Machine, findings
from tests.doctor import trees
from tests.doctor.trees import KERNEL, NODES, Tree, library, port
from tests.rocm import PUMICE, pumice

NOBODY = 65534


@pytest.fixture
def tree():
    with tempfile.TemporaryDirectory() as directory:  # where another user can get to it
        Path(directory).chmod(0o755)
        yield Tree(Path(directory))


def assert_only(tree, cause, evidence):
    found = tree.diagnose()
    assert list(found) == [cause]
    assert evidence in found[cause]


def add_gpu(tree, node, device, version):
    tree.add_card(4 * node, device)
    tree.add_node(node, 4 * node, device, version)


def test_a_healthy_machine_has_no_cause_and_is_left_as_it_was(tree):
    def state():
        return {path: path.lstat().st_mtime_ns for path in tree.root.rglob("*")}

    before, seen = state(), tree.machine.examine()
    assert findings(seen) == [] and state() == before
    texts = [note.text for note in seen["libraries"]]
    assert (
        "HIP: 6.2.60204, ROCm 6.2, LLVM 18, /opt/rocm-6.2.4/lib/libamdhip64.so.6.2.60204" in texts
    )
    assert any(text.startswith("comgr: 2.2.60204, ROCm 6.2, LLVM 18") for text in texts)


def test_no_gpu(tree):
    tree.unload_driver()
    tree.write(f"{tree.card}/vendor", "0x8086")
    assert_only(tree, "no-amd-gpu", "1002")


def test_a_small_bar(tree):
    tree.set_bar(tree.card, 256 << 20)
    assert_only(tree, "small-bar", "256 MiB for 16368 MiB")


def test_a_bar_with_no_address(tree):
    tree.remove(f"{tree.card}/driver", f"{NODES}/1")
    tree.set_bar(tree.card, 0, start=0)
    assert next(iter(tree.diagnose())) == "small-bar"


@pytest.mark.parametrize(
    ("level", "config", "evidence"),
    [
        (2, port(trees.ROOT_PORT, 0x80), "root port 0000:00:03.1 does not complete"),
        (1, port(trees.UPSTREAM_PORT, 0), "0000:01:00.0 does not route"),
        (1, port(trees.UPSTREAM_PORT, 0x40, control=0x80), "0000:01:00.0 blocks"),
        (0, port(trees.DOWNSTREAM_PORT, 0), "0000:02:00.0 does not route"),
    ],
    ids=["root", "upstream", "blocked", "downstream"],
)
def test_a_path_without_atomics(tree, level, config, evidence):
    tree.remove(f"{NODES}/1")
    tree.write(Path(tree.card).parents[level] / "config", config)
    assert_only(tree, "no-pcie-atomics", evidence)


def test_a_gpu_that_kfd_skipped_when_only_root_can_see_why(tree):
    tree.remove(f"{NODES}/1")
    assert_only(tree, "gpu-unsupported-by-kfd", "KFD does not list it")
    tree.write(Path(tree.card).parent / "config", port(trees.DOWNSTREAM_PORT, 0)[:64])
    assert list(tree.diagnose()) == ["no-pcie-atomics", "gpu-unsupported-by-kfd"]


def test_a_gpu_that_works_without_atomics(tree):
    tree.add_node(1, 3, 0x73BF, 100300, link_flags=13)
    assert_only(tree, "no-pcie-atomics", "printf")


def test_a_gpu_that_is_too_old_unless_there_is_another(tree):
    tree.add_card(8, 0x515E, driver="radeon")
    assert tree.diagnose() == {}
    tree.remove(f"{NODES}/1")
    tree.write(f"{tree.card}/device", "0x6811")
    assert_only(tree, "gpu-unsupported-by-kfd", "1002:6811")


def test_the_iommu_matters_between_gpus(tree):
    tree.write("sys/class/iommu/ivhd0/uevent")
    assert tree.diagnose() == {}
    add_gpu(tree, 2, 0x73BF, 100300)
    assert_only(tree, "iommu", "2 GPUs")
    tree.write("proc/cmdline", "quiet iommu=pt")
    assert tree.diagnose() == {}


@pytest.mark.parametrize(
    ("path", "contents", "evidence"),
    [
        (
            "etc/modprobe.d/no.conf",
            "# blacklist radeon\nblacklist amdgpu",
            "no.conf says `blacklist amdgpu`",
        ),
        ("proc/cmdline", "quiet nomodeset", "has nomodeset"),
        ("proc/cmdline", "modprobe.blacklist=nouveau,amdgpu", "blacklist=nouveau,amdgpu"),
        (f"lib/modules/{KERNEL}/modules.dep", "kernel/fs/ext4.ko:", "has no amdgpu.ko"),
    ],
)
def test_a_module_that_is_kept_from_loading(tree, path, contents, evidence):
    tree.unload_driver()
    tree.write(path, contents)
    assert_only(tree, "amdgpu-not-loaded", evidence)


def test_a_module_that_secure_boot_refuses(tree):
    tree.unload_driver()
    tree.write(f"lib/modules/{KERNEL}/modules.dep", "updates/dkms/amdgpu.ko.zst:")
    tree.write(
        "sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c", b"\6\0\0\0\1"
    )
    assert_only(tree, "amdgpu-not-loaded", "Secure Boot")


def test_a_card_that_is_passed_to_a_virtual_machine(tree):
    tree.remove(f"{NODES}/1")
    tree.link(f"{tree.card}/driver", "sys/bus/pci/drivers/vfio-pci")
    assert_only(tree, "amdgpu-not-loaded", "vfio-pci holds")


def test_a_module_that_is_built_in(tree):
    tree.remove("sys/module/amdgpu/initstate")
    assert tree.diagnose() == {}


def test_a_failed_dkms_build_comes_before_the_missing_module(tree):
    tree.write("var/lib/dkms/amdgpu/6.8.5/source/dkms.conf")
    tree.write(f"var/lib/dkms/amdgpu/6.8.5/{KERNEL}/x86_64/module/amdgpu.ko.zst")
    assert tree.diagnose() == {}
    tree.unload_driver()
    tree.write("proc/sys/kernel/osrelease", "6.14.0-1-generic")
    tree.write("var/lib/dkms/amdgpu/6.8.5/build/make.log", "CC a.o\nkcl.c:7:1: error: no member")
    found = tree.diagnose()
    assert list(found) == ["dkms-build-failed", "amdgpu-not-loaded"]
    assert "kcl.c:7:1: error" in found["dkms-build-failed"]


def test_missing_firmware(tree):
    tree.remove(f"{tree.card}/driver", f"{NODES}/1", "lib/firmware/amdgpu")
    assert_only(tree, "firmware-missing", "/lib/firmware/amdgpu")


def test_the_kernels_log_names_the_missing_file(tree):
    tree.remove(f"{tree.card}/driver", f"{NODES}/1")
    tree.write(
        "dev/kmsg",
        "4,1,20,-;amdgpu 0000:03:00.0: Direct firmware load for amdgpu/x_sos.bin "
        "failed with error -2\n"
        "3,2,21,-;amdgpu 0000:03:00.0: amdgpu: Fatal error during GPU init",
    )
    assert_only(tree, "firmware-missing", "logged: amdgpu 0000:03:00.0: Direct firmware load")


def test_withdrawn_firmware(tree):
    tree.add_node(1, 3, 0x1586, 110501)
    tree.write("opt/rocm/lib/rocblas/library/TensileLibrary_lazy_gfx1151.dat")
    tree.write(f"{tree.card}/fw_version/mes_fw_version", "0x00000080")
    assert tree.diagnose() == {}
    tree.write(f"{tree.card}/fw_version/mes_fw_version", "0x00000083")
    assert_only(tree, "firmware-regression", "0x83")


@pytest.mark.parametrize("marker", [".dockerenv", "run/.containerenv", ".singularity.d/env"])
@pytest.mark.parametrize("node", ["dev/kfd", "dev/dri/renderD128"])
def test_a_container_without_a_node(tree, marker, node):
    tree.write(marker)
    assert tree.diagnose() == {}
    tree.remove(node)
    assert_only(tree, "container-missing-devices", f"no /{node}")


def test_a_job_that_is_given_some_gpus_or_none(tree):
    add_gpu(tree, 2, 0x73BF, 100300)
    tree.write(f"{NODES}/2/properties", b"")
    tree.remove("dev/dri/renderD129")
    assert tree.diagnose() == {}
    tree.write(f"{NODES}/1/properties", b"")
    assert_only(tree, "container-missing-devices", "cgroup")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can be another user")
@pytest.mark.parametrize("node", ["dev/kfd", "dev/dri/renderD128"])
@pytest.mark.parametrize(
    ("members", "evidence"), [("bob", "which ada is not in"), ("bob,ada", "since logging in")]
)
def test_a_user_outside_the_render_group(tree, node, members, evidence):
    tree.write("etc/passwd", f"ada:x:{NOBODY}:{NOBODY}::/:/bin/sh")
    tree.write("etc/group", f"render:x:993:{members}")
    tree.write(node, mode=0o660)
    os.chown(tree.root / node, 0, 993)
    assert tree.diagnose() == {}
    os.seteuid(NOBODY)
    try:
        assert_only(tree, "kfd-permission", evidence)
    finally:
        os.seteuid(0)


@pytest.mark.parametrize(
    ("variables", "is_wrong"),
    [
        ({"HIP_VISIBLE_DEVICES": "1"}, False),
        ({"HIP_VISIBLE_DEVICES": ""}, False),
        ({"ROCR_VISIBLE_DEVICES": "GPU-abc2000000000000", "HIP_VISIBLE_DEVICES": "0"}, False),
        ({"HIP_VISIBLE_DEVICES": "0", "CUDA_VISIBLE_DEVICES": "9"}, False),
        ({"ROCR_VISIBLE_DEVICES": ""}, True),
        ({"HIP_VISIBLE_DEVICES": "2"}, True),
        ({"CUDA_VISIBLE_DEVICES": "-1"}, True),
        ({"ROCR_VISIBLE_DEVICES": "1", "CUDA_VISIBLE_DEVICES": "1"}, True),
        ({"HIP_VISIBLE_DEVICES": "0,7,1"}, True),
    ],
    ids=str,
)
def test_variables_that_hide_gpus(tree, variables, is_wrong):
    add_gpu(tree, 2, 0x73BF, 100300)
    tree.environment |= variables
    assert list(tree.diagnose()) == ["visible-devices"] * is_wrong


@pytest.mark.parametrize(
    ("value", "evidence"), [("9.0.10", "claim to be gfx90a"), ("gfx1030", "not of the form")]
)
def test_a_wrong_override(tree, value, evidence):
    tree.environment["HSA_OVERRIDE_GFX_VERSION"] = value
    assert_only(tree, "wrong-gfx-override", evidence)


def test_rocblas_lacks_a_chip_until_it_is_overridden(tree):
    tree.add_node(1, 3, 0x73BF, 100301)
    assert_only(tree, "rocblas-arch-missing", "gfx1030, gfx90a, not gfx1031")
    tree.environment["HSA_OVERRIDE_GFX_VERSION"] = "10.3.0"
    assert tree.diagnose() == {}


def test_xnack_on_a_gpu_that_has_none(tree):
    tree.environment["HSA_XNACK"] = "1"
    assert_only(tree, "xnack-mismatch", "has no XNACK")
    tree.add_node(1, 3, 0x73BF, 90010)
    assert tree.diagnose() == {}


def test_the_integrated_gpu_comes_first(tree):
    add_gpu(tree, 2, 0x164E, 100306)
    assert tree.diagnose() == {}
    tree.environment["ROCR_VISIBLE_DEVICES"] = "1,0"
    assert "gfx1030 (node 1) is device 1" in tree.diagnose()["igpu-selected"]


def test_a_library_that_is_missing(tree):
    tree.remove("opt/rocm/lib/libamd_comgr.so.2")
    assert_only(tree, "rocm-library-not-found", "needs libamd_comgr.so.2")


def test_rocm_off_the_loaders_path_until_its_cache_has_it(tree):
    del tree.environment["LD_LIBRARY_PATH"]
    tree.write("etc/OpenCL/vendors/amdocl64_60204.icd", "/opt/rocm/lib/libamdocl64.so")
    assert_only(tree, "rocm-library-not-found", "not on the loader's path")
    header = struct.pack("<20sI24x4xII12x", b"glibc-ld.so.cache1.1", 1, 72 + 14, 72)
    tree.write("etc/ld.so.cache", header + b"/opt/rocm/lib/libamdhip64.so.6\0")
    assert tree.diagnose() == {}


def test_two_releases_are_harmless_until_they_mix(tree):
    tree.install("6.0.2", llvm=17)
    assert tree.diagnose() == {}
    tree.link("home/lib/libhsa-runtime64.so.1", "opt/rocm-6.0.2/lib/libhsa-runtime64.so.1")
    tree.environment["LD_LIBRARY_PATH"] = "/home/lib:/opt/rocm/lib"
    assert_only(tree, "mixed-rocm-versions", "is from ROCm 6.0")


def test_the_compiler_of_one_release_and_the_libraries_of_another(tree):
    tree.install("6.0.2", llvm=17)
    tree.environment["PATH"] = "/opt/rocm-6.0.2/bin"
    assert_only(tree, "mixed-rocm-versions", "PATH names /opt/rocm-6.0.2")


def test_a_comgr_of_another_llvm(tree):
    tree.write(
        "home/lib/libamd_comgr.so.2", library("libamd_comgr.so.2", contents=b"clang version 19.1")
    )
    tree.environment["LD_LIBRARY_PATH"] = "/home/lib:/opt/rocm/lib"
    assert_only(tree, "mixed-rocm-versions", "comgr with LLVM 19")


def test_a_missing_or_stale_icd(tree):
    tree.write("etc/OpenCL/vendors/amdocl64_50700.icd", "/opt/rocm-5.7.0/lib/libamdocl64.so")
    assert tree.diagnose() == {}
    tree.remove("etc/OpenCL/vendors/amdocl64_60204.icd")
    assert_only(
        tree, "opencl-icd-missing", "rocm-5.7.0/lib/libamdocl64.so, which the loader cannot"
    )
    tree.remove("etc/OpenCL")
    assert_only(tree, "opencl-icd-missing", "no file in /etc/OpenCL/vendors")


def test_missing_device_libraries(tree):
    tree.environment["HIP_DEVICE_LIB_PATH"] = "/gone"
    assert_only(tree, "device-libs-not-found", "HIP_DEVICE_LIB_PATH=/gone")
    del tree.environment["HIP_DEVICE_LIB_PATH"]
    tree.remove("opt/rocm/amdgcn")
    assert_only(tree, "device-libs-not-found", "no ocml.bc")


def test_a_newer_gcc_without_headers(tree):
    tree.write("usr/lib/gcc/x86_64-linux-gnu/9/crtbegin.o")
    assert tree.diagnose() == {}
    tree.write("usr/lib/gcc/x86_64-linux-gnu/14/crtbegin.o")
    assert_only(tree, "libstdcxx-headers-missing", "libstdc++-14-dev")


def test_a_cuda_wheel_is_wrong_unless_there_is_an_nvidia_card(tree):
    tree.install_torch("2.5.1+cu124", cuda="12.4")
    assert_only(tree, "wrong-wheel", "CUDA 12.4")
    tree.add_card(8, 0x2684, driver="nvidia", vendor=0x10DE)
    assert tree.diagnose() == {}


def test_a_wheels_own_runtime_in_wsl(tree):
    name = "libhsa-runtime64.so"
    wheel = tree.install_torch("2.5.1+rocm6.2", hip="6.2.41133")
    tree.write(f"{wheel}/{name}", library(name, contents=b"/dev/kfd"))
    assert tree.diagnose() == {}
    tree.unload_driver()
    tree.remove("sys/bus")
    tree.write("dev/dxg")
    tree.write(f"opt/rocm/lib/{name}.1", library(f"{name}.1", contents=b"libdxcore.so"))
    assert_only(tree, "wsl-bundled-runtime", f"torch/lib/{name}")


def test_rubbish_in_every_file_is_no_error(tree):
    for path in [
        each for each in tree.root.rglob("*") if each.is_file() and "vendor" not in each.name
    ]:
        path.write_bytes(b"\x7fELF\2\1\xff" * 9)
    assert "opencl-icd-missing" in tree.diagnose()


def test_debian_12s_hip_beside_debian_13s_comgr(rocm, debian_12_hip):
    path = f"{debian_12_hip}:{rocm.ROOT / trees.LIBRARIES}"
    notes = Machine(Host(environment={"LD_LIBRARY_PATH": path})).examine()["libraries"]
    (finding,) = findings({"libraries": notes})
    assert finding.cause.id == "mixed-rocm-versions"
    assert "HIP was built with LLVM 15" in finding.evidence[0]
    assert "but comgr with LLVM 17" in finding.evidence[0]
    assert "libamd" not in Path("/proc/self/maps").read_text()


def test_debians_own_rocm_is_in_order(rocm):
    seen = Machine(Host(rocm.ROOT, {"PATH": "/usr/bin"})).examine()
    assert [each.cause.id for each in findings(seen)] == ["no-amd-gpu"]
    described = {note.text.partition(":")[0]: note.text for note in seen["libraries"]}
    assert {"ROCr", "HIP", "comgr", "OpenCL"} <= set(described)
    assert f"LLVM {rocm.LLVM}" in described["comgr"]
    if rocm.VERSION == "5.7":  # later, ROCr holds the thunk, and HIP names no compiler
        assert "thunk" in described
        assert all("LLVM 17" in described[name] for name in ("ROCr", "HIP"))


def test_the_command_sees_the_machine_that_it_runs_on():
    command = "run", "--gpu", "gfx90a", "--", *PUMICE, "doctor", "--json"
    result = pumice(*command, environment={"HIP_VISIBLE_DEVICES": "1"})
    report = json.loads(result.stdout)
    assert result.returncode == 1
    assert report["causes"][0]["id"] == "visible-devices"
    assert report["layers"]["topology"][0]["text"].startswith("gfx90a (node 1)")
