// `wiped_image FILE [null]` loads its own kernel, built with --genco, and wipes that image before
// the launch.
#include "check.h"

#include <fstream>

extern "C" __global__ void fill(int *out)
{
    out[threadIdx.x] = 1; // store
}

int main(int count, char **words)
{
    std::ifstream file(words[1]);
    std::vector<char> image(std::istreambuf_iterator<char>(file), {});
    hipModule_t module;
    hipFunction_t function;
    HIP(hipModuleLoadData(&module, image.data()));
    explicit_bzero(image.data(), image.size());
    HIP(hipModuleGetFunction(&function, module, "fill"));
    Buffer<int> out(63);
    int *pointer = count > 2 ? nullptr : out.data;
    void *arguments[] = {&pointer};
    HIP(hipModuleLaunchKernel(function, 1, 1, 1, 64, 1, 1, 0, nullptr, arguments, nullptr));
    expect("filled", out.read(), [](size_t) { return 1; });
    HIP(hipModuleUnload(module));
    return finish();
}
