/* The accesses of code that was translated for an observer, which sees each one first. */
#include "routines.h"

INLINE void *perform(struct wave *wave, const struct watched *it)
{
    uint32_t how = it->how & (WATCH_LOAD | WATCH_STORE);
    if (it->strides && how == WATCH_LOAD)
        return load_ramp(wave, it->access, it->mask, it->buffer, it->address, it->strides);
    if (!it->low && how == WATCH_LOAD)
        return load_uniform(wave, it->access, it->mask, it->buffer, it->address);
    if (how == WATCH_LOAD)
        return load_lanes(wave, it->access, it->mask, it->buffer, it->address, it->low, it->high);
    if (it->strides)
        store_ramp(wave, it->access, it->mask, it->buffer, it->address, it->strides);
    else if (how == WATCH_STORE)
        store_lanes(wave, it->access, it->mask, it->buffer, it->address, it->low, it->high);
    else
        atomic_update(wave, it->access, it->mask, it->buffer, it->address, it->low, it->high,
                      it->composite);
    return it->buffer;
}

INLINE void *watch(struct wave *wave, struct watched *watched)
{
    enum verdict verdict = watched->mask ? observer.access(wave, watched) : VERDICT_DONE;
    void *result = verdict == VERDICT_REDO ? NULL : watched->buffer;
    if (verdict == VERDICT_PERFORM && !(watched->how & WATCH_IN_PLACE))
        result = perform(wave, watched);
    if (watched->how & WATCH_STORE)
        OBSERVE(updated);
    return result;
}

void *watch_ramp(struct wave *wave, struct access access, uint64_t mask, char *buffer,
                 uint64_t address, const int64_t *strides, uint32_t how)
{
    return watch(wave, &(struct watched){access, how, mask, buffer, address, strides});
}

void *watch_lanes(struct wave *wave, struct access access, uint64_t mask, char *buffer,
                  uint64_t base, const uint32_t *low, const uint32_t *high, uint32_t how)
{
    return watch(wave, &(struct watched){access, how, mask, buffer, base, NULL, low, high});
}

void *watch_update(struct wave *wave, struct access access, uint64_t mask, char *buffer,
                   uint64_t base, const uint32_t *low, const uint32_t *high,
                   composite_atomic *composite, uint32_t how)
{
    return watch(wave,
                 &(struct watched){access, how, mask, buffer, base, NULL, low, high, composite});
}

void *watch_uniform(struct wave *wave, struct access access, uint64_t mask, char *buffer,
                    uint64_t address, uint32_t how)
{
    memset(buffer, 0, 64); /* generated code gives no shorter one, and no load is longer */
    return watch(wave, &(struct watched){access, how, mask, buffer, address});
}

bool watch_lds_store(struct wave *wave, struct access access, uint64_t mask, char *buffer,
                     uint64_t address, const int64_t *strides, uint32_t how)
{
    struct watched it = {access, how, mask, buffer, address, strides};
    enum verdict verdict = mask ? observer.access(wave, &it) : VERDICT_DONE;
    if (verdict == VERDICT_PERFORM && it.mask != mask)
        store_ramp(wave, access, it.mask, buffer, address, strides);
    return verdict == VERDICT_PERFORM && it.mask == mask;
}

bool watch_lds_loads(struct wave *wave, uint64_t mask, char *buffer, const struct lds_load *loads,
                     const uint64_t *starts, uint32_t count)
{
    for (uint32_t n = 0; mask && n < count; n++) {
        if (observer.lds_loads &&
            (n += observer.lds_loads(wave, mask, loads + n, starts + n, count - n)) == count)
            break;
        struct access access = {SPACE_LDS, loads[n].size};
        wave->pc = loads[n].pc;
        if (!watch_ramp(wave, access, mask, buffer, starts[n], loads[n].strides, loads[n].how))
            return false;
    }
    return true;
}

int32_t watch_note(struct wave *wave, enum note what, uint64_t mask, uint32_t a, uint32_t b)
{
    return observer.note(wave, what, mask, a, b);
}
