/* A program that is started with a cleared environment keeps the GPU.
 *
 * Otherwise its tests would find none, skip, and pass. This runs after vfork, so it cannot
 * allocate.
 */
#include <spawn.h>

#include "preload.h"

static const char preload_name[] = "LD_PRELOAD=", driver_name[] = "PUMICE_DRIVER=";
static const char sanitizer_name[] = "ASAN_OPTIONS=", test_name[] = "PUMICE_TEST=";
static char sanitizer[] = "ASAN_OPTIONS=verify_asan_link_order=0";

static size_t length_of(char *const *list)
{
    size_t length = 0;
    while (list && list[length])
        length++;
    return length;
}

static const char *value_of(char *const *environment, const char *name)
{
    for (; environment && *environment; environment++)
        if (!strncmp(*environment, name, strlen(name)))
            return *environment + strlen(name);
    return NULL;
}

static bool is_complete(char *const *environment)
{
    const char *preload = value_of(environment, preload_name);
    return !is_preloaded() ||
           (preload && strstr(preload, "libpumice") && value_of(environment, driver_name) &&
            (!*test_directory() || value_of(environment, test_name)));
}

static size_t text_room(char *const *environment)
{
    return sizeof preload_name + strlen(value_of(environment, preload_name) ?: "") + 1 +
           strlen(preloaded_path()) + sizeof driver_name + strlen(driver_directory()) +
           sizeof test_name + strlen(test_directory());
}

static char *const *complete(char *const *environment, char **list, char *text)
{
    char **end = list;
    for (char *const *each = environment; each && *each; each++)
        if (strncmp(*each, preload_name, strlen(preload_name)))
            *end++ = *each;
    const char *theirs = value_of(environment, preload_name) ?: "";
    const char *ours = strstr(theirs, "libpumice") ? "" : preloaded_path();
    text +=
        sprintf(*end++ = text, "%s%s%s%s", preload_name, theirs, *theirs && *ours ? ":" : "", ours);
    if (!value_of(environment, driver_name))
        text += 1 + sprintf(*end++ = text + 1, "%s%s", driver_name, driver_directory());
    if (*test_directory() && !value_of(environment, test_name))
        sprintf(*end++ = text + 1, "%s%s", test_name, test_directory());
    if (!value_of(environment, sanitizer_name))
        *end++ = sanitizer;
    *end = NULL;
    return list;
}

#define COMPLETED(environment)                                                                     \
    (is_complete(environment)                                                                      \
         ? environment                                                                             \
         : complete(environment, __builtin_alloca((length_of(environment) + 5) * sizeof(char *)),  \
                    __builtin_alloca(text_room(environment))))

/* dlsym is not safe after fork either, so these are found at the start. */
// clang-format off
#define HIDDEN_FUNCTIONS(each)                                                                     \
    each(execve) each(execvpe) each(fexecve) each(posix_spawn) each(posix_spawnp)
// clang-format on
#define DECLARE(name) static __typeof__(&name) real_##name;
HIDDEN_FUNCTIONS(DECLARE)

__attribute__((constructor)) static void find_functions(void)
{
#define FIND(name) real_##name = REAL(name);
    HIDDEN_FUNCTIONS(FIND)
}

#define CALL(name, ...) (real_##name ?: REAL(name))(__VA_ARGS__)

EXPORT int execve(const char *path, char *const arguments[], char *const environment[])
{
    note_use(USE_READ, AT_FDCWD, path); /* a static program cannot tell of itself */
    drain_at_last();
    return CALL(execve, path, arguments, COMPLETED(environment));
}

EXPORT int execvpe(const char *name, char *const arguments[], char *const environment[])
{
    drain_at_last();
    note_use(USE_READ, AT_FDCWD, name);
    return CALL(execvpe, name, arguments, COMPLETED(environment));
}

EXPORT int fexecve(int fd, char *const arguments[], char *const environment[])
{
    drain_at_last();
    return CALL(fexecve, fd, arguments, COMPLETED(environment));
}

EXPORT int execv(const char *path, char *const arguments[])
{
    return execve(path, arguments, environ);
}

EXPORT int execvp(const char *name, char *const arguments[])
{
    return execvpe(name, arguments, environ);
}

#define SPAWN(name)                                                                                \
    EXPORT int name(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,       \
                    const posix_spawnattr_t *attributes, char *const arguments[],                  \
                    char *const environment[])                                                     \
    {                                                                                              \
        note_use(USE_READ, AT_FDCWD, path);                                                        \
        return CALL(name, pid, path, actions, attributes, arguments, COMPLETED(environment));      \
    }
SPAWN(posix_spawn)
SPAWN(posix_spawnp)

static int exec_listed(__typeof__(&execve) exec, const char *path, const char *first, va_list rest,
                       bool has_environment)
{
    va_list again;
    va_copy(again, rest);
    size_t count = 0;
    for (const char *each = first; each; each = va_arg(again, const char *))
        count++;
    va_end(again);
    char *arguments[count + 1];
    for (size_t i = 0; i <= count; i++)
        arguments[i] = i ? va_arg(rest, char *) : (char *)first;
    return exec(path, arguments, has_environment ? va_arg(rest, char **) : environ);
}

#define LISTED(name, exec, has_environment)                                                        \
    EXPORT int name(const char *path, const char *first, ...)                                      \
    {                                                                                              \
        va_list rest;                                                                              \
        va_start(rest, first);                                                                     \
        int result = exec_listed(exec, path, first, rest, has_environment);                        \
        va_end(rest);                                                                              \
        return result;                                                                             \
    }
LISTED(execl, execve, false)
LISTED(execle, execve, true)
LISTED(execlp, execvpe, false)

/* A tool's settings of ROCm hold in every process, whatever its parent has passed on. The shell has
 * a putenv of its own. */
__attribute__((constructor)) static void apply_settings(void)
{
    char path[1024], *line = NULL;
    snprintf(path, sizeof path, "%s/environment", driver_directory());
    FILE *file = is_preloaded() ? REAL(fopen)(path, "re") : NULL;
    for (size_t room = 0; file && getdelim(&line, &room, 0, file) > 0; line = NULL, room = 0)
        REAL(putenv)(line);
    free(line);
    if (file)
        fclose(file);
}

/* system and popen start their shell inside libc, with the process's own environment. */
static void restore_environment(void)
{
    if (is_complete(environ))
        return;
    char **list = allocate((length_of(environ) + 5) * sizeof *list);
    environ = (char **)complete(environ, list, allocate(text_room(environ)));
}

EXPORT int system(const char *command)
{
    restore_environment();
    return REAL(system)(command);
}

EXPORT FILE *popen(const char *command, const char *mode)
{
    restore_environment();
    return REAL(popen)(command, mode);
}
