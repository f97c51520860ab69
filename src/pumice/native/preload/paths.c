/* Sends the paths of the GPU's device nodes and sysfs files into the driver's directory.
 *
 * A node there is a regular file with the sticky bit, whose size says which node it is. So it is
 * known by any descriptor and in any process, and stat shows it as the device that it stands for.
 */
#include <dirent.h>
#include <sys/sysmacros.h>

#include "paths.h"

enum { DRM_MAJOR = 226, KFD_MAJOR = 511 };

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
    {"/sys/bus/pci/drivers/amdgpu/", true},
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

bool may_be_ours(const char *path)
{
    static const char *const words[] = {"kfd", "dri", "drm", "amdgpu", "226:", "00f0:", "devices"};
    for (size_t i = 0; path && i < LENGTH(words); i++)
        if (strstr(path, words[i]))
            return true;
    return false;
}

/* The directory at which a relative path starts. */
static bool find_base(int at, char base[PATH_SIZE])
{
    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", at);
    memset(base, 0, PATH_SIZE);
    return (at == AT_FDCWD ? syscall(SYS_getcwd, base, PATH_SIZE)
                           : syscall(SYS_readlinkat, AT_FDCWD, link, base, PATH_SIZE - 1)) > 0;
}

/* The path from the root, with no dots before the name that leads into a tree, or NULL if there is
 * none such. What follows that name is kept, since it may go through links. */
static const char *spelled_plainly(int at, const char *path, char plain[PATH_SIZE])
{
    *plain = 0;
    if (*path != '/' && !find_base(at, plain))
        return NULL;
    size_t length = strcmp(plain, "/") ? strlen(plain) : 0;
    for (size_t size; *(path += strspn(path, "/")); path += size) {
        size = strcspn(path, "/");
        if (length + strlen(path) + 2 > PATH_SIZE)
            return NULL;
        if (size == 2 && !strncmp(path, "..", 2))
            while (length && plain[--length] != '/')
                continue;
        else if (size != 1 || *path != '.')
            length += sprintf(plain + length, "/%.*s", (int)size, path);
        plain[length] = 0;
        if (tree_of(plain) && tree_of(strcat(plain, path + size)))
            return plain;
    }
    return NULL;
}

const char *redirect(int at, const char *given, char buffer[PATH_SIZE])
{
    const char *directory = may_be_ours(given) ? driver_directory() : "";
    if (!*directory)
        return given;
    int error = errno;
    char plain[PATH_SIZE];
    const char *path = tree_of(given) ? given : spelled_plainly(at, given, plain);
    const struct tree *tree = tree_of(path);
    errno = error;
    if (!tree)
        return given;
    /* The program would find no GPU, and its tests would skip. */
    if (is_preloaded() && syscall(SYS_faccessat, AT_FDCWD, directory, F_OK))
        fatal("cannot reach the driver in %s (%s), so the GPU is gone", directory, strerror(errno));
    /* Of a device's files, libdrm needs only its list of nodes in order to open it. */
    const char *in_device = strstr(path, "/device/");
    start_library();
    if (tree->is_on_demand || (in_device && strncmp(in_device, "/device/drm", 11)))
        tell_driver(CONNECTION_IOCTL, (struct message){REQUEST_SYSFS}, NULL);
    errno = error;
    return snprintf(buffer, PATH_SIZE, "%s%s", directory, path) < PATH_SIZE ? buffer : given;
}

/* After realpath, so that the program sees the name that it would on a real machine. */
static char *shown(char *path)
{
    size_t length = strlen(driver_directory());
    if (!path || strncmp(path, driver_directory(), length) || !tree_of(path + length))
        return path;
    return memmove(path, path + length, strlen(path + length) + 1);
}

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

int disguise(int result, void *status)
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
#define SPARING_NODES(at, path, flags)                                                             \
    (flags & O_TRUNC && REDIRECTED_AT(at, path) != path ? flags & ~O_TRUNC : flags)

