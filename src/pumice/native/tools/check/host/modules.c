/* A finding's line is read from the image that its module was loaded from. A program may free that
 * at once, as CuPy does, so HIP is given a copy of one that has lines. */
#include <elf.h>

#include "calls.h"

struct image {
    long module;
    struct image *next;
    alignas(16) char bytes[];
};

LOCK(lock);
static struct image *images;

static size_t size_of(const Elf64_Ehdr *file)
{
    const Elf64_Shdr *sections = (const void *)((const char *)file + file->e_shoff);
    size_t size = file->e_shoff + file->e_shnum * sizeof *sections;
    for (size_t n = 0; n < file->e_shnum; n++)
        if (sections[n].sh_type != SHT_NOBITS)
            size = MAX(size, sections[n].sh_offset + sections[n].sh_size);
    return size;
}

static struct image *copy_of(const void *bytes)
{
    static const char lines[] = ".debug_line";
    if (!pumice_is_checking() || !bytes || strncmp(bytes, ELFMAG, SELFMAG))
        return NULL;
    size_t size = size_of(bytes);
    if (!memmem(bytes, size, lines, sizeof lines))
        return NULL;
    struct image *it = allocate(sizeof *it + size);
    memcpy(it->bytes, bytes, size);
    return it;
}

static int keep(struct image *it, const long *module, int status)
{
    if (status || !it) {
        free(it);
        return status;
    }
    HOLD(lock);
    it->module = *module;
    it->next = images;
    images = it;
    return status;
}

EXPORT int hipModuleLoadData(long *module, const void *bytes)
{
    ENTER(hipModuleLoadData, 0);
    struct image *it = copy_of(bytes);
    return call_end(&call, keep(it, module, real(module, it ? it->bytes : bytes)));
}

EXPORT int hipModuleLoadDataEx(long *module, const void *bytes, unsigned count, void *options,
                               void *values)
{
    ENTER(hipModuleLoadDataEx, 0);
    struct image *it = copy_of(bytes);
    int status = real(module, it ? it->bytes : bytes, count, options, values);
    return call_end(&call, keep(it, module, status));
}

void modules_forget(long module)
{
    HOLD(lock);
    struct image **link = &images, *it;
    while ((it = *link) && it->module != module)
        link = &it->next;
    if (it)
        *link = it->next;
    free(it);
}
