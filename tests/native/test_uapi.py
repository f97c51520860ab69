from pumice.native import uapi
from tests import layouts

# Later versions of Linux have added to these, or we use only their start.
PREFIXES = {"kfd_ioctl_create_queue_args", "drm_amdgpu_info", "drm_amdgpu_info_device"}
PREFIXES |= {"drm_amdgpu_gem_va", "drm_syncobj_timeline_wait"}
# No released Linux has these, so tests/driver/test_load.py tries them on the thunk instead.
AMDS_OWN = {"IPC_IMPORT_HANDLE", "IPC_EXPORT_HANDLE"}


def test_structs_and_numbers_are_linuxs(rocm):
    """Debian 13's GEM_VA has no timeline yet."""
    facts = []
    for name, structure in uapi.STRUCTS.items():
        if "_ipc_" not in name and (name, rocm.VERSION) != ("drm_amdgpu_gem_va", "5.7"):
            facts += layouts.assertions(name, structure, is_whole=name not in PREFIXES)
    for name, ioctl in vars(uapi).items():
        if isinstance(ioctl, uapi.Ioctl) and name not in AMDS_OWN:
            prefix = "DRM_IOCTL" if ioctl.family == "d" else "AMDKFD_IOC"
            macro = f"{prefix}_{name.removeprefix('DRM_')}"
            facts.append(f"({macro} & 0xFFFF) == {ioctl.request & 0xFFFF}")
    facts += [
        f"(unsigned)KFD_IOC_ALLOC_MEM_FLAGS_{each.name} == {each.value}"
        for each in uapi.MemoryFlag
        if each is not uapi.MemoryFlag.EXACT
    ]
    facts += [f"KFD_IOCTL_SVM_ATTR_{each.name} == {each.value}" for each in uapi.SvmType]
    facts += [f"AMDGPU_VM_PAGE_{each.name} == {each.value}" for each in uapi.PageFlag]
    source = layouts.program(["libdrm/amdgpu_drm.h", "linux/kfd_ioctl.h"], facts)
    assert (
        rocm.tool(
            "gcc", "-fsyntax-only", "-w", "-I/usr/include/libdrm", "-x", "c", "-", input=source
        )
        == ""
    )
