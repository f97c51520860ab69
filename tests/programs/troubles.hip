// A kernel that goes wrong in the way that the argument names, or a program that misbehaves.
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cassert>
#include <string>

#include "check.h"

__global__ void increment(int *values)
{
    values[threadIdx.x]++;
}

__global__ void insist(int limit)
{
    assert(threadIdx.x < limit);
}

__global__ void babble()
{
    asm volatile("s_nop 0\n.long 0xbfff1234");
}

int count_up()
{
    Buffer<int> values(64);
    increment<<<1, 64>>>(values.data);
    return values.read()[63];
}

int main(int, char **argv)
{
    std::string what = argv[1];
    if (what == "null") {
        increment<<<1, 64>>>(nullptr);
    } else if (what == "wild") {
        increment<<<1, 64>>>((int *)0xDEADBEEF0000BEE0);
    } else if (what == "malloc") {
        increment<<<1, 64>>>((int *)malloc(256));
    } else if (what == "freed") {
        int *values;
        HIP(hipMalloc(&values, 64 << 20));
        HIP(hipFree(values));
        increment<<<1, 64>>>(values);
    } else if (what == "assert") {
        insist<<<1, 64>>>(63);
    } else if (what == "unknown") {
        babble<<<1, 64>>>();
    } else if (what == "handler") {
        count_up();
        signal(SIGSEGV, [](int) { _exit(42); });
        *(volatile int *)8 = 0;
    } else if (what == "fork") {
        int status = 0;
        if (fork())
            wait(&status);
        return status || count_up() != 1;
    } else if (what == "pause") {
        printf("%d\n", count_up());
        fflush(stdout);
        getchar();
        insist<<<1, 64>>>(64);
    } else {
        printf("%d\n", count_up());
    }
    HIP(hipDeviceSynchronize());
}
