// A kernel whose counts can be worked out by hand, and one to debug: `counted [fault|hang]`.
#include "check.h"

struct Offset {
    int whole;
    float part;
};

__device__ int twice(int x)
{
    int doubled = 2 * x;
    return doubled; // in twice
}

__global__ void reverse(int *out, int last, Offset offset)
{
    __shared__ int tile[128];
    int id = threadIdx.x;
    tile[id] = twice(id) + offset.whole; // first line
    __syncthreads();
    out[id] = tile[last - id]; // last line
}

// Every second dword of LDS, so two lanes of each 32 share each bank that is used.
__global__ void strided(const double *in, float *out)
{
    __shared__ float tile[256];
    tile[2 * threadIdx.x] = in[threadIdx.x];
    __syncthreads();
    if (threadIdx.x < 16)
        out[threadIdx.x] = tile[threadIdx.x & ~1];
}

__global__ void hang(volatile int *flag)
{
    while (!*flag) // spinning
        continue;
}

int main(int count, char **words)
{
    std::string scene = count > 1 ? words[1] : "";
    Buffer<int> out(128);
    reverse<<<1, 128>>>(scene == "fault" ? nullptr : out.data, 127, Offset{3, 1.5});
    Buffer<double> in(1 << 20);
    Buffer<float> few(16);
    for (int launch = 0; launch < 3; launch++)
        strided<<<1, 128>>>(in.data, few.data);
    if (scene == "hang") {
        Buffer<int> flag(1);
        hang<<<1, 64>>>(flag.data);
        puts("launched");
        fflush(stdout);
    }
    expect("reversed", out.read(), [](size_t id) { return 2 * (127 - int(id)) + 3; });
    return finish();
}
