/* A library that is opened with RTLD_DEEPBIND, as Julia opens all, finds libc's functions before
 * ours, and so no GPU. Once it is relocated, its references to those are pointed here. */
#include <link.h>

#include "preload.h"

struct binding {
    void *root; /* the handle whose scope the libraries search first */
    struct link_map **seen;
    size_t seen_count;
};

static struct link_map *library_at(const void *address)
{
    Dl_info place;
    struct link_map *library;
    return dladdr1(address, &place, (void **)&library, RTLD_DL_LINKMAP) ? library : NULL;
}

static uint64_t dynamic_value(const struct link_map *library, int64_t tag)
{
    const ElfW(Dyn) *entry = library->l_ld;
    while (entry->d_tag != DT_NULL && entry->d_tag != tag)
        entry++;
    return entry->d_tag == tag ? entry->d_un.d_val : 0;
}

/* The loader has added the base already, unless the dynamic section is read-only. */
static void *dynamic_table(const struct link_map *library, int64_t tag)
{
    uint64_t value = dynamic_value(library, tag);
    return (void *)(value < library->l_addr ? value + library->l_addr : value);
}

/* The slot may have been made read-only after relocation. */
static void overwrite(void **slot, void *value)
{
    void *page = (void *)((uintptr_t)slot & -PAGE);
    if (!copy_to_user((uintptr_t)slot, &value, sizeof value))
        return;
    if (mprotect(page, PAGE, PROT_READ | PROT_WRITE))
        fatal("cannot show the GPU to a library that was opened with RTLD_DEEPBIND");
    *slot = value;
    mprotect(page, PAGE, PROT_READ);
}

/* A function that the library's own scope takes from elsewhere than we would is left alone. */
static void rebind_table(const struct binding *binding, const struct link_map *library,
                         int64_t table_tag, int64_t size_tag)
{
    const ElfW(Sym) *symbols = dynamic_table(library, DT_SYMTAB);
    const char *names = dynamic_table(library, DT_STRTAB);
    const ElfW(Rela) *entry = dynamic_table(library, table_tag);
    for (size_t left = dynamic_value(library, size_tag) / sizeof *entry; left; left--, entry++) {
        const ElfW(Sym) *symbol = &symbols[ELF64_R_SYM(entry->r_info)];
        uint32_t type = ELF64_R_TYPE(entry->r_info);
        if (symbol->st_shndx != SHN_UNDEF || entry->r_addend ||
            (type != R_X86_64_JUMP_SLOT && type != R_X86_64_GLOB_DAT && type != R_X86_64_64))
            continue;
        const char *name = names + symbol->st_name;
        void *ours = real_dlsym(own_library(), name);
        if (!ours || library_at(ours) != own_library())
            continue;
        void *theirs = dlsym(binding->root, name); /* which gives ours for HIP's own */
        if (theirs == ours || theirs == dlsym(RTLD_NEXT, name))
            overwrite((void **)(library->l_addr + entry->r_offset), ours);
    }
}

/* A handle is its library's link map. One that was loaded before `root` is bound as usual. */
static bool is_new(struct binding *binding, struct link_map *library)
{
    const struct link_map *earlier = library;
    while (earlier && earlier != binding->root)
        earlier = earlier->l_prev;
    if (!earlier)
        return false;
    for (size_t i = 0; i < binding->seen_count; i++)
        if (binding->seen[i] == library)
            return false;
    if (!(binding->seen = reallocarray(binding->seen, binding->seen_count + 1, sizeof library)))
        fatal("out of memory");
    binding->seen[binding->seen_count++] = library;
    return true;
}

static void rebind_library(const struct binding *binding, const struct link_map *library)
{
    rebind_table(binding, library, DT_JMPREL, DT_PLTRELSZ);
    rebind_table(binding, library, DT_RELA, DT_RELASZ);
}

/* The name that this thread is opening, until the first constructor is about to run. */
static __thread const char *opening __attribute__((tls_model("initial-exec")));

/* dlopen holds the loader's lock, so all libraries from the named one on are its own. */
void bind_before_constructors(void)
{
    if (!opening)
        return;
    struct binding binding = {0};
    for (struct link_map *library = own_library(); library; library = library->l_next)
        if (!strcmp(basename(library->l_name), basename(opening)))
            binding.root = library;
    opening = NULL;
    for (struct link_map *library = binding.root; library; library = library->l_next)
        rebind_library(&binding, library);
    dlerror();
}

/* For libraries that were linked without _init, and so have not called the hook. */
static void rebind(struct binding *binding, struct link_map *library)
{
    if (!is_new(binding, library))
        return;
    rebind_library(binding, library);
    const char *names = dynamic_table(library, DT_STRTAB);
    for (const ElfW(Dyn) *entry = library->l_ld; entry->d_tag != DT_NULL; entry++) {
        void *needed = entry->d_tag == DT_NEEDED
                           ? REAL(dlopen)(names + entry->d_un.d_val, RTLD_LAZY | RTLD_NOLOAD)
                           : NULL;
        if (needed) {
            rebind(binding, needed);
            dlclose(needed);
        }
    }
}

static Dl_serinfo *search_path(struct link_map *library)
{
    Dl_serinfo size;
    dlinfo(library, RTLD_DI_SERINFOSIZE, &size);
    Dl_serinfo *path = memcpy(allocate(size.dls_size + sizeof size), &size, sizeof size);
    dlinfo(library, RTLD_DI_SERINFO, path);
    return path;
}

/* dlopen searches its caller's run path, and takes us for the caller. What the two search paths end
 * with is left to it, since its cache comes before the system's directories. */
static void *open_for(struct link_map *caller, struct link_map *self, const char *name, int flags)
{
    if (!caller || strchr(name, '/'))
        return REAL(dlopen)(name, flags);
    Dl_serinfo *theirs = search_path(caller), *ours = search_path(self);
    const Dl_serpath *first = theirs->dls_serpath, *end = first + theirs->dls_cnt;
    for (const Dl_serpath *own = ours->dls_serpath + ours->dls_cnt;
         end > first && own > ours->dls_serpath && !strcmp(end[-1].dls_name, own[-1].dls_name);
         own--)
        end--;
    char path[PATH_MAX];
    for (; first < end; first++)
        if (snprintf(path, sizeof path, "%s/%s", first->dls_name, name) < PATH_MAX &&
            !access(path, R_OK))
            break;
    void *library = REAL(dlopen)(first < end ? path : name, flags);
    free(theirs);
    free(ours);
    return library;
}

__attribute__((noinline)) static void *open_deeply(const void *caller, const char *name, int flags)
{
    struct binding binding = {REAL(dlopen)(name, flags | RTLD_NOLOAD)};
    if (binding.root)
        return binding.root;
    struct link_map *self = own_library();
    opening = name;
    binding.root = open_for(library_at(caller), self, name, flags);
    opening = NULL;
    if (binding.root) {
        rebind(&binding, binding.root);
        free(binding.seen);
        dlerror();
    }
    return binding.root;
}

/* A tail call, so that dlopen sees who has really called it. */
EXPORT void *dlopen(const char *name, int flags)
{
    if (name && flags & RTLD_DEEPBIND && is_preloaded())
        return open_deeply(__builtin_return_address(0), name, flags);
    __attribute__((musttail)) return REAL(dlopen)(name, flags);
}
