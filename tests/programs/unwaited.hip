// A launch that nobody waits for: `unwaited KERNEL ENDING`.
#include <sys/wait.h>
#include <unistd.h>

#include <cassert>
#include <string>

#include "check.h"

__global__ void fill(int *values)
{
    values[threadIdx.x] = 1;
}

__global__ void insist(int limit)
{
    assert(threadIdx.x < limit);
}

__global__ void spin(volatile int *flag)
{
    while (!*flag)
        __builtin_amdgcn_s_sleep(100);
}

static int *values;

void launch(const std::string &kernel)
{
    if (kernel == "assert")
        insist<<<1, 2>>>(1);
    else if (kernel == "endless")
        spin<<<1, 1>>>(values);
    else
        fill<<<1, kernel == "overrun" ? 65 : 64>>>(kernel == "null" ? nullptr : values);
}

int main(int, char **words)
{
    std::string ending = words[2];
    if (ending == "child" && fork())
        return wait(nullptr) < 0;
    HIP(hipMalloc(&values, 256));
    HIP(hipMemset(values, 0, 256));
    HIP(hipDeviceSynchronize());
    launch(words[1]);
    if (ending == "quick_exit")
        quick_exit(0);
    if (ending == "exec")
        execlp("true", "true", nullptr);
    if (ending != "return")
        _exit(0);
}
