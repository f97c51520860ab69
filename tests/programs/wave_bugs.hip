// Bugs within one wave, each with its correct twin. A comment names the kind at the bug's line.
// Every kernel gets 128 threads, `in[i] = i + 1`, and `n = 20`.
#ifndef __HIPCC_RTC__
#include <hip/hip_runtime.h>
#endif

#define BODY const int *in, int *out, int n, int t
#define KERNEL(name, call)                                                                         \
    extern "C" __global__ void name(const int *in, int *out, int n)                                \
    {                                                                                              \
        call(in, out, n, threadIdx.x);                                                             \
    }
#define CORRECT(name)                                                                              \
    __device__ __forceinline__ void name(BODY);                                                    \
    KERNEL(good_##name, name)                                                                      \
    __device__ __forceinline__ void name(BODY)
#define TWINS(name)                                                                                \
    template <bool bad> __device__ __forceinline__ void name(BODY);                                \
    KERNEL(bad_##name, name<true>)                                                                 \
    KERNEL(good_##name, name<false>)                                                               \
    template <bool bad> __device__ __forceinline__ void name(BODY)

#if defined(__GFX12__)
#define LOAD "global_load_b32 "
#define LOADS(n) "s_wait_loadcnt " #n
#define LDS_DONE "s_wait_dscnt 0"
#define BARRIER "s_barrier_signal -1\n s_barrier_wait -1"
#else
#define LOAD "global_load_dword "
#define LOADS(n) "s_waitcnt vmcnt(" #n ")"
#define LDS_DONE "s_waitcnt lgkmcnt(0)"
#define BARRIER "s_barrier"
#endif
#define IN_LDS(pointer) (unsigned)(size_t)(__attribute__((address_space(3))) int *)(pointer)

TWINS(count_too_large)
{
    int a, b;
    asm volatile(LOAD "%0, %2, off\n" LOAD "%1, %2, off offset:4\n" LOADS(1)
                 : "=&v"(a), "=&v"(b)
                 : "v"(in + t));
    if (!bad)
        asm volatile(LOADS(0) : "+v"(b));
    int sum = a * b; // wait
    asm volatile(LOADS(0) : "+v"(sum) : "v"(b));
    out[t] = sum;
}

TWINS(barrier_before_wait)
{
    __shared__ int tile[128];
    asm volatile("ds_write_b32 %0, %1" : : "v"(IN_LDS(tile + t)), "v"(t) : "memory");
    if (!bad)
        asm volatile(LDS_DONE ::: "memory");
    asm volatile(BARRIER "\n" LDS_DONE ::: "memory");
    out[t] = tile[127 - t]; // wait
}

// No wave takes the path that has the load and not the wait.
CORRECT(wait_on_the_same_condition)
{
    int a = 0;
    asm volatile("s_cmp_lt_i32 %2, 0\n s_cbranch_scc1 1f\n" LOAD "%0, %1, off\n 1:\n"
                 "s_cmp_lt_i32 %2, 0\n s_cbranch_scc1 2f\n" LOADS(0) "\n 2:"
                 : "+v"(a)
                 : "v"(in + t), "s"(n)
                 : "scc");
    out[t] = a;
}

CORRECT(store_to_another_tile_across_a_barrier)
{
    __shared__ int tiles[2][128];
    tiles[0][t] = t;
    asm volatile(LDS_DONE "\n ds_write_b32 %0, %1\n" BARRIER
                 :
                 : "v"(IN_LDS(tiles[1] + t)), "v"(t)
                 : "memory");
    out[t] = tiles[0][127 - t];
}

CORRECT(barrier_at_the_head_of_a_loop)
{
    __shared__ int tile[128];
    tile[t] = t;
    __syncthreads();
    for (int i = 0; i < n; i++) {
        __syncthreads();
        int other = tile[t ^ 3 * i];
        __syncthreads();
        tile[t] = other + 1;
    }
    out[t] = tile[t];
}

#ifdef __GFX9__
CORRECT(flat_load_of_global_memory)
{
    int a;
    asm volatile("flat_load_dword %0, %1\n" LOADS(0) : "=v"(a) : "v"(in + t));
    out[t] = a;
}

TWINS(dpp_after_write)
{
    int a = in[t], b;
    asm volatile("v_add_u32 %0, 1, %0\n s_nop %2\n v_mov_b32 %1, %0 row_mirror" // hazard
                 : "+v"(a), "=v"(b)
                 : "n"(!bad));
    out[t] = b;
}
#endif

#ifdef __gfx942__
TWINS(copy_to_lds)
{
    __shared__ int tiles[2][128];
    for (int i = 0; i < 2; i++)
        asm volatile("s_mov_b32 m0, %0\n s_nop 0\n global_load_lds_dword %1, off"
                     :
                     : "s"(__builtin_amdgcn_readfirstlane(IN_LDS(tiles[i] + t))), "v"(in + t)
                     : "memory");
    asm volatile(LOADS(1)::: "memory");
    out[t] = tiles[bad][t]; // wait
}
#endif

TWINS(shuffle_in_a_branch)
{
    int value = in[t], next = bad ? 0 : __shfl_xor(value, 1);
    if (t % 4) {
        if (bad)
            next = __shfl_xor(value, 1); // lane
        out[t] = next;
    }
}

TWINS(inactive_lane_by_way_of_lds)
{
    __shared__ int sums[4];
    if (t % 32 < n) {
        int other = __shfl_down(in[t], 16, 32); // lane
        if (t % 32 == (bad ? 4 : 3))
            sums[t / 32] = other;
    }
    __syncthreads();
    out[t] = sums[t % 4];
}

TWINS(read_of_one_lane)
{
    if (t % 32 >= bad)
        out[t] = __builtin_amdgcn_readlane(in[t], 0); // lane
}

TWINS(tail_reduction)
{
    if (!bad || t < n) {
        float v = t < n ? in[t] : 0;
        for (int s = warpSize / 2; s; s /= 2)
            v += __shfl_down(v, s); // lane
        if (t == 0)
            atomicAdd((float *)out, v);
    }
}

#ifdef __HIPCC_RTC__ // HIP 5 lets the compiler assume that every lane has set `base`
CORRECT(aggregated_increment)
{
    if (in[t] % 3) {
        auto active = __ballot(1);
        int leader = __ffsll(active) - 1, base;
        if (t % warpSize == leader)
            base = atomicAdd(out, __popcll(active));
        base = __shfl(base, leader);
        out[1 + base + __popcll(active & (1ull << t % warpSize) - 1)] = t;
    }
}
#endif

CORRECT(guarded_reduction)
{
    if (t >= n)
        return;
    int sum = in[t];
    for (int step = 16; step; step /= 2) {
        int other = __shfl_down(sum, step);
        sum += t + step < n ? other : 0;
    }
    out[t] = sum;
}

#ifdef __GFX9__
TWINS(first_vote)
{
    unsigned long long votes = __ballot(in[t] % 64 > n);
    out[t] = bad ? __popc((unsigned)votes) : __popcll(votes); // lane
}

TWINS(lanes_below)
{
    unsigned long long below = bad ? (1 << t % 64) - 1 : (1ull << t % 64) - 1;
    out[t] = __popcll(__ballot(in[t] % 3) & below); // lane
}

TWINS(loop_over_votes)
{
    auto rest = __ballot(in[t] % 7 == 0) & (bad ? 0xffffffff : ~0ull); // lane
    int sum = 0;
    for (; rest; rest &= rest - 1)
        sum += in[__ffsll(rest)];
    out[t] = sum;
}

CORRECT(low_half_only_for_low_lanes)
{
    unsigned long long all = __ballot(in[t] % 3);
    if (t % 64 < 32)
        out[t] = __popc((unsigned)all & (1u << t % 32) - 1);
}

CORRECT(ballot_in_a_pair_of_vgprs)
{
    unsigned long long votes = __ballot(in[t] % 3);
    asm("" : "+v"(votes));
    out[t] = __popcll(votes);
}

// As in rocFFT's kernels for halves, where LLVM gives s0 for the half that nobody wants.
CORRECT(a_mask_for_an_unwanted_half)
{
    unsigned pair;
    asm("v_cmp_lt_u32 vcc, 5, %1\n s_nop 4\n v_alignbit_b32 %0, vcc_lo, %1, 16\n"
        "s_mov_b64 vcc, 0"
        : "=v"(pair)
        : "v"(in[t])
        : "vcc");
    out[t] = pair & 0xffff;
}

CORRECT(halves_of_a_ballot)
{
    unsigned long long votes = __ballot(in[t] % 3);
    out[t] = __popc((unsigned)(votes >> (t & 32))) + (__ballot(in[t] > n) >> 3 & 1);
}
#endif

TWINS(set_in_a_loop)
{
    int last;
    if (!bad)
        last = 0;
    for (int i = 0; i < t % 4; i++)
        asm volatile("v_mov_b32 %0, %1" : "=v"(last) : "v"(i));
    out[t] = last; // uninitialized
}

TWINS(shared_counter)
{
    __shared__ int count;
    if (!bad && !t)
        count = 0;
    __syncthreads();
    int slot = atomicAdd(&count, 1); // uninitialized
    out[slot & 127] = t;
}

TWINS(unwritten_element)
{
    int kept[200];
    for (int i = 0; i < n; i++)
        kept[i] = in[i];
    out[t] = kept[t % (n + bad)]; // uninitialized
}

#ifdef OLD_CLANG // a newer one starts with zeros
TWINS(unwritten_element_in_registers)
{
    int kept[16];
    for (int i = 0; i < n - 10; i++)
        kept[i] = in[t + i];
    out[t] = kept[n - 11 + bad] * 3; // uninitialized
}
#endif

CORRECT(set_and_used_on_the_same_condition)
{
    int value;
    if (in[t] % 2)
        value = in[t + 1];
    __syncthreads();
    out[t] = in[t] % 2 ? value * 3 : 0;
}

TWINS(past_a_shared_array)
{
    __shared__ int first[128], second[64];
    first[t] = t, second[t / 2] = 1;
    __syncthreads();
    int value = first[bad ? t + 1 : (t + 1) % 128]; // out-of-bounds
    out[t] = value + second[t / 3];
}

TWINS(before_a_shared_array)
{
    __shared__ int first[200], second[128];
    first[t] = first[t / 2 + 128] = 1, second[t] = t;
    first[199] = 1;
    __syncthreads();
    int value = second[bad ? t - 1 : t / 2]; // out-of-bounds
    out[t] = value + first[t / 3];
}

TWINS(past_it_in_the_last_round)
{
    __shared__ int first[256], second[128];
    first[t] = first[t + 128] = second[t] = in[t];
    __syncthreads();
    int sum = second[127 - t];
#pragma unroll 4
    for (int row = 0; row < n - 16 + bad; row++)
        sum += first[64 * row + t % 64]; // out-of-bounds
    out[t] = sum;
}

TWINS(past_a_private_array)
{
    int first[100], second[100];
    for (int i = 0; i < 5 * n; i++)
        first[i] = second[i] = in[i];
    first[t % (100 + bad)] = second[t % (100 + bad)] = t; // out-of-bounds
    out[t] = first[n] + second[n];
}

CORRECT(arrays_in_turn)
{
    __shared__ int first[128], second[128];
    int *from = first, *to = second;
    from[t] = t;
    for (int i = 0; i < n; i++) {
        __syncthreads();
        to[t] = from[t ^ 1] + 1;
        int *swap = from;
        from = to, to = swap;
    }
    __syncthreads();
    out[t] = (t & 1 ? first : second)[t];
}

CORRECT(arrays_end_to_end)
{
    __shared__ int first[64], second[64];
    if (t < 64)
        first[t] = in[t];
    else
        second[t - 64] = in[t];
    __syncthreads();
    out[t] = t < 64 ? first[t] : second[t - 64];
}

TWINS(masked_row)
{
    float score = t < n ? in[t] : -__builtin_inff(), most = bad ? score : fmaxf(score, -1e30f);
    asm("" : "+v"(most));
    float shifted = score - most; // nan
    ((float *)out)[t] = __builtin_amdgcn_exp2f(shifted);
}

TWINS(division_by_zero)
{
    double ratio = 1.0 / (in[t] - bad); // nan
    ((double *)out)[t] = ratio * n;
}

CORRECT(infinities_that_go_away)
{
    float huge = in[t] * 1e38f, ratio = 1.0f / (in[t] - 1);
    ((float *)out)[t] = 1.0f / (1.0f + huge) + (in[t] > 1 ? ratio : 0) + (huge > 5);
}
