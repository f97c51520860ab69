/* A workitem's place, and what workitems do together: barriers, shuffles, ballots and atomics. */
#pragma once

// clang-format off
#define __COORDINATES(name, value)                                                                 \
    struct __##name {                                                                              \
        static __device__ __forceinline__ uint get_x() { return value(0); }                        \
        static __device__ __forceinline__ uint get_y() { return value(1); }                        \
        static __device__ __forceinline__ uint get_z() { return value(2); }                        \
        __declspec(property(get = get_x)) uint x;                                                  \
        __declspec(property(get = get_y)) uint y;                                                  \
        __declspec(property(get = get_z)) uint z;                                                  \
        __device__ operator dim3() const { return {x, y, z}; }                                     \
    };                                                                                             \
    static constexpr __device__ __##name name{};
__COORDINATES(threadIdx, __WORKITEM_ID) __COORDINATES(blockIdx, __WORKGROUP_ID)
__COORDINATES(blockDim, __WORKGROUP_SIZE) __COORDINATES(gridDim, __WORKGROUP_COUNT)
static constexpr int warpSize = __PUMICE_WAVE_SIZE;

__PUMICE_FUNCTION void __syncthreads() { __BARRIER(); }
__PUMICE_FUNCTION void __syncwarp(ulong = 0) { __builtin_amdgcn_fence(__ATOMIC_ACQ_REL, "wavefront"); __builtin_amdgcn_wave_barrier(); }
__PUMICE_FUNCTION void __threadfence_block() { __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "workgroup"); }
__PUMICE_FUNCTION void __threadfence() { __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "agent"); }
__PUMICE_FUNCTION void __threadfence_system() { __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, ""); }
__PUMICE_FUNCTION long long clock64() { return __builtin_readcyclecounter(); }
__PUMICE_FUNCTION long long wall_clock64() { return __builtin_readsteadycounter(); }

__PUMICE_FUNCTION uint __lane_id() { return __builtin_amdgcn_mbcnt_hi(~0u, __builtin_amdgcn_mbcnt_lo(~0u, 0)); }
__PUMICE_FUNCTION unsigned long long __ballot(int holds) { return __builtin_amdgcn_ballot_w64(holds); }
__PUMICE_FUNCTION unsigned long long __activemask() { return __ballot(1); }
__PUMICE_FUNCTION int __any(int holds) { return __ballot(holds) != 0; }
__PUMICE_FUNCTION int __all(int holds) { return __ballot(!holds) == 0; }
__PUMICE_FUNCTION unsigned long long __ballot_sync(ulong mask, int holds) { return __ballot(holds) & mask; }
__PUMICE_FUNCTION int __any_sync(ulong mask, int holds) { return __ballot_sync(mask, holds) != 0; }
__PUMICE_FUNCTION int __all_sync(ulong mask, int holds) { return __ballot_sync(mask, !holds) == 0; }
// clang-format on

/* Often only the lane that is read has set its value. */
#define __MAYBE_UNSET __attribute__((maybe_undef))

/* `source` counts within the lane's own group of `width`. */
template <class T> __device__ T __shfl(__MAYBE_UNSET T value, int source, int width = warpSize)
{
    int words[(sizeof value + 3) / 4] = {}, lane = (__lane_id() & -width) + (source & (width - 1));
    memcpy(words, &value, sizeof value);
    for (int &word : words)
        word = __pull(word, lane);
    memcpy(&value, words, sizeof value);
    return value;
}

template <class T>
__device__ T __shfl_up(__MAYBE_UNSET T value, uint distance, int width = warpSize)
{
    uint lane = __lane_id() & (width - 1);
    return __shfl(value, lane < distance ? lane : lane - distance, width);
}

template <class T>
__device__ T __shfl_down(__MAYBE_UNSET T value, uint distance, int width = warpSize)
{
    uint lane = __lane_id() & (width - 1);
    return __shfl(value, lane + distance < width ? lane + distance : lane, width);
}

template <class T> __device__ T __shfl_xor(__MAYBE_UNSET T value, int bits, int width = warpSize)
{
    uint lane = __lane_id();
    return __shfl(value, (lane ^ bits) > (lane | (width - 1)) ? lane : lane ^ bits);
}

template <class T> __device__ T __compare_and_swap(T *address, T expected, T value, int scope)
{
    __scoped_atomic_compare_exchange(address, &expected, &value, false, __ATOMIC_RELAXED,
                                     __ATOMIC_RELAXED, scope);
    return expected;
}

// clang-format off
#define __SYNC_SHUFFLE(name)                                                                       \
    template <class T> __device__ T name##_sync(ulong, __MAYBE_UNSET T value, int lane, int width = warpSize) { return name(value, lane, width); }
__SYNC_SHUFFLE(__shfl) __SYNC_SHUFFLE(__shfl_up) __SYNC_SHUFFLE(__shfl_down) __SYNC_SHUFFLE(__shfl_xor)

#define __ATOMIC(name, builtin, scope)                                                             \
    template <class T> __device__ T name(T *address, decltype(T()) value) { return builtin(address, value, __ATOMIC_RELAXED, scope); }
#define __ATOMICS(suffix, scope, hip_scope)                                                        \
    __ATOMIC(atomicAdd##suffix, __scoped_atomic_fetch_add, scope)                                  \
    __ATOMIC(atomicSub##suffix, __scoped_atomic_fetch_sub, scope)                                  \
    __ATOMIC(atomicMin##suffix, __scoped_atomic_fetch_min, scope)                                  \
    __ATOMIC(atomicMax##suffix, __scoped_atomic_fetch_max, scope)                                  \
    __ATOMIC(atomicAnd##suffix, __scoped_atomic_fetch_and, scope)                                  \
    __ATOMIC(atomicOr##suffix, __scoped_atomic_fetch_or, scope)                                    \
    __ATOMIC(atomicXor##suffix, __scoped_atomic_fetch_xor, scope)                                  \
    __ATOMIC(atomicExch##suffix, __hip_atomic_exchange, hip_scope)                                 \
    template <class T> __device__ T atomicCAS##suffix(T *address, decltype(T()) expected, decltype(T()) value) { return __compare_and_swap(address, expected, value, scope); }
__ATOMICS(, __MEMORY_SCOPE_DEVICE, __HIP_MEMORY_SCOPE_AGENT)
__ATOMICS(_system, __MEMORY_SCOPE_SYSTEM, __HIP_MEMORY_SCOPE_SYSTEM)
__PUMICE_FUNCTION uint atomicInc(uint *address, uint limit) { return __builtin_amdgcn_atomic_inc32(address, limit, __ATOMIC_RELAXED, "agent"); }
__PUMICE_FUNCTION uint atomicDec(uint *address, uint limit) { return __builtin_amdgcn_atomic_dec32(address, limit, __ATOMIC_RELAXED, "agent"); }
// clang-format on

__PUMICE_FUNCTION int __syncthreads_count(int holds)
{
    __shared__ int count;
    __syncthreads();
    count = 0;
    __syncthreads();
    atomicAdd(&count, holds != 0);
    __syncthreads();
    return count;
}

#define __syncthreads_or(holds) int(__syncthreads_count(holds) != 0)
#define __syncthreads_and(holds) int(__syncthreads_count(!(holds)) == 0)
