/* Under `pumice test`, where in a suite's output each case begins and ends. */
#include "preload.h"

/* Kernels that are still queued belong to what came before, and so does all that has been recorded
 * by then. */
static void print_boundary(void)
{
    int error = errno;
    if (test_file_size("boundaries") >= 0) {
        pumice_drain_case();
        printf("pumice: boundary %ld %ld\n", test_file_size("journal"), test_file_size("inputs"));
    }
    errno = error;
}

/* pytest's agent does that by itself. A script on the way to pytest may have replaced PYTHONPATH,
 * so the agent's directory is added in each process. */
__attribute__((constructor)) static void offer_agent(void)
{
    int error = errno;
    const char *theirs = variable("PYTHONPATH") ?: "";
    char *path;
    if (test_file_size("pumice_agent.py") >= 0 && !strstr(theirs, test_directory()) &&
        asprintf(&path, "PYTHONPATH=%s%s%s", theirs, *theirs ? ":" : "", test_directory()) > 0)
        REAL(putenv)(path);
    errno = error;
}

/* The XML reporters of Catch2 and doctest write an element's name by itself, through std::cout. */
EXPORT size_t fwrite(const void *data, size_t size, size_t count, FILE *stream)
{
    guards_open(data, size * count, false, __builtin_return_address(0));
    static const char element[] = "TestCase";
    if (stream == stdout && size * count == strlen(element) && !memcmp(data, element, size * count))
        print_boundary();
    return REAL(fwrite)(data, size, count, stream);
}

/* GoogleTest prints these as a case or a suite begins or ends. */
static void notice_boundary(const char *format)
{
    static const char *const tags[] = {"[ RUN      ] ", "[       OK ] ", "[  FAILED  ] ",
                                       "[  SKIPPED ] ", "[----------] "};
    if (!format || *format != '[' || !*test_directory())
        return;
    for (size_t i = 0; i < LENGTH(tags); i++)
        if (!strcmp(format, tags[i]))
            print_boundary();
}

/* Its call to vprintf becomes one of these four, as the compiler and _FORTIFY_SOURCE have it. */
EXPORT int __vfprintf_chk(FILE *stream, int level, const char *format, va_list arguments);
EXPORT int __vprintf_chk(int level, const char *format, va_list arguments);
EXPORT int print_to_stdout(const char *format, va_list arguments) __asm__("vprintf");

EXPORT int vfprintf(FILE *stream, const char *format, va_list arguments)
{
    if (stream == stdout)
        notice_boundary(format);
    return REAL(vfprintf)(stream, format, arguments);
}

int __vfprintf_chk(FILE *stream, int level, const char *format, va_list arguments)
{
    if (stream == stdout)
        notice_boundary(format);
    return REAL(__vfprintf_chk)(stream, level, format, arguments);
}

int print_to_stdout(const char *format, va_list arguments)
{
    return vfprintf(stdout, format, arguments);
}

int __vprintf_chk(int level, const char *format, va_list arguments)
{
    return __vfprintf_chk(stdout, level, format, arguments);
}
