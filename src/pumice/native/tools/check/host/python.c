/* CuPy's pool has no switch, so check/cupy_pool.py marks its blocks from within the interpreter. */
#include "calls.h"

/* Python is importing a module that may be CuPy's, and so holds its lock. */
void python_notice_cupy(void)
{
    char path[PATH_MAX], *text = NULL;
    size_t room = 0;
    snprintf(path, sizeof path, "%s/cupy_pool.py", driver_directory());
    int (*run)(const char *, void *) = dlsym(RTLD_DEFAULT, "PyRun_SimpleStringFlags");
    FILE *file = run && *driver_directory() ? fopen(path, "re") : NULL;
    if (file && getdelim(&text, &room, 0, file) > 0)
        run(text, NULL);
    if (file)
        fclose(file);
    free(text);
}
