// Message passing, with a release of each shape. It needs no header, so that hipcc is quick.
#define KERNEL extern "C" __attribute__((global)) void
#define INLINE __attribute__((device, always_inline)) static inline
#define THREAD __builtin_amdgcn_workitem_id_x()
#define WORKGROUP __builtin_amdgcn_workgroup_id_x()
#define IS_LOWER (__builtin_amdgcn_readfirstlane(THREAD) < HALF)
#define AGENT __HIP_MEMORY_SCOPE_AGENT
#define RELEASE(place, value) __hip_atomic_store(place, value, __ATOMIC_RELEASE, AGENT)

const int THREADS = 128, HALF = THREADS / 2, LINE = 32; // each word has a cache line to itself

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

// Here threads of the upper half store the data, and hand it over to those of the lower half, which
// release it. The halves run none of each other's code.
template <class Tell, class Hear>
INLINE void relay(Tell tell, Hear hear, int *words, int rounds, int *stale)
{
    __attribute__((shared)) int slots[HALF];
    int *own = words + (WORKGROUP / 2 * THREADS + THREAD) * 3 * LINE, *slot = slots + THREAD % HALF;
    int *data = own + (THREAD < HALF) * HALF * 3 * LINE, *flag = data + LINE, *reply = flag + LINE;
    *slot = 0;
    barrier();
    if (WORKGROUP % 2 && IS_LOWER) {
        int misses = 0;
        for (int round = 1; round <= rounds; round++) {
            await(flag, round);
            misses += *data != round;
            RELEASE(reply, round);
        }
        stale[WORKGROUP * THREADS + THREAD] = misses, *own = rounds;
    }
    for (int round = 1; WORKGROUP % 2 == 0 && IS_LOWER && round <= rounds; round++) {
        hear(slot, flag + 1, round);
        RELEASE(flag, round);
    }
    for (int round = 1; WORKGROUP % 2 == 0 && !IS_LOWER && round <= rounds; round++) {
        *data = round;
        tell(slot, flag + 1, round);
        await(reply, round);
    }
}

#define HANDOFF(name, telling, hearing)                                                            \
    KERNEL apart_##name(int *data, int *flag, int *in_memory, int round)                           \
    {                                                                                              \
        __attribute__((shared)) int in_lds[1];                                                     \
        if (IS_LOWER) {                                                                            \
            hearing;                                                                               \
            RELEASE(flag, round);                                                                  \
            __builtin_amdgcn_endpgm();                                                             \
        }                                                                                          \
        data[THREAD] = round;                                                                      \
        telling;                                                                                   \
    }                                                                                              \
    KERNEL rounds_##name(int *words, const int *zeros, int rounds, int *stale)                     \
    {                                                                                              \
        relay([](int *in_lds, int *in_memory, int round) { telling; },                             \
              [](int *in_lds, int *in_memory, int round) { hearing; }, words, rounds, stale);      \
    }

#define TELL(place) __hip_atomic_store(place, round, __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_WORKGROUP)
#define HEAR(place)                                                                                \
    while (__hip_atomic_load(place, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_WORKGROUP) != round)      \
    continue

HANDOFF(other_barrier, barrier(), barrier())
HANDOFF(flag_in_lds, TELL(in_lds), HEAR(in_lds))
HANDOFF(flag_in_memory, TELL(in_memory), HEAR(in_memory))
