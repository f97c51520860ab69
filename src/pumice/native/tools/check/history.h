/* Reading a region's shadows: who has touched a dword, and whether that is plainly in the past. */
#pragma once

#include "check.h"

/* The bits of a stamp that name a wave, and those of its step. */
#define STAMP_IDENTITY ((uint64_t)UINT32_MAX << STAMP_WORKGROUP | 31 << STAMP_WAVE)
#define STAMP_ANY_STEP ((uint64_t)MOST_STEPS << STAMP_STEP)

INLINE uint32_t serial_of(uint64_t stamp)
{
    return stamp >> STAMP_WORKGROUP;
}

INLINE uint32_t step_of(uint64_t stamp)
{
    return (uint32_t)stamp >> STAMP_STEP;
}

INLINE bool is_of_launch(const struct launch_record *launch, uint64_t stamp)
{
    return serial_of(stamp) - launch->first < launch->end - launch->first;
}

/* The accesses that are plainly ordered before a wave's: its own, its workgroup's from
 * before the last barrier, and those of a range of other workgroups'. */
struct past {
    uint64_t me, mine, passed, others, others_span;
};

INLINE uint64_t stamp_of(const struct checked_wave *state)
{
    return state->identity | state->workgroup->step << STAMP_STEP;
}

/* What another workgroup left in the history of LDS does not count. */
INLINE struct past past_of(const struct checked_wave *state, bool is_lds)
{
    const struct checked_workgroup *workgroup = state->workgroup;
    uint64_t one = 1ull << STAMP_WORKGROUP, mine = workgroup->serial * one;
    return (struct past){stamp_of(state), mine, (uint64_t)workgroup->barrier_step << STAMP_STEP,
                         is_lds ? mine + one : 0, is_lds ? -one : state->dispatch->horizon * one};
}

/* a stamp may be a vector. */
#define IS_IN_PAST(stamp, past)                                                                    \
    (((stamp) - (past).others < (past).others_span) | ((stamp) - (past).mine < (past).passed) |    \
     ((((stamp) ^ (past).me) & STAMP_IDENTITY) == 0))

INLINE uint32_t site_at(uint64_t pc)
{
    return pc >> 2 << SITE_PC;
}

INLINE uint32_t site_of(const struct wave *wave)
{
    return site_at(wave->entry + wave->pc);
}

/* One bound serves a whole launch, or in LDS the time between two barriers, so that it is seldom
 * written. */
INLINE uint64_t bound_of(const struct checked_wave *state, bool is_lds)
{
    struct past past = past_of(state, is_lds);
    return is_lds ? past.mine + past.passed
                  : ((uint64_t)state->dispatch->launch->end << STAMP_WORKGROUP) - 1;
}

/* All stamps below this are in the past. */
INLINE uint64_t horizon_of(const struct checked_wave *state, bool is_lds)
{
    return is_lds ? bound_of(state, true) : past_of(state, false).others_span;
}

/* Before a history gets an entry. Gives whether that is its first under this bound. */
INLINE bool history_open(struct history *history, uint64_t bound)
{
    if (LIKELY(history->bound >= bound))
        return false;
    history->bound = bound;
    return true;
}

/* Threads share lines, so each is read and written as one vector, which is never torn. */
typedef uint64_t line_bits __attribute__((ext_vector_type(2)));

INLINE struct line line_read(const struct history *history, uint64_t number)
{
    line_bits bits = *(volatile line_bits *)&history->lines[number];
    return __builtin_bit_cast(struct line, bits);
}

INLINE void line_write(const struct history *history, uint64_t number, struct line line)
{
    *(volatile line_bits *)&history->lines[number] = __builtin_bit_cast(line_bits, line);
}

/* history.c */
void line_split(const struct history *history, uint64_t number, uint64_t bound);
struct entry history_at(const struct history *history, uint64_t dword);
void history_keep_store(struct region *region, uint64_t dword, struct entry store,
                        const struct checked_wave *state);

