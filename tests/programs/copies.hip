// gfx1250's copies to and from LDS. Unless `waits` is set, each kernel lacks one wait.
typedef int Four __attribute__((ext_vector_type(4)));
typedef int Eight __attribute__((ext_vector_type(8)));
#define GLOBAL(pointer) (__attribute__((address_space(1))) int *)(pointer)
#define LOCAL(pointer) (__attribute__((address_space(3))) int *)(pointer)
#define KERNEL extern "C" __global__ void

__shared__ int tile[64];

__device__ void fetch(int *values, unsigned i)
{
    __builtin_amdgcn_global_load_async_to_lds_b32(GLOBAL(values + i), LOCAL(tile + i), 0, 0);
}

KERNEL own_copy(int *values, bool waits)
{
    fetch(values, threadIdx.x);
    if (waits)
        __builtin_amdgcn_s_wait_asynccnt(0);
    values[64 + threadIdx.x] = tile[threadIdx.x]; // wait
}

// A barrier does not wait for copies.
KERNEL others_copy(int *values, bool waits)
{
    fetch(values, threadIdx.x);
    if (waits)
        __builtin_amdgcn_s_wait_asynccnt(0);
    __syncthreads();
    values[64 + threadIdx.x] = tile[threadIdx.x ^ 32]; // wait
}

// A store that follows a load may end first.
KERNEL both_ways(int *values, bool waits)
{
    __shared__ int result[64];
    unsigned i = threadIdx.x;
    result[i] = i;
    __syncthreads();
    fetch(values, i);
    __builtin_amdgcn_global_store_async_from_lds_b32(GLOBAL(values + 128 + i), LOCAL(result + i), 0,
                                                     0);
    __builtin_amdgcn_s_wait_asynccnt(1);
    if (waits)
        __builtin_amdgcn_s_wait_asynccnt(0);
    values[64 + i] = tile[i]; // wait
}

KERNEL reused_source(int *values, bool waits)
{
    unsigned i = threadIdx.x;
    tile[i] = i;
    __syncthreads();
    __builtin_amdgcn_global_store_async_from_lds_b32(GLOBAL(values + i), LOCAL(tile + i), 0, 0);
    if (waits)
        __builtin_amdgcn_s_wait_asynccnt(0);
    *(volatile int *)&tile[i] = 0; // wait
}

KERNEL tensor(int *values, bool waits)
{
    unsigned long address = (unsigned long)values;
    Four where = {1, (int)(long)LOCAL(tile), (int)address, (int)(address >> 32 | 1u << 31)};
    Eight row_of_64 = {2 << 16, 64 << 16, 1 << 16, 64 << 16, 1, 64};
    if (__builtin_amdgcn_readfirstlane(threadIdx.x) == 0)
        __builtin_amdgcn_tensor_load_to_lds_d2(where, row_of_64, 0);
    if (waits)
        __builtin_amdgcn_s_wait_tensorcnt(0);
    __syncthreads();
    values[64 + threadIdx.x] = tile[threadIdx.x]; // wait
}

// Each wave has code of its own. One copies, and the other polls a barrier in LDS for the end.
KERNEL specialized(int *values, bool waits)
{
    __shared__ __amdgpu_named_workgroup_barrier_t named;
    __shared__ long state; // a phase above 29 bits of missing arrivals, and what those start from
    auto *barrier = (__attribute__((address_space(3))) long *)&state;
    unsigned i = threadIdx.x % 32;
    state = 31L << 32 | 31;
    __builtin_amdgcn_s_barrier_join(&named);
    __syncthreads();
    if (__builtin_amdgcn_readfirstlane(threadIdx.x) == 0) {
        fetch(values, i);
        __builtin_amdgcn_ds_atomic_async_barrier_arrive_b64(barrier);
        __syncthreads();
        values[128 + i] = 1;
    } else {
        while (waits && !(*(volatile unsigned *)&state >> 29))
            __builtin_amdgcn_s_sleep(1);
        __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
        values[64 + i] = tile[i];
        __syncthreads();
    }
}
