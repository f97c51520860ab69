// Maps and unmaps virtual memory as the thunk of ROCm 7.14 does: each change to the page table
// signals the next point of a timeline, which it then waits for.
#include <amdgpu.h>
#include <amdgpu_drm.h>
#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/kfd_ioctl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>
#include <xf86drm.h>

enum { SIZE = 2 << 20 };

static int render;
static uint32_t timeline, buffer;

static int wait_for(uint64_t point, int64_t deadline)
{
    return drmSyncobjTimelineWait(render, &timeline, &point, 1, deadline,
                                  DRM_SYNCOBJ_WAIT_FLAGS_WAIT_FOR_SUBMIT, NULL);
}

// Older headers lack the later fields.
static int change(uint32_t operation, void *address, uint64_t point)
{
    struct {
        uint32_t handle, padding, operation, flags;
        uint64_t address, offset, size, point;
        uint32_t timeline, input_count;
        uint64_t inputs;
    } request = {buffer,
                 0,
                 operation,
                 AMDGPU_VM_PAGE_READABLE | AMDGPU_VM_PAGE_WRITEABLE,
                 (uintptr_t)address,
                 0,
                 SIZE,
                 point,
                 timeline};
    return drmCommandWriteRead(render, DRM_AMDGPU_GEM_VA, &request, sizeof request)
               ?: wait_for(point, INT64_MAX);
}

int main(int count, char **arguments)
{
    int kfd = open("/dev/kfd", O_RDWR);
    uint32_t major, minor;
    amdgpu_device_handle device;
    assert(!amdgpu_device_initialize(drmOpenRender(128), &major, &minor, &device));
    render = amdgpu_device_get_fd(device);
    uint64_t value;
    assert(!drmGetCap(render, DRM_CAP_SYNCOBJ_TIMELINE, &value) && value);
    assert(!drmSyncobjCreate(render, 0, &timeline) && timeline);

    struct kfd_process_device_apertures gpu;
    struct kfd_ioctl_get_process_apertures_new_args gpus = {(uintptr_t)&gpu, 1};
    assert(!drmIoctl(kfd, AMDKFD_IOC_GET_PROCESS_APERTURES_NEW, &gpus));
    struct kfd_ioctl_alloc_memory_of_gpu_args memory = {
        .size = SIZE, .gpu_id = gpu.gpu_id, .flags = KFD_IOC_ALLOC_MEM_FLAGS_VRAM};
    assert(!drmIoctl(kfd, AMDKFD_IOC_ALLOC_MEMORY_OF_GPU, &memory));
    struct kfd_ioctl_export_dmabuf_args exported = {memory.handle};
    assert(!drmIoctl(kfd, AMDKFD_IOC_EXPORT_DMABUF, &exported));
    assert(!drmPrimeFDToHandle(render, exported.dmabuf_fd, &buffer));
    struct kfd_ioctl_free_memory_of_gpu_args freed = {memory.handle}; // DRM's handle keeps it
    assert(!close(exported.dmabuf_fd) && !drmIoctl(kfd, AMDKFD_IOC_FREE_MEMORY_OF_GPU, &freed));

    int *first = mmap(NULL, 2 * SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    int *second = first + SIZE / sizeof(int);
    assert(wait_for(1, 0) == -ETIME);
    assert(!change(AMDGPU_VA_OP_MAP, first, 1));
    *first = 42;
    assert(!change(AMDGPU_VA_OP_UNMAP, first, 2) && !change(AMDGPU_VA_OP_MAP, second, 3));
    assert(!drmSyncobjQuery(render, &timeline, &value, 1) && wait_for(4, 0) == -ETIME);
    printf("%d at point %d\n", *second, (int)value);

    assert(!drmSyncobjDestroy(render, timeline));
    assert(change(AMDGPU_VA_OP_UNMAP, second, 4) == -ENOENT && *second == 42);
}
