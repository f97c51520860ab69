/* Sends the paths of the GPU's device nodes and sysfs files into the driver's directory.
 *
 * A node there is a regular file with the sticky bit, whose size says which node it is. So it is
 * known by any descriptor and in any process, and stat shows it as the device that it stands for.
 */
#include <dirent.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "preload.h"

enum { DRM_MAJOR = 226, KFD_MAJOR = 511, PATH_SIZE = 1024 };

/* Our GPUs have a PCI domain of their own, so that they hide none of the machine's devices. */
static const struct tree {
    const char *prefix; /* a directory if it ends in a slash */
    bool is_on_demand;  /* only management tools read it, and the driver writes it for them */
    bool is_listing;    /* the directory alone, and nothing in it */
} trees[] = {
    {"/dev/kfd/"},
    {"/dev/dri/"},
    {"/sys/class/kfd/kfd/proc/", true},
    {"/sys/class/kfd/"},
    {"/sys/devices/virtual/kfd/"},
    {"/sys/module/amdgpu/version/", true},
    {"/sys/module/amdgpu/"},
    {"/sys/dev/char/226:"},
    {"/sys/class/drm/", true},
    {"/sys/bus/pci/devices/00f0:", true},
    {"/sys/bus/pci/devices/", true, true},
    {"/sys/devices/pci00f0:", true},
};

static const struct tree *tree_of(const char *path)
{
    if (!path || (strncmp(path, "/dev/", 5) && strncmp(path, "/sys/", 5)))
        return NULL;
    for (const struct tree *tree = trees; tree < trees + LENGTH(trees); tree++) {
        size_t last = strlen(tree->prefix) - 1;
        if (strncmp(path, tree->prefix, last))
            continue;
        if (!path[last] ? tree->prefix[last] == '/'
                        : path[last] == tree->prefix[last] && !(tree->is_listing && path[last + 1]))
            return tree;
    }
    return NULL;
}

static const char *redirect(const char *path, char *buffer)
{
    const struct tree *tree = tree_of(path);
    const char *directory = tree ? driver_directory() : "";
    if (!*directory)
        return path;
    int error = errno;
    /* The program would find no GPU, and its tests would skip. */
    if (is_preloaded() && syscall(SYS_faccessat, AT_FDCWD, directory, F_OK))
        fatal("cannot reach the driver in %s (%s), so the GPU is gone", directory, strerror(errno));
    /* Of a device's files, libdrm needs only its list of nodes in order to open it. */
    const char *in_device = strstr(path, "/device/");
    start_library();
    if (tree->is_on_demand || (in_device && strncmp(in_device, "/device/drm", 11)))
        tell_driver(CONNECTION_IOCTL, (struct message){REQUEST_SYSFS}, NULL);
    errno = error;
    return snprintf(buffer, PATH_SIZE, "%s%s", directory, path) < PATH_SIZE ? buffer : path;
}

#define USED(use, at, path) (note_use(use, at, path), redirect(path, __builtin_alloca(PATH_SIZE)))
#define REDIRECTED(path) redirect(path, __builtin_alloca(PATH_SIZE))
#define PROBED(at, path) USED(USE_PROBE, at, path)
#define OPENED(at, path, flags) USED(use_of(flags), at, path)

static enum use use_of(int flags)
{
    if (flags & O_PATH)
        return USE_PROBE;
    return flags & (O_WRONLY | O_TRUNC | O_EXCL) ? USE_WRITE : USE_READ;
}

static int node_with(mode_t mode, off_t size, ino_t inode)
{
    if (!S_ISREG(mode) || !(mode & S_ISVTX) || size > 255 || !*driver_directory())
        return 0;
    char path[PATH_SIZE];
    if (size == KFD_NODE)
        snprintf(path, sizeof path, "%s/dev/kfd", driver_directory());
    else
        snprintf(path, sizeof path, "%s/dev/dri/renderD%d", driver_directory(), (int)size);
    struct stat node;
    return !syscall(SYS_newfstatat, AT_FDCWD, path, &node, 0) && node.st_ino == inode ? size : 0;
}

int node_of(int fd)
{
    struct stat file;
    return syscall(SYS_fstat, fd, &file) ? 0 : node_with(file.st_mode, file.st_size, file.st_ino);
}

static dev_t device_number(int node)
{
    return node == KFD_NODE ? makedev(KFD_MAJOR, 0) : makedev(DRM_MAJOR, node);
}

static int disguise(int result, void *status)
{
    struct stat *file = status; /* stat64 is the same on a 64-bit host */
    int node = result ? 0 : node_with(file->st_mode, file->st_size, file->st_ino);
    if (node) {
        file->st_mode = S_IFCHR | 0666;
        file->st_size = 0;
        file->st_rdev = device_number(node);
    }
    return result;
}

#define MODE_AFTER(flags)                                                                          \
    ({                                                                                             \
        va_list rest;                                                                              \
        va_start(rest, flags);                                                                     \
        mode_t mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, int) : 0; \
        va_end(rest);                                                                              \
        mode;                                                                                      \
    })
#define SPARING_NODES(path, flags) (tree_of(path) ? flags & ~O_TRUNC : flags)

