/* ioctl and mmap on the device nodes. Events are handled in this process; the rest is the driver's.
 */
#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "gpu.h"

enum { KFD_IOCTLS = 'K', DRM_IOCTLS = 'd', HUGE_PAGE = 2 << 20 };

static int forward(int node, uint32_t request, void *argument)
{
    char in[_IOC_SIZE(request) + 1];
    size_t size = _IOC_DIR(request) & _IOC_WRITE ? _IOC_SIZE(request) : 0;
    if (copy_from_user(in, (uintptr_t)argument, size))
        return -EFAULT;
    struct message message = {REQUEST_IOCTL, node, .address = request, .length = size};
    struct reply reply = ask_driver(LINE_IOCTL, message, in);
    int error = copy_to_user((uintptr_t)argument, reply.data, reply.length);
    free(reply.data);
    return error ? error : reply.result;
}

static int node_ioctl(int node, uint32_t request, void *argument)
{
    bool is_event = node == KFD_NODE && is_event_ioctl(_IOC_NR(request));
    pool_expect_work(); /* ROCr's own submissions ring no bell that we can hear */
    int result =
        is_event ? event_ioctl(_IOC_NR(request), argument) : forward(node, request, argument);
    if (result < 0)
        errno = -result;
    return result < 0 ? -1 : result;
}

EXPORT int ioctl(int fd, unsigned long request, ...)
{
    va_list rest;
    va_start(rest, request);
    void *argument = va_arg(rest, void *);
    va_end(rest);
    int node =
        _IOC_TYPE(request) == KFD_IOCTLS || _IOC_TYPE(request) == DRM_IOCTLS ? node_of(fd) : 0;
    return node ? node_ioctl(node, request, argument) : REAL(ioctl)(fd, request, argument);
}

/* An allocator calls mmap before dlsym can work, so until then it is the system call. */
static void *system_mmap(void *address, size_t size, int protection, int flags, int fd,
                         off_t offset)
{
    return (void *)syscall(SYS_mmap, address, size, protection, flags, fd, offset);
}

static __typeof__(&mmap) real_mmap = system_mmap;

__attribute__((constructor)) static void find_mmap(void)
{
    real_mmap = REAL(mmap);
}

/* The GPU uses the process's own mapping, so that is accessible whatever was asked for. It is
 * private memory, since only that gets huge pages by default. */
static void *map_node(int node, void *address, size_t size, int flags, off_t offset)
{
    struct message message = {REQUEST_MMAP, node, .address = offset, .size = size};
    struct reply reply = ask_driver(LINE_IOCTL, message, NULL);
    free(reply.data);
    if (reply.result) {
        errno = -reply.result;
        return MAP_FAILED;
    }
    flags = (flags & MAP_FIXED) | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    void *memory = real_mmap(address, size, PROT_READ | PROT_WRITE, flags, -1, 0);
    if (memory != MAP_FAILED && size >= HUGE_PAGE)
        madvise(memory, size, MADV_HUGEPAGE);
    return memory;
}

EXPORT void *mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
    int node = flags & MAP_ANONYMOUS ? 0 : node_of(fd);
    if (node)
        return map_node(node, address, size, flags, offset);
    return real_mmap(address, size, protection, flags, fd, offset);
}

#define ALIAS(name, of) EXPORT __typeof__(of) name __attribute__((alias(#of)))
ALIAS(mmap64, mmap);
/* With pumice_attach and pumice_open, these serve a client that does not preload the library. */
ALIAS(pumice_ioctl, ioctl);
ALIAS(pumice_mmap, mmap);
