/* Under `pumice test`, where in a GoogleTest program's output each case begins and ends. */
#include "preload.h"

/* GoogleTest has no hook outside the program, but it prints these as a case or a suite begins or
 * ends. Kernels that are still queued belong to what came before, and so does all that has been
 * recorded by then. */
static void notice_boundary(const char *format)
{
    static const char *const tags[] = {"[ RUN      ] ", "[       OK ] ", "[  FAILED  ] ",
                                       "[  SKIPPED ] ", "[----------] "};
    if (!format || *format != '[' || !*test_directory())
        return;
    int error = errno;
    for (size_t i = 0; i < LENGTH(tags); i++) {
        if (!strcmp(format, tags[i]) && test_file_size("boundaries") >= 0) {
            pumice_drain_case();
            printf("pumice: boundary %ld %ld\n", test_file_size("journal"),
                   test_file_size("inputs"));
        }
    }
    errno = error;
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
