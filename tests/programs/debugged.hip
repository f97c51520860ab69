// Kernels to debug at -O2: `debugged [ROUNDS [race|fault]]`.
#include "check.h"

__device__ int launches;

__device__ __attribute__((noinline)) int weigh(int value, int weight)
{
    int product = value * weight;
    return product + (product >> 20); // in weigh
}

__device__ __attribute__((noinline)) unsigned churn(unsigned *out, int rounds)
{
    unsigned state = threadIdx.x;
    for (int round = 0; round < rounds; round++)
        state = (state ^ state >> 7) * 5 + round;
    return out[threadIdx.x] = state; // after the rounds
}

__global__ void warm_up(unsigned *out, unsigned *copy, int rounds)
{
    copy[threadIdx.x] = churn(out, rounds);
}

__global__ void mix(int *out, const int *in, bool waits)
{
    __shared__ int tile[128];
    int id = blockIdx.x * 128 + threadIdx.x;
    int value = in[id];
    tile[threadIdx.x] = weigh(value, 3); // to LDS
    if (waits)
        __syncthreads();
    int mirrored = tile[127 - threadIdx.x]; // from LDS
    out[id] = mirrored + value;             // to memory
    __syncthreads();
    out[1024 + id] = mirrored * id;
    if (id == 1000)
        launches = 41;
}

int main(int count, char **words)
{
    std::string scene = count > 2 ? words[2] : "";
    std::vector<int> values(1024);
    for (int id = 0; id < 1024; id++)
        values[id] = 10 * id;
    Buffer<unsigned> states(64), copy(64);
    Buffer<int> in(values), out(2048);
    int rounds = count > 1 ? atoi(words[1]) : 10;
    warm_up<<<1, 64>>>(scene == "fault" ? nullptr : states.data, copy.data, rounds);
    mix<<<8, 128>>>(out.data, in.data, scene != "race");
    expect("mixed", out.read()[5] == 50 + 3 * 1220);
    return finish();
}
