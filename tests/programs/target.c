// OpenMP's target regions, against the same loops on the host.
#include <omp.h>
#include <stdio.h>

enum { COUNT = 100000 };
static long values[COUNT];

int main(void)
{
    long sum = 0, expected = 0;
    int is_on_host = 1, wrong = 0;
#pragma omp target map(from : is_on_host)
    is_on_host = omp_is_initial_device();
#pragma omp target teams distribute parallel for map(from : values) reduction(+ : sum)
    for (long i = 0; i < COUNT; i++)
        sum += values[i] = i * i % 1009;
    for (long i = 0; i < COUNT; i++) {
        expected += i * i % 1009;
        wrong |= values[i] != i * i % 1009;
    }
    int failures = is_on_host + wrong + (sum != expected);
    printf("3 checks, %d failed\n", failures);
    return failures;
}