/* Before one of its dwords gets an entry. */
INLINE void line_open(const struct history *history, uint64_t number, uint64_t bound)
{
    const volatile struct line *line = &history->lines[number];
    if (!line->is_split || line->stamp < bound)
        line_split(history, number, bound);
}

INLINE void history_write(const struct history *history, uint64_t dword, uint64_t stamp,
                          uint32_t site)
{
    uint64_t old = history->stamp[dword];
    history->stamp[dword] = stamp | ((old ^ stamp) <= STAMP_BYTES ? old & STAMP_BYTES : 0);
    history->site[dword] = site;
}

/* For an atomic on global memory, where threads meet: none may miss another's entry. */
INLINE uint64_t history_swap(struct region *region, uint64_t dword, struct entry new,
                             const struct checked_wave *state, struct past past)
{
    const struct history *stores = &region->stores;
    uint64_t old = __atomic_load_n(&stores->stamp[dword], __ATOMIC_RELAXED);
    if (IS_IN_PAST(old, past) && !(old & (STAMP_SIGNALS | STAMP_ATOMIC)) &&
        serial_of(old) == state->workgroup->serial) /* first, so that it is never out of sight */
        history_keep_store(region, dword, (struct entry){old, stores->site[dword]}, state);
    old = __atomic_exchange_n(&stores->stamp[dword], new.stamp, __ATOMIC_SEQ_CST);
    if (!IS_IN_PAST(old, past))
        state->workgroup->counter = &stores->stamp[dword];
    stores->site[dword] = new.site;
    return old;
}

typedef uint64_t state_vector __attribute__((ext_vector_type(4), aligned(1)));

INLINE bool states_are_defined(const uint8_t *first, size_t size)
{
    if (size == 4)
        return *(uint32_t *)first == UINT32_MAX;
    if (size >= sizeof(state_vector)) {
        state_vector all = *(state_vector *)(first + size - sizeof all);
#pragma clang loop unroll(disable)
        for (size_t at = 0; at + sizeof all < size; at += sizeof all)
            all &= *(state_vector *)(first + at);
        return __builtin_reduce_and(all == UINT64_MAX);
    }
    uint64_t all = size >= 8 ? *(uint64_t *)(first + size - 8) : UINT64_MAX;
    size_t step = size >= 8 ? 8 : 1;
#pragma clang loop vectorize(disable) unroll(disable)
    for (size_t at = 0; at + step <= size; at += step)
        all &= step == 8 ? *(uint64_t *)(first + at) : (uint64_t)(int8_t)first[at];
    return all == UINT64_MAX;
}

/* Those of the dword at `at` that lie from there to `end`. */
INLINE uint64_t bytes_of_dword(uint64_t at, uint64_t end)
{
    return ((1 << (MIN((at | 3) + 1, end) - at)) - 1) << at % 4;
}

/* A loop around a compare-and-swap takes its first guess from a plain load, and in LDS an atomic
 * load of a flag is the same instruction as a plain one. */
INLINE uint64_t flags_of(const struct watched *it, enum action action, bool is_lds)
{
    enum atomic kind = it->access.atomic;
    bool is_flag = kind == ATOMIC_COMPARE_SWAP || kind == ATOMIC_FCOMPARE_SWAP ||
                   kind == ATOMIC_SWAP || kind == ATOMIC_ARRIVE || (is_lds && kind == ATOMIC_OR);
    uint64_t flags = action == ACTION_ATOMIC ? STAMP_ATOMIC | is_flag * STAMP_SIGNALS : 0;
    if (action != ACTION_LOAD && !is_lds)
        flags |= (it->how & WATCH_SIGNALS ? STAMP_SIGNALS : 0) |
                 (it->how & WATCH_NARROW ? STAMP_NARROW : 0);
    return flags;
}

/* Atomics that can only read are how some libraries load a flag. */
INLINE bool only_reads(const struct watched *it, uint32_t lane)
{
    if (it->access.atomic != ATOMIC_ADD && it->access.atomic != ATOMIC_OR)
        return false;
    const uint32_t *value = (void *)(it->buffer + lane * it->access.size);
    return !value[0] && !value[it->access.size / 8];
}
