// A lock that another GPU polls is set with the scope of one device.
#include <hip/hip_runtime.h>

#include <cstdlib>

template <int Scope> __global__ void signal(int *lock)
{
    __hip_atomic_exchange(lock, 1, __ATOMIC_RELEASE, Scope); // HERE
}

__global__ void await(int *lock)
{
    while (!__hip_atomic_fetch_add(lock, 0, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_SYSTEM))
        __builtin_amdgcn_s_sleep(1);
}

int main(int, char **words)
{
    int *lock;
    hipExtMallocWithFlags((void **)&lock, 4, hipDeviceMallocFinegrained);
    hipMemset(lock, 0, 4);
    hipDeviceSynchronize();
    hipSetDevice(1);
    hipDeviceEnablePeerAccess(0, 0);
    await<<<1, 1>>>(lock);
    hipSetDevice(0);
    if (atoi(words[1]))
        signal<__HIP_MEMORY_SCOPE_AGENT><<<1, 1>>>(lock);
    else
        signal<__HIP_MEMORY_SCOPE_SYSTEM><<<1, 1>>>(lock);
    hipSetDevice(1);
    return hipDeviceSynchronize();
}
