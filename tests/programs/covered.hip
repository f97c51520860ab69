// Kernels whose coverage and profile can be worked out by hand. Tests find lines by their marks.
#include <hip/hip_runtime.h>

__device__ int clamped(int x, int most)
{
    if (x > most)    // compares
        return most; // clamps
    return x;
}

__global__ void choose(int *out, int *odd, int count, int mode)
{
    int i = blockIdx.x * 64 + threadIdx.x; // index
    if (i < count) {                       // guard
        out[i] = clamped(i, 50);           // inside
        if (i % 4 == 1)                    // every fourth
            odd[i] = i;                    // fourth
        else
            atomicAdd(&odd[i], 1); // others
    }
    if (mode == 7)        // uniform
        out[i] = -odd[i]; // never
    if (i > 1000)         // beyond
        odd[0] = 9;       // nobody
} // end

__global__ void loop(volatile int *out)
{
    int rounds = threadIdx.x % 4;
#pragma nounroll
    for (int n = 0; n < rounds; n++) // head
        out[threadIdx.x] = n;        // body
}

__global__ void traffic(const float *in, float *out)
{
    __shared__ float tile[64 * 32];
    int i = threadIdx.x;
    float near = in[i];              // dense
    float far = in[64 * i];          // strided
    tile[32 * i] = near;             // one bank
    __syncthreads();                 // barrier
    float other = tile[i];           // all banks
    out[i] = fmaf(near, far, other); // result
}

__global__ void unused(int *out)
{
    out[threadIdx.x] = 1; // unlaunched
}

int main()
{
    int *out, *odd;
    float *in;
    (void)hipMalloc(&out, 4096), (void)hipMalloc(&odd, 4096), (void)hipMalloc(&in, 1 << 16);
    (void)hipMemset(odd, 0, 4096), (void)hipMemset(in, 0, 1 << 16);
    choose<<<2, 64>>>(out, odd, 100, 0);
    loop<<<1, 64>>>(out);
    for (int launch = 0; launch < 3; launch++)
        traffic<<<1, 64>>>(in, (float *)out);
    return hipDeviceSynchronize();
}