/* Defines `name`, which returns `call`; there `hidden` is the function that it hides. */
#define INTERPOSE(type, name, parameters, call)                                                    \
    EXPORT type name parameters;                                                                   \
    type name parameters                                                                           \
    {                                                                                              \
        __typeof__(&name) hidden = REAL(name);                                                     \
        return call;                                                                               \
    }

// clang-format off
#define INTERPOSE_FAMILY(n)                                                                        \
    INTERPOSE(int, open##n, (const char *path, int flags, ...),                                    \
         hidden(OPENED(AT_FDCWD, path, flags), SPARING_NODES(path, flags), MODE_AFTER(flags)))     \
    INTERPOSE(int, openat##n, (int at, const char *path, int flags, ...),                          \
         hidden(at, OPENED(at, path, flags), SPARING_NODES(path, flags), MODE_AFTER(flags)))       \
    INTERPOSE(int, __open##n##_2, (const char *path, int flags),                                   \
         hidden(OPENED(AT_FDCWD, path, flags), SPARING_NODES(path, flags)))                        \
    INTERPOSE(FILE *, fopen##n, (const char *path, const char *mode),                              \
         hidden(USED(*mode == 'r' ? USE_READ : USE_WRITE, AT_FDCWD, path), mode))                  \
    INTERPOSE(int, stat##n, (const char *path, struct stat##n *out),                               \
         disguise(hidden(PROBED(AT_FDCWD, path), out), out))                                       \
    INTERPOSE(int, lstat##n, (const char *path, struct stat##n *out),                              \
         disguise(hidden(PROBED(AT_FDCWD, path), out), out))                                       \
    INTERPOSE(int, fstat##n, (int fd, struct stat##n *out), disguise(hidden(fd, out), out))        \
    INTERPOSE(int, fstatat##n, (int at, const char *path, struct stat##n *out, int flags),         \
         disguise(hidden(at, PROBED(at, path), out, flags), out))                                  \
    /* Programs built against glibc before 2.33 call these instead. */                             \
    INTERPOSE(int, __xstat##n, (int version, const char *path, struct stat##n *out),               \
         disguise(old_stat(hidden, version, REDIRECTED(path), out, 0), out))                       \
    INTERPOSE(int, __lxstat##n, (int version, const char *path, struct stat##n *out),              \
         disguise(old_stat(hidden, version, REDIRECTED(path), out, AT_SYMLINK_NOFOLLOW), out))     \
    INTERPOSE(int, __fxstat##n, (int version, int fd, struct stat##n *out),                        \
         disguise(hidden ? hidden(version, fd, out) : syscall(SYS_fstat, fd, out), out))

/* Later libcs keep those only under a version, where dlsym does not look. */
#define old_stat(hidden, version, path, out, flags)                                                \
    (hidden ? hidden(version, path, out) : syscall(SYS_newfstatat, AT_FDCWD, path, out, flags))

INTERPOSE_FAMILY()
INTERPOSE_FAMILY(64)
INTERPOSE(DIR *, opendir, (const char *path), hidden(USED(USE_READ, AT_FDCWD, path)))
INTERPOSE(char *, realpath, (const char *path, char *out), hidden(REDIRECTED(path), out))
INTERPOSE(char *, __realpath_chk, (const char *path, char *out, size_t size),
     hidden(REDIRECTED(path), out, size))
INTERPOSE(int, access, (const char *path, int mode), hidden(PROBED(AT_FDCWD, path), mode))
INTERPOSE(int, eaccess, (const char *path, int mode), hidden(REDIRECTED(path), mode))
INTERPOSE(int, euidaccess, (const char *path, int mode), hidden(REDIRECTED(path), mode))
INTERPOSE(int, faccessat, (int at, const char *path, int mode, int flags),
     hidden(at, PROBED(at, path), mode, flags))
INTERPOSE(ssize_t, readlink, (const char *path, char *out, size_t size),
     hidden(REDIRECTED(path), out, size))
INTERPOSE(ssize_t, getxattr, (const char *path, const char *name, void *out, size_t size),
     hidden(REDIRECTED(path), name, out, size))
INTERPOSE(ssize_t, lgetxattr, (const char *path, const char *name, void *out, size_t size),
     hidden(REDIRECTED(path), name, out, size))
INTERPOSE(ssize_t, listxattr, (const char *path, char *out, size_t size),
     hidden(REDIRECTED(path), out, size))
INTERPOSE(ssize_t, llistxattr, (const char *path, char *out, size_t size),
     hidden(REDIRECTED(path), out, size))
// clang-format on

EXPORT int statx(int at, const char *path, int flags, unsigned mask, struct statx *out)
{
    int result = REAL(statx)(at, PROBED(at, path), flags, mask, out);
    int node = result ? 0 : node_with(out->stx_mode, out->stx_size, out->stx_ino);
    if (node) {
        out->stx_mode = S_IFCHR | 0666;
        out->stx_size = 0;
        out->stx_rdev_major = major(device_number(node));
        out->stx_rdev_minor = minor(device_number(node));
    }
    return result;
}

EXPORT int pumice_open(const char *path, int flags)
{
    return syscall(SYS_openat, AT_FDCWD, REDIRECTED(path), flags);
}
