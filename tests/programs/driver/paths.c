// Looks for the GPU in each way that libc offers, and prints those that fail.
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <linux/kfd_ioctl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define NODES "/sys/class/kfd/kfd/topology/nodes"
#define DRIVER "/sys/class/drm/card0/device/driver"

// What _FORTIFY_SOURCE calls.
ssize_t __readlink_chk(const char *, char *, size_t, size_t);
ssize_t __readlinkat_chk(int, const char *, char *, size_t, size_t);
int __openat_2(int, const char *, int);

static int checks, failures, devices;
static char text[256];

#define EXPECT(condition) (checks++, (condition) || (failures++, puts(#condition)))
#define IS_DRIVER(call) (memset(text, 0, sizeof text), (call) > 0 && strstr(text, "/amdgpu"))

static bool is_kfd(int fd)
{
    struct kfd_ioctl_get_version_args version = {0};
    return !syscall(SYS_ioctl, fd, AMDKFD_IOC_GET_VERSION, &version) && version.major_version == 1;
}

static int note_device(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    devices += !strcmp(path, "/dev/dri/renderD128") && !strcmp(path + place->base, "renderD128") &&
               S_ISCHR(status->st_mode);
    return 0;
}

static int note_file(const char *path, const struct stat *status, int kind)
{
    return !strcmp(path, NODES "/1/gpu_id");
}

static void walk(void)
{
    struct dirent **entries;
    glob_t found;
    EXPECT(scandir(NODES, &entries, NULL, alphasort) == 4 && !strcmp(entries[3]->d_name, "1"));
    EXPECT(scandirat(open("/sys", O_PATH), "class/kfd/kfd/topology/nodes", &entries, 0, 0) == 4);
    EXPECT(!glob("/dev/dri/renderD*", 0, NULL, &found) && found.gl_pathc == 1 &&
           !strcmp(found.gl_pathv[0], "/dev/dri/renderD128"));
    EXPECT(!glob("/sys/class/drm/card*/device/vendor", GLOB_APPEND, NULL, &found) &&
           found.gl_pathc == 2);
    EXPECT(!nftw("/dev/dri", note_device, 4, FTW_PHYS) && devices == 1);
    EXPECT(ftw(NODES, note_file, 4) == 1);
}

static void follow_links(void)
{
    EXPECT(IS_DRIVER(readlinkat(AT_FDCWD, DRIVER, text, sizeof text)));
    EXPECT(IS_DRIVER(__readlink_chk(DRIVER, text, sizeof text, sizeof text)));
    EXPECT(IS_DRIVER(__readlinkat_chk(AT_FDCWD, DRIVER, text, sizeof text, sizeof text)));
    EXPECT(!strcmp(canonicalize_file_name(NODES) ?: "",
                   "/sys/devices/virtual/kfd/kfd/topology/nodes"));
    EXPECT(!access(realpath(DRIVER, NULL) ?: "", F_OK));
}

static void start_elsewhere(void)
{
    int root = open("/", O_PATH);
    EXPECT(is_kfd(__openat_2(AT_FDCWD, "/dev/kfd", O_RDWR)));
    EXPECT(is_kfd(openat(root, "dev/kfd", O_RDWR | O_TRUNC)));
    EXPECT(is_kfd(openat(open("/dev", O_RDONLY), "kfd", O_RDWR)));
    EXPECT(is_kfd(open("//sys/.././dev//kfd", O_RDWR)));
    EXPECT(!chdir("/sys") && is_kfd(open("../dev/kfd", O_RDWR)));
    EXPECT(!chdir(NODES) && !access("1/gpu_id", R_OK));
    EXPECT(!chdir("/proc") && access("dev/kfd", F_OK) && errno == ENOENT);
    EXPECT(freopen(NODES "/1/gpu_id", "r", stdin) && getchar() != '0');
}

// Memory on a render node can only be mapped if the call reaches the driver.
static bool maps_vram(void *(*map)(void *, size_t, int, int, int, off_t))
{
    int gpu_id = 0, kfd = open("/dev/kfd", O_RDWR), render = open("/dev/dri/renderD128", O_RDWR);
    fscanf(fopen(NODES "/1/gpu_id", "r"), "%d", &gpu_id);
    char *place = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct kfd_ioctl_alloc_memory_of_gpu_args memory = {(size_t)place, 4096, .gpu_id = gpu_id,
                                                        .flags = KFD_IOC_ALLOC_MEM_FLAGS_VRAM};
    return !ioctl(kfd, AMDKFD_IOC_ALLOC_MEMORY_OF_GPU, &memory) &&
           map(place, 4096, PROT_READ, MAP_SHARED | MAP_FIXED, render, memory.mmap_offset) ==
               place &&
           !*place;
}

static void *raw_mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
    return (void *)syscall(SYS_mmap, address, size, protection, flags, fd, offset);
}

static void go_round_libc(void)
{
    struct stat status;
    struct statx extended;
    int kfd = syscall(SYS_open, "/dev/kfd", O_RDWR), ending;
    EXPECT(is_kfd(kfd) && is_kfd(syscall(SYS_openat, AT_FDCWD, "/dev/kfd", O_RDWR)));
    EXPECT(!syscall(SYS_fstat, kfd, &status) && S_ISCHR(status.st_mode));
    EXPECT(!syscall(SYS_newfstatat, kfd, "", &status, AT_EMPTY_PATH) && S_ISCHR(status.st_mode));
    EXPECT(!syscall(SYS_statx, AT_FDCWD, "/dev/kfd", 0, STATX_BASIC_STATS, &extended) &&
           S_ISCHR(extended.stx_mode));
    EXPECT(IS_DRIVER(syscall(SYS_readlink, DRIVER, text, sizeof text)));
    EXPECT(maps_vram(raw_mmap));
    EXPECT(syscall(SYS_open, "/absent", O_RDONLY) == -1 && errno == ENOENT);
    if (!syscall(SYS_fork))
        syscall(SYS_exit, 7);
    EXPECT(wait(&ending) > 0 && WEXITSTATUS(ending) == 7);

    void *libc = dlopen("libc.so.6", RTLD_LAZY);
    EXPECT(maps_vram(dlsym(libc, "mmap")) && !dlerror());
    EXPECT(dlsym(libc, "puts") == puts && !dlerror());
    EXPECT(!dlsym(libc, "pumice_open") && dlerror());
}

int main(void)
{
    walk();
    follow_links();
    start_elsewhere();
    go_round_libc();
    printf("%d checks, %d failed\n", checks, failures);
    return failures;
}
