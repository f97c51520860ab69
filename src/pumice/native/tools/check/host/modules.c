/* A finding's line is read from the image that its module was loaded from. A program may free that
 * at once, as CuPy does, so the HSA runtime is given a copy of one that has lines. By then HIP has
 * taken it out of its bundle. */
#include "calls.h"

struct image {
    uint64_t reader;
    struct image *next;
    alignas(16) char bytes[];
};

static int (*real_create)(const void *bytes, size_t size, uint64_t *reader);
static int (*real_destroy)(uint64_t reader);

LOCK(lock);
static struct image *images;

static int create_reader(const void *bytes, size_t size, uint64_t *reader)
{
    static const char lines[] = ".debug_line";
    if (!current_call || !(current_call->roles & LOADS) ||
        !memmem(bytes, size, lines, sizeof lines))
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
