/* The stubs of each code object, in which gdb puts its breakpoints. */
#include "debug.h"

struct image {
    uint64_t base, start, end;
    char *text;
    const uint8_t *untouched; /* the stubs without gdb's breakpoints */
    uint64_t changes;         /* as they were when it was last searched for those */
    bool has_breakpoint;
    struct image *next;
};

static struct image *_Atomic images;

/* gdb has a breakpoint here. */
EXPORT __attribute__((noinline)) void pumice_debug_loaded(const char *path, void *offset,
                                                          size_t size)
{
    __asm__ volatile("" ::"r"(path), "r"(offset), "r"(size) : "memory");
}

void images_load(const char *answer, size_t size)
{
    for (const char *at = answer; at < answer + size;) {
        struct gdb_image head;
        memcpy(&head, at, sizeof head);
        /* The whole image is reserved, so that its other symbols fall on nothing else. */
        char *stubs = reserve_pages(head.text_address + head.text_size, PROT_READ | PROT_WRITE);
        memcpy(stubs + head.text_address, at + sizeof head, head.text_size);
        if (mprotect(stubs, head.text_address + head.text_size, PROT_READ | PROT_EXEC))
            fatal("cannot make code for the debugger (%s)", strerror(errno));
        struct image *image = allocate(sizeof *image);
        uint64_t start = head.base + head.text_address;
        void *untouched = memcpy(allocate(head.text_size), at + sizeof head, head.text_size);
        *image = (struct image){head.base, start, start + head.text_size, stubs,
                                untouched, ANY,   .next = images};
        images = image;
        pumice_debug_loaded(head.path, stubs, head.text_address + head.text_size);
        at += sizeof head + head.text_size;
    }
}

static struct image *image_at(uint64_t pc)
{
    struct image *image = images;
    while (image && (pc < image->start || pc >= image->end))
        image = image->next;
    return image;
}

uint64_t stub_for(uint64_t pc)
{
    const struct image *image = image_at(pc);
    return image ? (uintptr_t)image->text + (pc - image->base) : 0;
}

bool stub_is_plain(uint64_t pc)
{
    const struct image *image = image_at(pc);
    return !image || image->untouched[pc - image->start + 3] == 0xE0; /* jmp *%rax */
}

bool has_breakpoint(uint64_t start, uint64_t end)
{
    const struct image *image = image_at(start);
    return image && memcmp((void *)stub_for(start), image->untouched + (start - image->start),
                           MIN(end, image->end) - start);
}

bool image_has_breakpoint(uint64_t pc)
{
    struct image *image = image_at(pc);
    if (image && image->changes != pumice_debug.changes) {
        image->changes = pumice_debug.changes;
        image->has_breakpoint = has_breakpoint(image->start, image->end);
    }
    return image && image->has_breakpoint;
}
