/* Where the driver is, and how this library came to be in the process. */
#include "client.h"

static char directory[512];
static const char *library; /* if it was preloaded */

/* For a client that loads this library itself, and has started a driver. */
EXPORT void pumice_attach(const char *path)
{
    snprintf(directory, sizeof directory, "%s", path);
}

/* Early, because a program may clear its environment. */
__attribute__((constructor)) static void find_driver(void)
{
    const char *path = getenv("PUMICE_DRIVER");
    const char *libraries = getenv("LD_PRELOAD");
    Dl_info self;
    if (path && *path && libraries && strstr(libraries, "libpumice") && dladdr(directory, &self))
        library = self.dli_fname;
    if (path && !directory[0])
        pumice_attach(path);
}

const char *driver_directory(void)
{
    if (!directory[0]) /* another library's constructor may be the caller */
        find_driver();
    return directory;
}

bool is_preloaded(void)
{
    return *driver_directory() && library;
}

const char *preloaded_path(void)
{
    return library;
}
