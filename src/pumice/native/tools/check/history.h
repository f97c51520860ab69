/* Reading a region's shadows: who has touched a dword, and whether that is plainly in the past. */
#pragma once

#include "check.h"

/* The bits of a stamp that name a wave. */
#define STAMP_IDENTITY ((uint64_t)UINT32_MAX << STAMP_WORKGROUP | 31 << STAMP_WAVE)

/* The accesses that are plainly ordered before a wave's: its own, its workgroup's from
 * before the last barrier, and those of a range of other workgroups'. */
struct past {
    uint64_t me, mine, passed, others, others_span;
};

/* What another workgroup left in the history of LDS does not count. */
INLINE struct past past_of(const struct checked_wave *state, bool is_lds)
{
    const struct checked_workgroup *workgroup = state->workgroup;
    uint64_t one = 1ull << STAMP_WORKGROUP, mine = workgroup->serial * one;
    return (struct past){mine | workgroup->step << STAMP_STEP | state->index << STAMP_WAVE, mine,
                         (uint64_t)workgroup->barrier_step << STAMP_STEP, is_lds ? mine + one : 0,
                         is_lds ? -one : state->dispatch->horizon * one};
}

/* a stamp may be a vector. */
#define IS_IN_PAST(stamp, past)                                                                    \
    (((stamp) - (past).others < (past).others_span) | ((stamp) - (past).mine < (past).passed) |    \
     ((((stamp) ^ (past).me) & STAMP_IDENTITY) == 0))

INLINE uint32_t site_of(const struct wave *wave)
{
    return (wave->entry + wave->pc) >> 2 << SITE_PC;
}

/* Before a history gets an entry. A launch raises the bound once, so that its threads share it. */
INLINE void history_open(struct history *history, const struct checked_wave *state, bool is_lds)
{
    uint64_t bound = is_lds ? past_of(state, true).me
                            : (uint64_t)state->dispatch->launch->end << STAMP_WORKGROUP;
    if (history->bound < bound)
        history->bound = bound;
}

INLINE bool history_is_past(const struct history *history, struct past past, bool is_lds)
{
    return is_lds ? history->bound < past.mine + past.passed : history->bound <= past.others_span;
}

INLINE void history_write(const struct history *history, uint64_t dword, uint64_t stamp,
                          uint32_t site)
{
    uint64_t old = history->stamp[dword];
    history->stamp[dword] = stamp | ((old ^ stamp) <= STAMP_BYTES ? old & STAMP_BYTES : 0);
    history->site[dword] = site;
}

/* For an atomic on global memory, where threads meet: none may miss another's entry. */
INLINE uint64_t history_swap(const struct history *history, uint64_t dword, uint64_t stamp,
                             uint32_t site, struct checked_workgroup *workgroup, struct past past)
{
    uint64_t old = __atomic_exchange_n(&history->stamp[dword], stamp, __ATOMIC_SEQ_CST);
    history->site[dword] = site;
    if (!IS_IN_PAST(old, past))
        workgroup->counter = &history->stamp[dword];
    return old;
}

INLINE bool states_are_defined(const uint8_t *first, size_t size)
{
    typedef uint64_t states __attribute__((ext_vector_type(4), aligned(1)));
    if (size == 4)
        return *(uint32_t *)first == UINT32_MAX;
    states all = UINT64_MAX;
    size_t at = 0;
    for (; at + sizeof all <= size; at += sizeof all)
        all &= *(states *)(first + at);
    uint64_t rest = __builtin_reduce_and(all);
#pragma clang loop vectorize(disable) unroll(disable)
    for (; at + sizeof rest <= size; at += sizeof rest)
        rest &= *(uint64_t *)(first + at);
#pragma clang loop vectorize(disable) unroll(disable)
    for (; at < size; at++)
        rest &= (int8_t)first[at];
    return rest == UINT64_MAX;
}

/* Those of the dword at `at` that lie from there to `end`. */
INLINE uint64_t bytes_of_dword(uint64_t at, uint64_t end)
{
    return ((1 << (MIN((at | 3) + 1, end) - at)) - 1) << at % 4;
}

/* Whether an atomic is meant to meet plain loads. A loop around a compare-and-swap takes its first
 * guess from one, and in LDS an atomic load of a flag is the same instruction as a plain one. */
INLINE bool signals(const struct watched *it, bool is_lds)
{
    enum atomic kind = it->access.atomic;
    return kind == ATOMIC_COMPARE_SWAP || kind == ATOMIC_FCOMPARE_SWAP ||
           (is_lds && (kind == ATOMIC_SWAP || kind == ATOMIC_OR));
}

/* Atomics that can only read are how some libraries load a flag. */
INLINE bool only_reads(const struct watched *it, uint32_t lane)
{
    if (it->access.atomic != ATOMIC_ADD && it->access.atomic != ATOMIC_OR)
        return false;
    const uint32_t *value = (void *)(it->buffer + lane * it->access.size);
    return !value[0] && !value[it->access.size / 8];
}
