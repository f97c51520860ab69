/* What is checked within one wave, with the help of the probes of translate/checks/. */
#pragma once

#include "tools/tools.h"

enum { ORIGINS = 127 }; /* a byte's state holds the number of one, and is never DEFINED */

/* Where undefined bits come from. Memory that was never written has number zero, and no entry. */
struct origin {
    enum problem problem;
    uint32_t space, size;
    uint64_t address;
    struct event event;
    uint64_t ballot; /* the instruction that made a mask, if that was cut */
};

/* One for each workgroup. */
struct wave_checks {
    uint32_t origin_counts[2]; /* below FIRST_NAN_ORIGIN, and from there on */
    struct origin origins[ORIGINS];
    struct flight *flights;
    uint32_t flight_count, flight_capacity;
    const struct unit *unit; /* whose sites these are */
    struct array_site *sites;
    size_t site_count;
};

/* One for each wave. Its bytes from `known` on have not been touched. */
struct scratch_shadow {
    struct scratch_byte {
        uint64_t defined, has_state; /* a bit for each lane; neither, if it was never written */
    } *bytes;
    uint8_t (*states)[MAX_LANES];
    uint32_t known, capacity;
};

INLINE void wave_checks_start(struct wave_checks *it)
{
    it->origin_counts[0] = it->origin_counts[1] = it->flight_count = 0;
    it->unit = NULL;
}

/* notes.c */
int32_t take_note(struct wave *wave, enum note note, uint64_t mask, uint32_t a, uint32_t b);

/* flights.c */
enum verdict flights_access(struct wave *wave, const struct watched *it);
void flights_land(struct wave *wave, uint32_t queue, uint32_t ticket);
void flights_signal(const struct wave *wave);
void flights_pass_barrier(const struct workgroup *workgroup);

/* arrays.c */
struct array_site *arrays_site(struct wave *wave, const struct watched *it); /* or NULL */
void arrays_check(struct wave *wave, const struct watched *it);
uint32_t arrays_room_in_registers(struct wave *wave); /* in bytes */

/* scratch.c. The first gives whether a load finds anything undefined. */
bool scratch_access(struct wave *wave, uint32_t offset, uint32_t size, uint64_t lanes, bool stores);
bool scratch_passes(struct wave *wave, const struct watched *it);
bool scratch_find_state(struct wave *wave, uint32_t offset, uint32_t lane, uint8_t *state);
void scratch_set_state(struct wave *wave, uint32_t offset, uint32_t lane, uint8_t state);
