/* opencl SOURCE OPTIONS: builds opencl.cl and prints its results for 1,000 workitems. */
#define CL_TARGET_OPENCL_VERSION 200
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(call)                                                                                \
    if ((error = (call))) {                                                                        \
        fprintf(stderr, "%s gave %d\n", #call, error);                                             \
        exit(2);                                                                                   \
    }

int main(int argc, char **argv)
{
    static char text[1 << 16];
    const char *source = text;
    size_t grid = 1000, workgroup = 128; /* the last workgroup is cut short */
    int values[1000], error;
    cl_platform_id platform;
    cl_device_id device;
    CHECK(argc != 3 || !fread(text, 1, sizeof text - 1, fopen(argv[1], "r")));
    CHECK(clGetPlatformIDs(1, &platform, NULL));
    CHECK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_GPU, 1, &device, NULL));
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    CHECK(clBuildProgram(program, 0, NULL, argv[2], NULL, NULL));
    cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, sizeof values, NULL, NULL);
    const char *names[] = {"square", "reverse"};
    for (int i = 0; i < 2; i++) {
        cl_kernel kernel = clCreateKernel(program, names[i], NULL);
        CHECK(clSetKernelArg(kernel, 0, sizeof buffer, &buffer));
        CHECK(i && clSetKernelArg(kernel, 1, 4 * workgroup, NULL));
        CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &grid, &workgroup, 0, NULL, NULL));
    }
    CHECK(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof values, values, 0, NULL, NULL));
    for (size_t i = 0; i < grid; i++)
        printf("%d ", values[i]);
}
