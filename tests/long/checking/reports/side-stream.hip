// A caching allocator gives out a block that its stream still reads, and a side stream fills it.
#include <hip/hip_runtime.h>

#include <cstdlib>

#include <vector>

static std::vector<int *> cached;

static int *take()
{
    int *block;
    if (cached.empty())
        return hipMalloc(&block, 1 << 16), block;
    block = cached.back();
    cached.pop_back();
    return block;
}

__global__ void pack(int *staging, int value)
{
    staging[blockIdx.x * 256 + threadIdx.x] = value; // HERE
}

__global__ void consume(const int *in, int *out)
{
    out[blockIdx.x * 256 + threadIdx.x] = in[blockIdx.x * 256 + threadIdx.x];
}

int main(int, char **words)
{
    hipStream_t side;
    hipStreamCreateWithFlags(&side, hipStreamNonBlocking);
    int *in = take(), *out = take();
    hipMemset(in, 0, 1 << 16);
    hipDeviceSynchronize();
    consume<<<64, 256>>>(in, out);
    cached.push_back(in);
    pack<<<64, 256, 0, atoi(words[1]) ? side : nullptr>>>(take(), 7);
    return hipDeviceSynchronize();
}
