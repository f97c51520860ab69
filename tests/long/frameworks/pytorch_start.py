"""What `torch.cuda` asks of amdsmi, against what HIP says of the same GPUs."""

import ctypes

import amdsmi

MIB, PROCESSORS = 1 << 20, 63  # hipDeviceAttributeMultiprocessorCount
hip, number = ctypes.CDLL("libamdhip64.so.7"), ctypes.c_int()

# PyTorch counts the GPUs before it starts HIP, so that it can still fork.
amdsmi.amdsmi_init()
handles = amdsmi.amdsmi_get_processor_handles()
assert hip.hipGetDeviceCount(ctypes.byref(number)) == 0
assert len(handles) == number.value

for handle in handles:
    index = amdsmi.amdsmi_get_gpu_enumeration_info(handle)["hip_id"]
    chip, uuid = amdsmi.amdsmi_get_gpu_asic_info(handle), ctypes.create_string_buffer(16)
    assert hip.hipDeviceGetUuid(uuid, index) == 0
    assert chip["asic_serial"][2:].lower() == uuid.raw.decode()  # for HIP_VISIBLE_DEVICES
    assert hip.hipDeviceGetAttribute(ctypes.byref(number), PROCESSORS, index) == 0
    assert chip["num_compute_units"] == number.value

    before = amdsmi.amdsmi_get_gpu_vram_usage(handle)["vram_used"]
    assert hip.hipSetDevice(index) == 0
    assert hip.hipMalloc(ctypes.byref(ctypes.c_void_p()), ctypes.c_size_t(100 * MIB)) == 0
    assert amdsmi.amdsmi_get_gpu_vram_usage(handle)["vram_used"] - before == 100
    print(chip["target_graphics_version"], chip["num_compute_units"])
