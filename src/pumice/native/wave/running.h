/* Running a wave. The path that compiled code takes to its end or to a barrier is inline. */
#pragma once

#include "wave.h"

enum {
    CREDIT_STEP = 4093, /* a prime, lest sampling fall into step with the kernel */
    ENTRY_WORK = 40,    /* compiled code counts only its loops */
};

_Noreturn void lane_fail(enum fault fault, uint64_t address, uint32_t lane);

/* Deals with an exit, and runs on until the wave ends or pauses. */
enum exit wave_go_on(struct worker *worker, struct wave *wave, enum exit exit);

INLINE uint32_t roll(struct worker *worker)
{
    worker->random = worker->random * 6364136223846793005 + 1442695040888963407;
    return worker->random >> 32;
}

INLINE int32_t wave_budget(struct worker *worker)
{
    return settings.stress ? 1 + roll(worker) % 200 : worker->budget;
}

INLINE void credit_work(struct worker *worker, struct wave *wave, uint32_t instructions)
{
    if ((worker->work += instructions + ENTRY_WORK) > 64 * CREDIT_STEP) {
        wave->variant->work += worker->work;
        worker->work = 0;
    }
}

INLINE enum exit run_compiled(struct worker *worker, struct wave *wave)
{
    if (__builtin_expect(settings.stress, false))
        wave->scalars[STRESS_BITS] = roll(worker);
    int32_t budget = wave->budget;
    enum exit exit = wave->version->run(wave, wave->block);
    credit_work(worker, wave, budget - wave->budget);
    return exit;
}

INLINE enum exit wave_finish_turn(struct worker *worker, struct wave *wave, enum exit exit)
{
    if (exit != EXIT_END && exit != EXIT_BARRIER)
        exit = wave_go_on(worker, wave, exit);
    worker->wave = NULL;
    return exit;
}

INLINE enum exit wave_run(struct worker *worker, struct wave *wave)
{
    worker->wave = wave;
    return wave_finish_turn(worker, wave, wave->version ? run_compiled(worker, wave) : EXIT_NEXT);
}