// clang-format off
#define INTERPOSE_FAMILY(n)                                                                        \
    INTERPOSE(int, open##n, (const char *path, int flags, ...),                                    \
         hidden(OPENED(AT_FDCWD, path, flags), SPARING_NODES(AT_FDCWD, path, flags),               \
                MODE_AFTER(flags)))                                                                \
    INTERPOSE(int, openat##n, (int at, const char *path, int flags, ...),                          \
         hidden(at, OPENED(at, path, flags), SPARING_NODES(at, path, flags), MODE_AFTER(flags)))   \
    INTERPOSE(int, __open##n##_2, (const char *path, int flags),                                   \
         hidden(OPENED(AT_FDCWD, path, flags), SPARING_NODES(AT_FDCWD, path, flags)))              \
    INTERPOSE(int, __openat##n##_2, (int at, const char *path, int flags),                         \
         hidden(at, OPENED(at, path, flags), SPARING_NODES(at, path, flags)))                      \
    INTERPOSE(FILE *, freopen##n, (const char *path, const char *mode, FILE *file),                \
         hidden(USED(*mode == 'r' ? USE_READ : USE_WRITE, AT_FDCWD, path), mode, file))            \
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
    INTERPOSE(int, __fxstatat##n, (int version, int at, const char *path, struct stat##n *out,     \
                                   int flags),                                                     \
         disguise(hidden ? hidden(version, at, REDIRECTED_AT(at, path), out, flags)                \
              : syscall(SYS_newfstatat, at, REDIRECTED_AT(at, path), out, flags), out))            \
    INTERPOSE(int, __fxstat##n, (int version, int fd, struct stat##n *out),                        \
         disguise(hidden ? hidden(version, fd, out) : syscall(SYS_fstat, fd, out), out))

/* Later libcs keep those only under a version, where dlsym does not look. */
#define old_stat(hidden, version, path, out, flags)                                                \
    (hidden ? hidden(version, path, out) : syscall(SYS_newfstatat, AT_FDCWD, path, out, flags))

INTERPOSE_FAMILY()
INTERPOSE_FAMILY(64)
INTERPOSE(DIR *, opendir, (const char *path), hidden(USED(USE_READ, AT_FDCWD, path)))
INTERPOSE(char *, realpath, (const char *path, char *out), shown(hidden(REDIRECTED(path), out)))
INTERPOSE(char *, __realpath_chk, (const char *path, char *out, size_t size),
     shown(hidden(REDIRECTED(path), out, size)))
INTERPOSE(char *, canonicalize_file_name, (const char *path), shown(hidden(REDIRECTED(path))))
INTERPOSE(int, chdir, (const char *path), hidden(REDIRECTED(path)))
INTERPOSE(int, access, (const char *path, int mode), hidden(PROBED(AT_FDCWD, path), mode))
INTERPOSE(int, eaccess, (const char *path, int mode), hidden(REDIRECTED(path), mode))
INTERPOSE(int, euidaccess, (const char *path, int mode), hidden(REDIRECTED(path), mode))
INTERPOSE(int, faccessat, (int at, const char *path, int mode, int flags),
     hidden(at, PROBED(at, path), mode, flags))
INTERPOSE(ssize_t, readlink, (const char *path, char *out, size_t size),
     hidden(REDIRECTED(path), out, size))
INTERPOSE(ssize_t, __readlink_chk, (const char *path, char *out, size_t size, size_t room),
     hidden(REDIRECTED(path), out, size, room))
INTERPOSE(ssize_t, readlinkat, (int at, const char *path, char *out, size_t size),
     hidden(at, REDIRECTED_AT(at, path), out, size))
INTERPOSE(ssize_t, __readlinkat_chk, (int at, const char *path, char *out, size_t size, size_t room),
     hidden(at, REDIRECTED_AT(at, path), out, size, room))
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
