"""Linux's KFD and DRM interfaces: each ioctl's number and argument, under the headers' names."""

from ctypes import Structure, c_int32, c_uint32, c_uint64, sizeof
from enum import IntEnum, IntFlag
from typing import Any, NamedTuple

_TYPES = {"i32": c_int32, "u32": c_uint32, "u64": c_uint64}
STRUCTS: dict[str, Any] = {}


def _struct(name: str, members: str) -> Any:
    """`members` is in C's order: a type, then the names that have it, such as `u32 a b[4]`."""
    fields: list[tuple[str, Any]] = []
    kind: Any = None
    for word in members.split():
        if word in _TYPES:
            kind = _TYPES[word]
        else:
            member, _, length = word.rstrip("]").partition("[")
            fields.append((member, kind * int(length) if length else kind))
    STRUCTS[name] = type(name, (Structure,), {"_fields_": fields})
    return STRUCTS[name]


class Ioctl(NamedTuple):
    family: str
    number: int
    argument: Any

    @property
    def request(self) -> int:
        """As read and write. Like Linux, the driver goes by the family and the number alone."""
        return 3 << 30 | sizeof(self.argument) << 16 | ord(self.family) << 8 | self.number


def _kfd(number: int, name: str, members: str) -> Ioctl:
    return Ioctl("K", number, _struct(f"kfd_ioctl_{name}_args", members))


def _drm(number: int, name: str, members: str) -> Ioctl:
    return Ioctl("d", number, _struct(f"drm_{name}", members))


_MAPPING = "u64 handle device_ids_array_ptr u32 n_devices n_success"

GET_VERSION = _kfd(0x01, "get_version", "u32 major_version minor_version")
CREATE_QUEUE = _kfd(
    0x02,
    "create_queue",
    "u64 ring_base_address write_pointer_address read_pointer_address doorbell_offset "
    "u32 ring_size gpu_id queue_type queue_percentage queue_priority queue_id "
    "u64 eop_buffer_address eop_buffer_size ctx_save_restore_address "
    "u32 ctx_save_restore_size ctl_stack_size",
)
DESTROY_QUEUE = _kfd(0x03, "destroy_queue", "u32 queue_id pad")
SET_MEMORY_POLICY = _kfd(
    0x04,
    "set_memory_policy",
    "u64 alternate_aperture_base alternate_aperture_size "
    "u32 gpu_id default_policy alternate_policy pad",
)
GET_CLOCK_COUNTERS = _kfd(
    0x05,
    "get_clock_counters",
    "u64 gpu_clock_counter cpu_clock_counter system_clock_counter system_clock_freq u32 gpu_id pad",
)
UPDATE_QUEUE = _kfd(
    0x07,
    "update_queue",
    "u64 ring_base_address u32 queue_id ring_size queue_percentage queue_priority",
)
CREATE_EVENT = _kfd(
    0x08,
    "create_event",
    "u64 event_page_offset "
    "u32 event_trigger_data event_type auto_reset node_id event_id event_slot_index",
)
DESTROY_EVENT = _kfd(0x09, "destroy_event", "u32 event_id pad")
WAIT_EVENTS = _kfd(
    0x0C, "wait_events", "u64 events_ptr u32 num_events wait_for_all timeout wait_result"
)
SET_SCRATCH_BACKING_VA = _kfd(0x11, "set_scratch_backing_va", "u64 va_addr u32 gpu_id pad")
GET_TILE_CONFIG = _kfd(
    0x12,
    "get_tile_config",
    "u64 tile_config_ptr macro_tile_config_ptr "
    "u32 num_tile_configs num_macro_tile_configs gpu_id gb_addr_config num_banks num_ranks",
)
SET_TRAP_HANDLER = _kfd(0x13, "set_trap_handler", "u64 tba_addr tma_addr u32 gpu_id pad")
GET_PROCESS_APERTURES_NEW = _kfd(
    0x14, "get_process_apertures_new", "u64 kfd_process_device_apertures_ptr u32 num_of_nodes pad"
)
ACQUIRE_VM = _kfd(0x15, "acquire_vm", "u32 drm_fd gpu_id")
ALLOC_MEMORY_OF_GPU = _kfd(
    0x16, "alloc_memory_of_gpu", "u64 va_addr size handle mmap_offset u32 gpu_id flags"
)
FREE_MEMORY_OF_GPU = _kfd(0x17, "free_memory_of_gpu", "u64 handle")
MAP_MEMORY_TO_GPU = _kfd(0x18, "map_memory_to_gpu", _MAPPING)
UNMAP_MEMORY_FROM_GPU = _kfd(0x19, "unmap_memory_from_gpu", _MAPPING)
SET_CU_MASK = _kfd(0x1A, "set_cu_mask", "u32 queue_id num_cu_mask u64 cu_mask_ptr")
GET_DMABUF_INFO = _kfd(
    0x1C, "get_dmabuf_info", "u64 size metadata_ptr u32 metadata_size gpu_id flags dmabuf_fd"
)
IMPORT_DMABUF = _kfd(0x1D, "import_dmabuf", "u64 va_addr handle u32 gpu_id dmabuf_fd")
ALLOC_QUEUE_GWS = _kfd(0x1E, "alloc_queue_gws", "u32 queue_id num_gws first_gws pad")
SVM = _kfd(0x20, "svm", "u64 start_addr size u32 op nattr")
SET_XNACK_MODE = _kfd(0x21, "set_xnack_mode", "i32 xnack_enabled")
AVAILABLE_MEMORY = _kfd(0x23, "get_available_memory", "u64 available u32 gpu_id pad")
EXPORT_DMABUF = _kfd(0x24, "export_dmabuf", "u64 handle u32 flags dmabuf_fd")
RUNTIME_ENABLE = _kfd(0x25, "runtime_enable", "u64 r_debug u32 mode_mask capabilities_mask")
# These two are only in AMD's own build of the driver.
IPC_IMPORT_HANDLE = _kfd(
    0x80, "ipc_import_handle", "u64 handle va_addr mmap_offset u32 share_handle[4] gpu_id flags"
)
IPC_EXPORT_HANDLE = _kfd(0x81, "ipc_export_handle", "u64 handle u32 share_handle[4] gpu_id flags")

