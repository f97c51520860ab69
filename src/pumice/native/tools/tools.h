/* `pumice check`, `trace`, `profile`, `debug` and `--shuffle`, and what they have in common. */
#pragma once

#include "abi/hsa_tables.h"
#include "abi/journal.h"
#include "queues/queues.h"
#include "wave/routines/routines.h"
#include "wave/routines/spaces.h"

extern HIDDEN const struct observer checker, tracer, profiler;
extern HIDDEN const struct scheduler shuffler;

/* Put our function into one of HSA's tables, and keep the one that was there. */
#define WRAP(table, index, ours, real)                                                             \
    ((table)[index] == (void *)(ours) ? NULL : ((real) = (table)[index], (table)[index] = (ours)))

/* tools.c */
void tools_load_runtime(void **core, void **amd);
void tools_code_loaded(void);
bool is_device_pool(uint64_t pool);
bool is_coarse_pool(uint64_t pool);
void journal_write(uint32_t kind, const void *entry, size_t size);
void lane_addresses(const struct watched *watched, uint64_t addresses[MAX_LANES]);

/* check/host/, for dlsym */
void python_notice_cupy(void);
bool is_hip(const char *path); /* of a library */
bool hip_is_wrapped(const char *name);
void *hip_symbol(void *library, const char *name);

/* debug/debug.c. It keeps the observer that there is. */
void debugger_attach(void);

/* tallies.c */
void tallies_enter(struct wave *wave, enum exit exit);

/* traffic.c */
void traffic_add(struct traffic *sum, const struct watched *watched);

/* check/host/guards.c, before a system call */
void guards_open(const void *buffer, size_t size, bool is_write, const void *caller);
