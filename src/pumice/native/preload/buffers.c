/* A system call on memory that the checker has closed does not trap but fails. So libc's functions
 * that pass a buffer on open it first. cases.c has fwrite. */
#include <sys/socket.h>
#include <sys/uio.h>

#include "preload.h"

#define OPENS(result, name, parameters, arguments, size, is_write)                                 \
    EXPORT result name parameters                                                                  \
    {                                                                                              \
        guards_open(buffer, size, is_write, __builtin_return_address(0));                          \
        return REAL(name) arguments;                                                               \
    }
// clang-format off
OPENS(ssize_t, read, (int fd, void *buffer, size_t size), (fd, buffer, size), size, true)
OPENS(ssize_t, write, (int fd, const void *buffer, size_t size), (fd, buffer, size), size, false)
OPENS(ssize_t, pread, (int fd, void *buffer, size_t size, off_t at), (fd, buffer, size, at), size, true)
OPENS(ssize_t, pread64, (int fd, void *buffer, size_t size, off_t at), (fd, buffer, size, at), size, true)
OPENS(ssize_t, pwrite, (int fd, const void *buffer, size_t size, off_t at), (fd, buffer, size, at), size, false)
OPENS(ssize_t, pwrite64, (int fd, const void *buffer, size_t size, off_t at), (fd, buffer, size, at), size, false)
OPENS(ssize_t, recv, (int fd, void *buffer, size_t size, int flags), (fd, buffer, size, flags), size, true)
OPENS(ssize_t, send, (int fd, const void *buffer, size_t size, int flags), (fd, buffer, size, flags), size, false)
OPENS(size_t, fread, (void *buffer, size_t size, size_t count, FILE *file), (buffer, size, count, file), size * count, true)
// clang-format on

/* C++'s streams write with this. */
EXPORT ssize_t writev(int fd, const struct iovec *parts, int count)
{
    for (int n = 0; parts && n < count; n++)
        guards_open(parts[n].iov_base, parts[n].iov_len, false, __builtin_return_address(0));
    return REAL(writev)(fd, parts, count);
}