Apertures = _struct(
    "kfd_process_device_apertures",
    "u64 lds_base lds_limit scratch_base scratch_limit gpuvm_base gpuvm_limit u32 gpu_id pad",
)
SvmAttribute = _struct("kfd_ioctl_svm_attribute", "u32 type value")


class MemoryFlag(IntFlag):
    VRAM = 1 << 0
    GTT = 1 << 1
    USERPTR = 1 << 2
    DOORBELL = 1 << 3
    MMIO_REMAP = 1 << 4
    EXACT = 1 << 16  # Pumice's own, for the code of a `Device(exact=True)`
    COHERENT = 1 << 26
    PUBLIC = 1 << 29
    EXECUTABLE = 1 << 30
    WRITABLE = 1 << 31


class SvmType(IntEnum):
    PREFERRED_LOC = 0
    PREFETCH_LOC = 1
    ACCESS = 2
    ACCESS_IN_PLACE = 3
    NO_ACCESS = 4
    SET_FLAGS = 5
    CLR_FLAGS = 6
    GRANULARITY = 7


class PageFlag(IntFlag):
    READABLE = 1 << 1
    WRITEABLE = 1 << 2


QUEUE_TYPE_PM4, QUEUE_TYPE_AQL, QUEUE_TYPES_SDMA = 0, 2, (1, 3, 4)

DRM_VERSION = _drm(
    0x00,
    "version",
    "i32 version_major version_minor version_patchlevel "
    "u64 name_len name date_len date desc_len desc",
)
DRM_GET_CLIENT = _drm(0x05, "client", "i32 idx auth u64 pid uid magic iocs")
DRM_GEM_CLOSE = _drm(0x09, "gem_close", "u32 handle pad")
DRM_GET_CAP = _drm(0x0C, "get_cap", "u64 capability value")
DRM_PRIME_HANDLE_TO_FD = _drm(0x2D, "prime_handle", "u32 handle flags i32 fd")
DRM_PRIME_FD_TO_HANDLE = DRM_PRIME_HANDLE_TO_FD._replace(number=0x2E)
DRM_SYNCOBJ_CREATE = _drm(0xBF, "syncobj_create", "u32 handle flags")
DRM_SYNCOBJ_DESTROY = _drm(0xC0, "syncobj_destroy", "u32 handle pad")
DRM_SYNCOBJ_TIMELINE_WAIT = _drm(
    0xCA,
    "syncobj_timeline_wait",
    "u64 handles points timeout_nsec u32 count_handles flags first_signaled pad",
)
DRM_SYNCOBJ_QUERY = _drm(
    0xCB, "syncobj_timeline_array", "u64 handles points u32 count_handles flags"
)
AMDGPU_GEM_MMAP = _drm(0x41, "amdgpu_gem_mmap_out", "u64 addr_ptr")
AMDGPU_INFO = _drm(0x45, "amdgpu_info", "u64 return_pointer u32 return_size query")
AMDGPU_GEM_METADATA = _drm(0x46, "amdgpu_gem_metadata", "u32 handle op u64 data[35]")
AMDGPU_GEM_VA = _drm(
    0x48,
    "amdgpu_gem_va",
    "u32 handle _pad operation flags u64 va_address offset_in_bo map_size "
    "vm_timeline_point u32 vm_timeline_syncobj_out",
)
AMDGPU_GEM_OP = _drm(0x50, "amdgpu_gem_op", "u32 handle op u64 value")
GemCreateInfo = _struct("drm_amdgpu_gem_create_in", "u64 bo_size alignment domains domain_flags")
DeviceInfo = _struct(
    "drm_amdgpu_info_device",
    "u32 device_id chip_rev external_rev pci_rev family num_shader_engines "
    "num_shader_arrays_per_engine gpu_counter_freq u64 max_engine_clock max_memory_clock "
    "u32 cu_active_number cu_ao_mask cu_bitmap[16] enabled_rb_pipes_mask num_rb_pipes "
    "num_hw_gfx_contexts pcie_gen u64 ids_flags virtual_address_offset virtual_address_max "
    "u32 virtual_address_alignment pte_fragment_size gart_page_size",
)
