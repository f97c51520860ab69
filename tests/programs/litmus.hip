// Message passing, with a release of each shape. It needs no header, so that hipcc is quick.
#define KERNEL extern "C" __attribute__((global)) void
#define INLINE __attribute__((device, always_inline)) static inline
#define THREAD __builtin_amdgcn_workitem_id_x()
#define WORKGROUP __builtin_amdgcn_workgroup_id_x()
#define AGENT __HIP_MEMORY_SCOPE_AGENT
#define RELEASE(place, value) __hip_atomic_store(place, value, __ATOMIC_RELEASE, AGENT)

const int THREADS = 128, LINE = 32; // each word has a cache line to itself

INLINE void barrier()
{
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

INLINE void await(int *flag, int round)
{
    while (__hip_atomic_load(flag, __ATOMIC_RELAXED, AGENT) != round)
        continue;
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "agent");
}

// Workgroups work in pairs. Each thread sends the round's number to one in the other workgroup.
template <class Send>
INLINE void converse(Send send, bool shares_flag, int *words, const int *zeros, int rounds,
                     int *stale)
{
    int *data = words + (WORKGROUP / 2 * THREADS + THREAD) * 3 * LINE, misses = 0;
    int *flag = data + LINE - shares_flag * THREAD * 3 * LINE, *reply = data + 2 * LINE;
    for (int round = 1; round <= rounds; round++) {
        if (WORKGROUP % 2) {
            await(flag, round);
            misses += *data != round;
            RELEASE(reply, round);
        } else {
            send(data, flag, zeros + THREAD, round);
            await(reply, round);
        }
    }
    stale[WORKGROUP * THREADS + THREAD] = misses;
}

// One kernel only sends, so that each fence in it is the release's.
#define LITMUS(name, shares_flag, ...)                                                             \
    INLINE void send_##name(int *data, int *flag, const int *zero, int round)                      \
    {                                                                                              \
        *data = round;                                                                             \
        __VA_ARGS__;                                                                               \
    }                                                                                              \
    KERNEL once_##name(int *data, int *flag, const int *zeros, int round)                          \
    {                                                                                              \
        send_##name(data + THREAD, flag, zeros + THREAD, round);                                   \
    }                                                                                              \
    KERNEL rounds_##name(int *words, const int *zeros, int rounds, int *stale)                     \
    {                                                                                              \
        converse(send_##name, shares_flag, words, zeros, rounds, stale);                           \
    }

LITMUS(plain, false, RELEASE(flag, round))
LITMUS(loaded_value, false, RELEASE(flag, round + *zero))
LITMUS(loaded_address, false, RELEASE(flag + *zero, round))
LITMUS(loaded_condition, false, if (!*zero) RELEASE(flag, round))
LITMUS(addition, false, __hip_atomic_fetch_add(flag + *zero, 1, __ATOMIC_RELEASE, AGENT))
LITMUS(fence, false, __builtin_amdgcn_fence(__ATOMIC_RELEASE, "agent");
       __hip_atomic_store(flag, round, __ATOMIC_RELAXED, AGENT))
LITMUS(after_barrier, true, barrier(); if (THREAD == 0) RELEASE(flag, round))
