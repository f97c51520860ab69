// runner CODE_OBJECT HOST_LIBRARY FIRST COUNT: runs kernels both ways, and prints those that
// differ.
#include <dlfcn.h>

#include <string>

#include "../programs/check.h"
#include "prelude.h"

int main(int, char **argv)
{
    static const u32 shapes[][2] = {{64, 1}, {256, 1}, {100, 1}, {16, 8},
                                    {8, 12}, {11, 7},  {32, 3},  {4, 32}};
    hipModule_t module;
    HIP(hipModuleLoad(&module, argv[1]));
    void *library = dlopen(argv[2], RTLD_NOW);
    for (int seed = atoi(argv[3]), end = seed + atoi(argv[4]); seed < end; seed++) {
        generator.seed(seed);
        const u32 *shape = shapes[generator() % std::size(shapes)];
        u32 width = shape[0], height = shape[1], size = width * height, workgroups = 5;
        auto inputs = random_integers<u32>(INPUTS);
        std::vector<u64> expected(OUTPUTS * size * workgroups);
        std::string name = "kernel" + std::to_string(seed);
        auto on_host = (void (*)(const u32 *, u64 *, u32, u32, u32))dlsym(library, name.c_str());
        on_host(inputs.data(), expected.data(), width, size, workgroups);

        Buffer<u32> in(inputs);
        Buffer<u64> out(expected.size());
        hipFunction_t kernel;
        void *arguments[] = {&in.data, &out.data, &width, &size, &workgroups};
        HIP(hipModuleGetFunction(&kernel, module, name.c_str()));
        HIP(hipModuleLaunchKernel(kernel, workgroups, 1, 1, width, height, 1, 0, nullptr, arguments,
                                  nullptr));
        expect(name.c_str(), out.read(), [&](size_t i) { return expected[i]; });
    }
    return finish();
}
