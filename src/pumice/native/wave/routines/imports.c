/* The functions that generated code is linked with. */
#include <math.h>

#include "routines.h"

enum { CLOCK_COST = BUDGET / 4 };

/* A wave that keeps reading the clock is waiting. It yields soon, so that such waits overlap. */
static uint64_t wave_clock(void)
{
    current_worker->wave->budget -= CLOCK_COST;
    current_worker->has_slept = true;
    return gpu_clock();
}

__attribute__((preserve_most)) static bool run_refill(struct run *slot, uint64_t address,
                                                      uint64_t extent)
{
    return run_find(slot, address, extent);
}

static float from_half(_Float16 value)
{
    return value;
}

static _Float16 to_half(float value)
{
    return value;
}

#define ROUTINE(name) {"pumice_" #name, name}
#define LIBRARY(name) {#name, name}
#define MATH(name) LIBRARY(name), LIBRARY(name##f)

/* All that generated code may call: our routines, and what LLVM uses for missing instructions. */
static const struct {
    const char *name;
    void *function;
} importable[] = {
    ROUTINE(load_ramp),
    ROUTINE(load_lanes),
    ROUTINE(load_uniform),
    ROUTINE(store_ramp),
    ROUTINE(store_lanes),
    ROUTINE(atomic_update),
    ROUTINE(watch_ramp),
    ROUTINE(watch_lanes),
    ROUTINE(watch_update),
    ROUTINE(watch_uniform),
    ROUTINE(watch_lds_loads),
    ROUTINE(watch_lds_store),
    ROUTINE(watch_note),
    ROUTINE(run_refill),
    ROUTINE(permute),
    ROUTINE(push),
    ROUTINE(directed_fma),
    ROUTINE(prepare_tiles),
    ROUTINE(barrier_init),
    ROUTINE(barrier_signal),
    ROUTINE(barrier_join),
    ROUTINE(barrier_state),
    ROUTINE(barrier_leave),
    ROUTINE(tensor_load),
    ROUTINE(tensor_store),
    ROUTINE(tensor_announce),
    {"pumice_clock", wave_clock},
    MATH(fma),
    MATH(floor),
    MATH(ceil),
    MATH(trunc),
    LIBRARY(memcpy),
    LIBRARY(memset),
    {"roundeven", rint},
    {"roundevenf", rintf},
    {"__extendhfsf2", from_half},
    {"__truncsfhf2", to_half},
};

void *find_import(const char *name)
{
    for (size_t i = 0; i < LENGTH(importable); i++)
        if (!strcmp(importable[i].name, name))
            return importable[i].function;
    fatal("translated code calls %s, which Pumice does not supply", name);
}
