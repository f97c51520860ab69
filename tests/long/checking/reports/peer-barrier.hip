// Two GPUs meet at a barrier of relaxed atomics, and then read what the other has staged.
#include <hip/hip_runtime.h>

#include <cstdlib>

template <bool Bad> __global__ void add(int *own_flag, int *peer_flag, int *own, const int *peer)
{
    const int release = Bad ? __ATOMIC_RELAXED : __ATOMIC_RELEASE;
    const int acquire = Bad ? __ATOMIC_RELAXED : __ATOMIC_ACQUIRE;
    own[threadIdx.x] = threadIdx.x + 1;
    __syncthreads();
    if (threadIdx.x == 0) {
        __hip_atomic_store(peer_flag, 1, release, __HIP_MEMORY_SCOPE_SYSTEM);
        while (!__hip_atomic_load(own_flag, acquire, __HIP_MEMORY_SCOPE_SYSTEM))
            continue;
    }
    __syncthreads();
    own[64 + threadIdx.x] = own[threadIdx.x] + peer[threadIdx.x]; // HERE
}

int main(int, char **words)
{
    int *flags[2], *data[2];
    for (int gpu = 0; gpu < 2; gpu++) {
        hipSetDevice(gpu);
        hipDeviceEnablePeerAccess(!gpu, 0);
        hipExtMallocWithFlags((void **)&flags[gpu], 4, hipDeviceMallocFinegrained);
        hipExtMallocWithFlags((void **)&data[gpu], 512, hipDeviceMallocFinegrained);
        hipMemset(flags[gpu], 0, 4);
        hipMemset(data[gpu], 0, 512);
        hipDeviceSynchronize();
    }
    auto kernel = atoi(words[1]) ? add<true> : add<false>;
    for (int gpu = 0; gpu < 2; gpu++) {
        hipSetDevice(gpu);
        kernel<<<1, 64>>>(flags[gpu], flags[!gpu], data[gpu], data[!gpu]);
    }
    return hipDeviceSynchronize() || hipSetDevice(0) || hipDeviceSynchronize();
}
