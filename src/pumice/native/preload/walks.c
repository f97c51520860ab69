/* libc's functions that walk directories. They open those inside libc, and so past paths.c. */
#include <dirent.h>
#include <ftw.h>
#include <glob.h>

#include "paths.h"

typedef int visitor(const char *path, const struct stat *status, int kind, struct FTW *place);

/* The program's own. One that ftw was given ignores its last argument. */
static __thread visitor *current_visitor;

static int visit(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    const char *shown = path + strlen(driver_directory());
    struct stat disguised = *status;
    disguise(0, &disguised);
    return current_visitor(shown, &disguised, kind,
                           &(struct FTW){place->base - (shown - path), place->level});
}

static int walk(const char *ours, visitor *theirs, int files, int flags)
{
    visitor *outer = current_visitor;
    current_visitor = theirs;
    int result = REAL(nftw)(ours, visit, files, flags);
    current_visitor = outer;
    return result;
}

static void *open_directory(const char *path)
{
    return opendir(path);
}

static struct dirent *read_directory(void *directory)
{
    return readdir(directory);
}

static void close_directory(void *directory)
{
    closedir(directory);
}

static int find_matches(const char *pattern, int flags, int (*on_error)(const char *, int),
                        glob_t *found)
{
    if (flags & GLOB_ALTDIRFUNC || !may_be_ours(pattern))
        return REAL(glob)(pattern, flags, on_error, found);
    found->gl_opendir = open_directory;
    found->gl_readdir = read_directory;
    found->gl_closedir = close_directory;
    found->gl_stat = stat;
    found->gl_lstat = lstat;
    int result = REAL(glob)(pattern, flags | GLOB_ALTDIRFUNC, on_error, found);
    found->gl_flags &= ~GLOB_ALTDIRFUNC;
    return result;
}

// clang-format off
#define SCANNING(n) struct dirent##n ***out, int (*filter)(const struct dirent##n *),              \
         int (*order)(const struct dirent##n **, const struct dirent##n **)
#define INTERPOSE_FAMILY(n)                                                                        \
    INTERPOSE(int, scandir##n, (const char *path, SCANNING(n)),                                    \
         hidden(USED(USE_READ, AT_FDCWD, path), out, filter, order))                               \
    INTERPOSE(int, scandirat##n, (int at, const char *path, SCANNING(n)),                          \
         hidden(at, USED(USE_READ, at, path), out, filter, order))                                 \
    EXPORT int glob##n(const char *pattern, int flags, int (*on_error)(const char *, int),         \
                       glob##n##_t *found)                                                         \
    {                                                                                              \
        return find_matches(pattern, flags, on_error, (glob_t *)found);                            \
    }                                                                                              \
    EXPORT int nftw##n(const char *path, __nftw##n##_func_t theirs, int files, int flags)          \
    {                                                                                              \
        const char *ours = REDIRECTED(path);                                                       \
        return ours == path ? REAL(nftw##n)(path, theirs, files, flags)                            \
                            : walk(ours, (void *)theirs, files, flags);                            \
    }                                                                                              \
    EXPORT int ftw##n(const char *path, __ftw##n##_func_t theirs, int files)                       \
    {                                                                                              \
        const char *ours = REDIRECTED(path);                                                       \
        return ours == path ? REAL(ftw##n)(path, theirs, files)                                    \
                            : walk(ours, (void *)theirs, files, 0);                                \
    }

INTERPOSE_FAMILY()
INTERPOSE_FAMILY(64)
// clang-format on
