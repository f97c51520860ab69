// gfx1250's clusters, named barriers, large LDS and 1,024 VGPRs.
#define KERNEL extern "C" __global__ void

__device__ void wait_for_cluster()
{
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "agent");
    __builtin_amdgcn_s_cluster_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "agent");
}

// It takes its grid's size as arguments, since a packet that a test builds has no hidden ones.
KERNEL places(unsigned *out, unsigned across, unsigned down)
{
    out += 8 * (blockIdx.x + across * (blockIdx.y + down * blockIdx.z));
    out[0] = __builtin_amdgcn_cluster_id_x();
    out[1] = __builtin_amdgcn_cluster_id_y();
    out[2] = __builtin_amdgcn_cluster_id_z();
    out[3] = __builtin_amdgcn_cluster_workgroup_id_x();
    out[4] = __builtin_amdgcn_cluster_workgroup_id_y();
    out[5] = __builtin_amdgcn_cluster_workgroup_id_z();
    out[6] = __builtin_amdgcn_cluster_workgroup_flat_id();
    out[7] = __builtin_amdgcn_cluster_workgroup_max_flat_id();
}

// Each round, a workgroup takes over the values of the next in its cluster of four.
KERNEL __attribute__((cluster_dims(4))) rotate(unsigned *values, int rounds, bool waits)
{
    unsigned next = blockIdx.x / 4 * 4 + (blockIdx.x + 1) % 4;
    for (int round = 0; round < rounds; round++) {
        unsigned value = values[next * blockDim.x + threadIdx.x];
        if (waits)
            wait_for_cluster();
        values[blockIdx.x * blockDim.x + threadIdx.x] = value;
        wait_for_cluster();
    }
}

// Two pairs of waves exchange values through LDS, each pair at its own barrier and pace.
KERNEL exchange(unsigned *values, bool waits)
{
    __shared__ __amdgpu_named_workgroup_barrier_t first, second;
    __shared__ unsigned shared[128];
    bool is_first = __builtin_amdgcn_readfirstlane(threadIdx.x) < 64;
    auto *barrier = is_first ? &first : &second;
    unsigned value = values[threadIdx.x];
    auto meet = [&] {
        __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
        __builtin_amdgcn_s_barrier_signal_var(barrier, 2);
        __builtin_amdgcn_s_barrier_wait(1);
        __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
    };
    __builtin_amdgcn_s_barrier_join(barrier);
    __syncthreads();
    for (int round = 0; round < (is_first ? 3 : 6); round++) {
        shared[threadIdx.x] = value;
        if (waits)
            meet();
        value = 3 * shared[threadIdx.x ^ 32] + 1;
        meet();
    }
    values[threadIdx.x] = value;
}

KERNEL reverse(unsigned *values)
{
    constexpr unsigned count = 80 << 10;
    __shared__ unsigned shared[count];
    for (unsigned i = threadIdx.x; i < count; i += blockDim.x)
        shared[i] = values[i];
    __syncthreads();
    for (unsigned i = threadIdx.x; i < count; i += blockDim.x)
        values[i] = shared[count - 1 - i];
}

typedef __bf16 Pair __attribute__((ext_vector_type(2)));

KERNEL add_one(Pair *pairs)
{
    pairs[threadIdx.x] += Pair{1, 1};
}

#ifndef ONLY_BARRIERS // this one is slow to compile
KERNEL __launch_bounds__(32) many_registers(unsigned *values, int rounds)
{
    constexpr int count = 600;
    unsigned mine[count];
    __builtin_memcpy(mine, values + count * threadIdx.x, sizeof mine);
#pragma nounroll
    for (int round = 0; round < rounds; round++)
#pragma unroll
        for (int i = 0; i < count; i++)
            mine[i] += mine[(i + 277) % count];
    __builtin_memcpy(values + count * threadIdx.x, mine, sizeof mine);
}
#endif
