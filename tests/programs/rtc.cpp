// hipRTC: compile a template, find its instance by the lowered name, and run it.
#include <hip/hip_runtime_api.h>
#include <hip/hiprtc.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <string>
#include <vector>

#define CHECK(call)                                                                                \
    if (int error = (call)) {                                                                      \
        fprintf(stderr, "%s gave %d\n", #call, error);                                             \
        exit(2);                                                                                   \
    }

int main(int, char **argv)
{
    std::ifstream file(argv[1]);
    std::string source(std::istreambuf_iterator<char>(file), {});
    const char *expression = "power<double, 3>", *lowered;
    hiprtcProgram program;
    size_t size;
    CHECK(hiprtcCreateProgram(&program, source.c_str(), "power.hip", 0, nullptr, nullptr));
    CHECK(hiprtcAddNameExpression(program, expression));
    CHECK(hiprtcCompileProgram(program, 0, nullptr));
    CHECK(hiprtcGetLoweredName(program, expression, &lowered));
    CHECK(hiprtcGetCodeSize(program, &size));
    std::vector<char> code(size);
    CHECK(hiprtcGetCode(program, code.data()));

    hipModule_t module;
    hipFunction_t function;
    double *values;
    CHECK(hipModuleLoadData(&module, code.data()));
    CHECK(hipModuleGetFunction(&function, module, lowered));
    CHECK(hipHostMalloc((void **)&values, 100 * sizeof *values, 0));
    for (int i = 0; i < 100; i++)
        values[i] = i;
    void *arguments[] = {&values};
    CHECK(hipModuleLaunchKernel(function, 2, 1, 1, 50, 1, 1, 0, nullptr, arguments, nullptr));
    CHECK(hipDeviceSynchronize());
    printf("%s", lowered);
    for (int i = 0; i < 100; i++)
        printf(" %.0f", values[i]);
}
