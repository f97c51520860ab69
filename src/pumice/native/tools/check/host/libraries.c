/* Finding the function that a call of HIP would have reached without us. A process may have two
 * versions of HIP, each opened for its own clients, and one must not get the other's handles. */
#include <link.h>

#include "calls.h"

bool is_hip(const char *path)
{
    return strstr(strrchr(path, '/') ?: path, "libamdhip64");
}

static int note_path(struct dl_phdr_info *library, size_t size, void *path)
{
    (void)size;
    if (is_hip(library->dlpi_name))
        *(const char **)path = library->dlpi_name;
    return *(const char **)path != NULL;
}

void *hip_library(void)
{
    static void *_Atomic library;
    const char *path = NULL;
    if (!library && dl_iterate_phdr(note_path, &path))
        library = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
    return library;
}

bool hip_is_loaded(void)
{
    return hip_library();
}

struct census {
    unsigned long long loads;
    unsigned hips;
};

static _Atomic unsigned long long loads_with_one_hip;

static int count_hips(struct dl_phdr_info *library, size_t size, void *data)
{
    (void)size;
    struct census *census = data;
    census->loads = library->dlpi_adds;
    census->hips += is_hip(library->dlpi_name);
    return census->loads == loads_with_one_hip || census->hips > 1;
}

static bool has_several_hips(void)
{
    struct census census = {0};
    dl_iterate_phdr(count_hips, &census);
    if (census.hips <= 1)
        loads_with_one_hip = census.loads;
    return census.hips > 1;
}

static bool is_in_a_later_hip(void *function, const char *name)
{
    Dl_info place;
    return function && has_several_hips() && dladdr(function, &place) && is_hip(place.dli_fname) &&
           function != real_dlsym(hip_library(), name);
}

/* Among the libraries that the caller's own is linked with. */
static void *find_for(const void *caller, const char *name)
{
    Dl_info place;
    void *library =
        dladdr(caller, &place) ? dlopen(place.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    if (!library)
        return NULL;
    void *found = real_dlsym(library, name);
    dlclose(library);
    return found;
}

/* HIP may have been opened privately. A library that stands in for it, or before it, calls us again
 * when it means HIP itself. */
void *hip_find(const char *name, const void *caller, void *_Atomic found[2])
{
    if (!found[0] && !found[1]) {
        void *next = real_dlsym(RTLD_NEXT, name);
        found[0] = is_in_a_later_hip(next, name) ? NULL : next;
    }
    if (found[0] && !(current_call && !strcmp(current_call->name, name)))
        return found[0];
    void *callers = has_several_hips() ? find_for(caller, name) : NULL;
    if (is_in_a_later_hip(callers, name))
        return callers;
    if (!found[1] && !(hip_library() && (found[1] = real_dlsym(hip_library(), name))))
        fatal("%s was called, but no HIP that has it is loaded", name);
    return found[1];
}
