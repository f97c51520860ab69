// A kernel that goes wrong in the way that the argument names, or a program that misbehaves.
#include <signal.h>
#include <sys/stat.h>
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

__global__ void hang(volatile int *flag)
{
    while (threadIdx.x == 64 && !*flag) // the loop that never ends
        continue;
    __syncthreads();
    flag[1] = 1;
}

__global__ void stray(int **pointers)
{
    *pointers[blockIdx.x * blockDim.x + threadIdx.x] = 1; // the store that faults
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
    } else if (what == "unchecked") {
        increment<<<1, 64>>>(nullptr);
        return 0;
    } else if (what == "wild") {
        increment<<<1, 64>>>((int *)0xDEADBEEF0000BEE0);
    } else if (what == "malloc") {
        increment<<<1, 64>>>((int *)malloc(256));
    } else if (what == "freed") {
        int *values;
        HIP(hipMalloc(&values, 64 << 20));
        HIP(hipFree(values));
        increment<<<1, 64>>>(values);
    } else if (what == "stray") {
        Buffer<int> target(1);
        std::vector<int *> pointers(512, target.data);
        pointers[256 + 69] = (int *)0x1000;
        stray<<<2, 256>>>(Buffer<int *>(pointers).data);
    } else if (what == "hang") {
        hang<<<1, 256>>>(Buffer<int>(2).data);
    } else if (what == "early_handler") {
        signal(SIGSEGV, [](int) { _exit(42); });
        increment<<<1, 64>>>(nullptr);
    } else if (what == "descriptors") {
        // Every socket gives way to a file of the program's own, which must stay empty.
        count_up();
        int file = fileno(tmpfile());
        struct stat status;
        for (int fd = 3; fd < 100; fd++)
            if (!fstat(fd, &status) && S_ISSOCK(status.st_mode))
                dup2(file, fd);
        Buffer<int> large(4 << 20);
        insist<<<1, 64>>>(64);
        return count_up() != 1 || fstat(file, &status) || status.st_size;
    } else if (what == "overrun") {
        printf("%d\n", count_up());
        fflush(stdout);
        ((volatile char *)malloc(8))[what.size() + 1] = 0;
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
