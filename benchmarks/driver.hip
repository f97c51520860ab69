// `driver WHAT COUNT [CODE_OBJECT]` prints the seconds that COUNT allocations, queues or kernels
// take. `driver idle SECONDS` runs one kernel and then sleeps.
#include <unistd.h>

#include <chrono>
#include <string>

#include "../tests/programs/check.h"

__global__ void touch(int *value)
{
    *value = 1;
}

void allocations(int count, int *, char **)
{
    std::vector<int *> buffers(count);
    for (int *&buffer : buffers) // each too large for the runtime's own pool
        HIP(hipMalloc(&buffer, (2 << 20) + 4096));
    touch<<<1, 1>>>(buffers[0]);
    for (int *buffer : buffers)
        HIP(hipFree(buffer));
}

void queues(int count, int *value, char **)
{
    std::vector<hipStream_t> streams(count);
    for (hipStream_t &stream : streams)
        HIP(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
    for (int round = 0; round < 20; round++) {
        for (hipStream_t stream : streams) {
            touch<<<1, 1, 0, stream>>>(value);
            HIP(hipStreamSynchronize(stream));
        }
    }
}

void kernels(int count, int *value, char **arguments)
{
    std::vector<hipModule_t> modules(count);
    for (hipModule_t &module : modules) {
        hipFunction_t kernel;
        void *parameters[] = {&value};
        HIP(hipModuleLoad(&module, arguments[0]));
        HIP(hipModuleGetFunction(&kernel, module, "_Z5touchPi"));
        HIP(hipModuleLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, nullptr, parameters, nullptr));
    }
    HIP(hipDeviceSynchronize());
    for (hipModule_t module : modules)
        HIP(hipModuleUnload(module));
}

int main(int, char **arguments)
{
    std::string what = arguments[1];
    int count = atoi(arguments[2]);
    Buffer<int> value(1);
    touch<<<1, 1>>>(value.data);
    value.read();
    if (what == "idle") {
        puts("ready");
        fflush(stdout);
        return sleep(count);
    }
    auto start = std::chrono::steady_clock::now();
    (what == "allocations" ? allocations
     : what == "queues"    ? queues
                           : kernels)(count, value.data, arguments + 3);
    printf("%g\n", std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
}
