/* What generated code calls.
 *
 * A buffer holds `access.size` bytes for each lane, one lane after another. A load gives a pointer
 * to its data in that form: the buffer, or the memory itself where that already looks so.
 */
#pragma once

#include "wave/running.h"

void *find_import(const char *name);

/* At `address`, plus a stride for each set bit of the lane number. */
void *load_ramp(struct wave *wave, struct access access, uint64_t mask, char *buffer,
                uint64_t address, const int64_t *strides);
void store_ramp(struct wave *wave, struct access access, uint64_t mask, char *buffer,
                uint64_t address, const int64_t *strides);

/* At `base`, plus an offset for each lane in two halves; `high` may be NULL. */
void *load_lanes(struct wave *wave, struct access access, uint64_t mask, char *buffer,
                 uint64_t base, const uint32_t *low, const uint32_t *high);
void store_lanes(struct wave *wave, struct access access, uint64_t mask, char *buffer,
                 uint64_t base, const uint32_t *low, const uint32_t *high);
/* An atomic with two operands has both in the buffer. The old values replace them. */
void *atomic_update(struct wave *wave, struct access access, uint64_t mask, char *buffer,
                    uint64_t base, const uint32_t *low, const uint32_t *high,
                    composite_atomic *composite);
/* For another back end, and not a composite one. */
uint64_t atomic_update_one(enum atomic atomic, size_t size, void *memory, uint64_t data,
                           uint64_t second);

/* One value for the whole wave. */
void *load_uniform(struct wave *wave, struct access access, uint64_t mask, char *buffer,
                   uint64_t address);

void permute(struct wave *wave, uint32_t *result, const uint32_t *values, const uint32_t *sources,
             uint64_t lanes);
void push(struct wave *wave, uint32_t *result, const uint32_t *values, const uint32_t *targets,
          uint64_t mask);
void directed_fma(double *result, const double *a, const double *b, const double *c, uint32_t count,
                  uint32_t mode, uint32_t bits);

/* Whether this thread can now use AMX. Only for a host that has it. */
uint32_t prepare_tiles(void);

/* tensors.c */
routine tensor_load, tensor_store; /* a descriptor */
routine tensor_announce; /* for the checker: a descriptor, a flight's label, whether it loads */

/* The same accesses, shown to the observer first. `how` is WATCH_ bits; NULL means "give up". */
void *watch_ramp(struct wave *wave, struct access access, uint64_t mask, char *buffer,
                 uint64_t address, const int64_t *strides, uint32_t how);
void *watch_lanes(struct wave *wave, struct access access, uint64_t mask, char *buffer,
                  uint64_t base, const uint32_t *low, const uint32_t *high, uint32_t how);
void *watch_update(struct wave *wave, struct access access, uint64_t mask, char *buffer,
                   uint64_t base, const uint32_t *low, const uint32_t *high,
                   composite_atomic *composite, uint32_t how);
void *watch_uniform(struct wave *wave, struct access access, uint64_t mask, char *buffer,
                    uint64_t address, uint32_t how);
/* Gives whether generated code is to make it, which it is unless a lane is left out. */
bool watch_lds_store(struct wave *wave, struct access access, uint64_t mask, char *buffer,
                     uint64_t address, const int64_t *strides, uint32_t how);
/* Several at once, each from its start. False means "give up". */
bool watch_lds_loads(struct wave *wave, uint64_t mask, char *buffer, const struct lds_load *loads,
                     const uint64_t *starts, uint32_t count);
int32_t watch_note(struct wave *wave, enum note what, uint64_t mask, uint32_t a, uint32_t b);
