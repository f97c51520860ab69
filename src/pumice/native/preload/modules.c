/* The line of a fault or a finding is read from the image that its module was loaded from. HIP lets
 * a program free that at once, as CuPy does, so the HSA runtime is given a copy of one that has
 * lines. By then HIP has taken it out of its bundle. */
#include <link.h>

#include "preload.h"

struct image {
    uint64_t reader;
    struct image *next;
    alignas(16) char bytes[];
};

static int (*real_create)(const void *bytes, size_t size, uint64_t *reader);
static int (*real_destroy)(uint64_t reader);

LOCK(lock);
static struct image *images;

struct search {
    uintptr_t address;
    bool has_hip, is_linked_in;
};

static int note_library(struct dl_phdr_info *library, size_t size, void *data)
{
    (void)size;
    struct search *search = data;
    search->has_hip |= is_hip(library->dlpi_name);
    for (const ElfW(Phdr) *it = library->dlpi_phdr; it < library->dlpi_phdr + library->dlpi_phnum;
         it++)
        search->is_linked_in |= it->p_type == PT_LOAD &&
                                search->address - library->dlpi_addr - it->p_vaddr < it->p_memsz;
    return search->is_linked_in;
}

/* A copy lasts as long as its reader, which only HIP is known to keep for as long as the module.
 * dladdr would wait for another thread's constructors, which may be waiting for HIP. */
static bool may_be_freed(const void *bytes)
{
    struct search search = {(uintptr_t)bytes};
    dl_iterate_phdr(note_library, &search);
    return search.has_hip && !search.is_linked_in;
}

static int create_reader(const void *bytes, size_t size, uint64_t *reader)
{
    static const char lines[] = ".debug_line";
    if (!may_be_freed(bytes) || !memmem(bytes, size, lines, sizeof lines))
        return real_create(bytes, size, reader);
    struct image *it = allocate(sizeof *it + size);
    int status = real_create(memcpy(it->bytes, bytes, size), size, reader);
    if (status) {
        free(it);
        return status;
    }
    HOLD(lock);
    it->reader = *reader;
    it->next = images;
    images = it;
    return status;
}

static int destroy_reader(uint64_t reader)
{
    HOLD(lock);
    struct image **link = &images, *it;
    while ((it = *link) && it->reader != reader)
        link = &it->next;
    int status = real_destroy(reader);
    if (it)
        *link = it->next;
    free(it);
    return status;
}

void modules_load_runtime(void **core)
{
    WRAP(core, SLOT_hsa_code_object_reader_create_from_memory, create_reader, real_create);
    WRAP(core, SLOT_hsa_code_object_reader_destroy, destroy_reader, real_destroy);
}
