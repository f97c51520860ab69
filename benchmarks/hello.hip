// The least that a HIP program does. It prints its launch's time and its peak memory.
// `hello WORKGROUPS [stay]` takes the best of several launches, and then waits for input.
#include <hip/hip_runtime.h>
#include <sys/resource.h>

#include <chrono>
#include <cstdio>

__global__ void mark(int *out)
{
    if (blockIdx.x == gridDim.x - 1)
        out[threadIdx.x] = 7;
}

int main(int argc, char **argv)
{
    int *out, last = 0, workgroups = argc > 1 ? atoi(argv[1]) : 1;
    if (hipMalloc(&out, 64 * sizeof *out))
        return 1;
    double best = 1e9;
    for (int round = 0; round < (argc > 1 ? 8 : 1); round++) {
        auto start = std::chrono::steady_clock::now();
        mark<<<workgroups, 64>>>(out);
        if (hipMemcpy(&last, out + 63, sizeof last, hipMemcpyDeviceToHost))
            return 1;
        best = std::min(
            best, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    }
    rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    printf("%g %ld\n", best, usage.ru_maxrss);
    if (argc > 2 && !fflush(stdout))
        getchar();
    return last != 7;
}
