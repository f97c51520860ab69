from pumice.driver import uapi
from tests import layouts

# Later versions of Linux have added to these, or we use only their start.
PREFIXES = {"kfd_ioctl_create_queue_args", "drm_amdgpu_info", "drm_amdgpu_info_device"}
DRM_NAMES = {"DRM_VERSION": "VERSION", "DRM_GET_CLIENT": "GET_CLIENT", "AMDGPU_INFO": "AMDGPU_INFO"}


def test_structs_and_numbers_are_linuxs(rocm):
    facts = []
    for name, structure in uapi.STRUCTS.items():
        facts += layouts.assertions(name, structure, is_whole=name not in PREFIXES)
    for name, ioctl in vars(uapi).items():
        if isinstance(ioctl, uapi.Ioctl):
            macro = f"DRM_IOCTL_{DRM_NAMES[name]}" if name in DRM_NAMES else f"AMDKFD_IOC_{name}"
            facts.append(f"({macro} & 0xFFFF) == {ioctl.request & 0xFFFF}")
    facts += [
        f"(unsigned)KFD_IOC_ALLOC_MEM_FLAGS_{each.name} == {each.value}" for each in uapi.MemoryFlag
    ]
    facts += [f"KFD_IOCTL_SVM_ATTR_{each.name} == {each.value}" for each in uapi.SvmType]
    source = layouts.program(["libdrm/amdgpu_drm.h", "linux/kfd_ioctl.h"], facts)
    assert (
        rocm.tool(
            "gcc", "-fsyntax-only", "-w", "-I/usr/include/libdrm", "-x", "c", "-", input=source
        )
        == ""
    )
