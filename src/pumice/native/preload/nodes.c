/* ioctl and mmap on the device nodes. Events stay in this process; the rest is the driver's. */
#include <sys/ioctl.h>

#include "abi/kfd.h"
#include "preload.h"

enum { KFD_IOCTLS = 'K', DRM_IOCTLS = 'd' };

/* Or one thread's old news of unmapping could follow, and undo, another's call for the address. */
LOCK(in_order);

static struct reply ask_ioctl(int node, uint32_t request, const void *in, size_t size)
{
    struct message message = {REQUEST_IOCTL, node, .address = request, .length = size};
    struct extent range = {0};
    if (node == KFD_NODE && _IOC_NR(request) == KFD_SVM)
        memcpy(&range, in, MIN(size, sizeof range));
    if (range.size && msync((void *)range.address, range.size, MS_ASYNC))
        return (struct reply){errno == ENOMEM ? -EFAULT : -errno};
    if (range.size)
        unmapped_settle();
    pthread_mutex_lock(&in_order);
    unmapped_tell_driver();
    struct reply reply = ask_driver(CONNECTION_IOCTL, message, in);
    pthread_mutex_unlock(&in_order);
    if (range.size && !reply.result)
        pages_watch(range.address, range.size);
    return reply;
}

static int forward(int node, uint32_t request, void *argument)
{
    char in[_IOC_SIZE(request) + 1];
    size_t size = _IOC_DIR(request) & _IOC_WRITE ? _IOC_SIZE(request) : 0;
    if (copy_from_user(in, (uintptr_t)argument, size))
        return -EFAULT;
    struct reply reply = ask_ioctl(node, request, in, size);
    int error = copy_to_user((uintptr_t)argument, reply.data, reply.length);
    free(reply.data);
    return error ? error : reply.result;
}

static int node_ioctl(int node, uint32_t request, void *argument)
{
    start_library();
    bool is_event = node == KFD_NODE && is_event_ioctl(_IOC_NR(request));
    if (node == KFD_NODE && _IOC_NR(request) == KFD_ACQUIRE_VM)
        pages_check_room();
    pool_expect_work(); /* ROCr's own submissions ring no doorbell that we can hear */
    int result =
        is_event ? event_ioctl(_IOC_NR(request), argument) : forward(node, request, argument);
    if (result < 0)
        errno = -result;
    return result < 0 ? -1 : result;
}

EXPORT int pumice_ioctl(int fd, unsigned long request, void *argument)
{
    int node =
        _IOC_TYPE(request) == KFD_IOCTLS || _IOC_TYPE(request) == DRM_IOCTLS ? node_of(fd) : 0;
    return node ? node_ioctl(node, request, argument) : REAL(ioctl)(fd, request, argument);
}

EXPORT int ioctl(int fd, unsigned long request, ...)
{
    va_list rest;
    va_start(rest, request);
    void *argument = va_arg(rest, void *);
    va_end(rest);
    if (_IOC_TYPE(request) == KFD_IOCTLS && _IOC_NR(request) == KFD_CREATE_QUEUE && node_of(fd)) {
        start_tools();
        OBSERVE(foreign_queue_created);
    }
    return pumice_ioctl(fd, request, argument);
}

/* An allocator calls mmap before dlsym can work, so until then it is the system call. */
static void *system_mmap(void *address, size_t size, int protection, int flags, int fd,
                         off_t offset)
{
    return (void *)syscall(SYS_mmap, address, size, protection, flags, fd, offset);
}

static int system_munmap(void *address, size_t size)
{
    return syscall(SYS_munmap, address, size);
}

static __typeof__(&mmap) real_mmap = system_mmap;
static __typeof__(&munmap) real_munmap = system_munmap;

__attribute__((constructor)) static void find_mmap(void)
{
    real_mmap = REAL(mmap);
    real_munmap = REAL(munmap);
}

/* The GPU uses the process's own mapping, so that is accessible whatever was asked for. */
static void *map_node(int node, void *address, size_t size, int flags, off_t offset)
{
    start_library();
    void *fixed = flags & MAP_FIXED ? address : NULL;
    struct message message = {REQUEST_MMAP, node, offset, size, .length = sizeof fixed};
    struct reply reply = ask_driver(CONNECTION_IOCTL, message, &fixed);
    free(reply.data);
    if (reply.result) {
        errno = -reply.result;
        return MAP_FAILED;
    }
    void *memory = view_create(address, size, flags, reply.file);
    if (reply.file >= 0)
        close(reply.file);
    return memory;
}

EXPORT int munmap(void *address, size_t size)
{
    if ((uintptr_t)address % PAGE == 0)
        unmapped_note((uintptr_t)address, size);
    return real_munmap(address, size);
}

EXPORT void *mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
    int node = flags & MAP_ANONYMOUS ? 0 : node_of(fd);
    if (node)
        return map_node(node, address, size, flags, offset);
    if (observer.address_for && !address && flags & MAP_ANONYMOUS &&
        !(flags & (MAP_FIXED | MAP_32BIT)))
        address = observer.address_for(size, protection);
    return IF_SET(backend.reserve, address, size, protection, flags, __builtin_return_address(0))
               ?: real_mmap(address, size, protection, flags, fd, offset);
}

EXPORT void *mremap(void *address, size_t size, size_t new_size, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    void *wanted = flags & MREMAP_FIXED ? va_arg(rest, void *) : NULL;
    va_end(rest);
    void *moved = (void *)syscall(SYS_mremap, address, size, new_size, flags, wanted);
    size_t kept = moved == address ? (new_size + PAGE - 1) & -PAGE : 0;
    if (moved != MAP_FAILED && kept < size)
        unmapped_note((uintptr_t)address + kept, size - kept);
    return moved;
}

#define ALIAS(name, of) EXPORT __typeof__(of) name __attribute__((alias(#of)))
ALIAS(mmap64, mmap);
/* With pumice_attach, pumice_open and pumice_ioctl, these serve a client that does not preload the
 * library. */
ALIAS(pumice_mmap, mmap);
ALIAS(pumice_munmap, munmap);
