/* Standing in front of libc's functions that take a path. */
#pragma once

#include <sys/stat.h>

#include "preload.h"

enum { PATH_SIZE = 1024 };

bool may_be_ours(const char *path); /* a quick test, which also does for a pattern */
const char *redirect(int at, const char *path, char buffer[PATH_SIZE]); /* or `path` itself */
int disguise(int result, void *status); /* after a call that fills a struct stat */

#define REDIRECTED_AT(at, path) redirect(at, path, __builtin_alloca(PATH_SIZE))
#define REDIRECTED(path) REDIRECTED_AT(AT_FDCWD, path)
#define USED(use, at, path) (note_use(use, at, path), REDIRECTED_AT(at, path))

/* Defines `name`, which returns `call`; there `hidden` is the function that it hides. */
#define INTERPOSE(type, name, parameters, call)                                                    \
    EXPORT type name parameters;                                                                   \
    type name parameters                                                                           \
    {                                                                                              \
        __typeof__(&name) hidden = REAL(name);                                                     \
        return call;                                                                               \
    }
