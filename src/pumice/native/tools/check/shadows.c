/* Undefined values: those that were never written, and those that a probe has spoilt. A wave runs
 * plain code until it gets one, and from then on the shadow unit, which keeps shadows of its
 * registers (instrument/shadows.py). */
#include "check.h"

bool shadows_are_defined(const struct region *region, uint64_t offset, size_t size)
{
    const struct allocation *allocation = region->base && region->states ? (void *)region : NULL;
    if (allocation && allocation->is_shared)
        return true;
    bool are_defined = true;
    for (uint64_t at = offset; region->states && at < offset + size; at++) {
        if (region->states[at] == DEFINED)
            continue;
        /* If the dword no longer holds the poison, the CPU has written it. */
        uint64_t first = at & -4, end = MIN(first + 4, region->size);
        for (uint64_t each = first; allocation && allocation->is_filled && each < end; each++)
            if (region->states[each] != DEFINED &&
                (uint8_t)region->memory[each] != allocation->fill)
                memset(region->states + first, DEFINED, end - first);
        are_defined &= region->states[at] == DEFINED;
    }
    return are_defined;
}

void shadows_taint(struct wave *wave)
{
    struct checked_wave *state = checked(wave);
    memset(state->loaded, 0, sizeof state->loaded);
    state->unit = NULL;
    state->must_redo = wave->is_tainted = true;
}

static const struct unit *shadow_unit_of(const struct unit *unit)
{
    struct code_key key = unit->key;
    key.mode |= MODE_SHADOWED;
    int error;
    const struct jump_target *target = code_find(&current_worker->jumps, key, &error);
    if (!target || target->unit->header->op_count != unit->header->op_count)
        wave_fail(FAULT_TRANSLATION, key.address);
    return target->unit;
}

static void clear_shadows(struct wave *wave)
{
    size_t vgprs = current_worker->dispatch->kernel->kernel.vgprs, bank = 256;
    for (size_t plane = VECTOR_REGISTERS; plane < 3 * VECTOR_REGISTERS; plane += VECTOR_REGISTERS)
        for (size_t first = 0; first < MAX(vgprs, 2 * bank); first += bank) /* AGPRs are second */
            memset(wave->vectors + (plane + first) * wave->size, 0,
                   4 * MIN(vgprs, bank) * wave->size);
    memset(wave->scalars + SCALAR_SHADOWS, 0, 4 * 2 * SCALAR_SHADOWS);
}

enum exit shadows_run_op(struct wave *wave, const struct op *op)
{
    if (!wave->is_tainted) {
        enum exit exit = op->run(wave, op);
        if (!wave->is_tainted)
            return exit;
    }
    struct checked_wave *state = checked(wave);
    if (state->must_redo) { /* only now has compiled code let go of the record */
        clear_shadows(wave);
        state->must_redo = false;
    }
    if (state->unit != wave->variant->unit)
        state->shadow_unit = shadow_unit_of(state->unit = wave->variant->unit);
    op = state->shadow_unit->ops + (op - state->unit->ops);
    return op->run(wave, op);
}

/* If the table is full, the last that is of the same sort stands in. */
static uint32_t number_of(struct wave *wave, const struct origin *origin)
{
    struct wave_checks *checks = &checked(wave)->workgroup->checks;
    bool is_nan = origin->problem == PROBLEM_NAN;
    uint32_t first = is_nan ? FIRST_NAN_ORIGIN : 1, *count = &checks->origin_counts[is_nan];
    uint32_t number = first, similar = first;
    for (; number < first + *count; number++) {
        struct origin *known = &checks->origins[number];
        if (known->problem != origin->problem)
            continue;
        if (!memcmp(known->event.pcs, origin->event.pcs, sizeof origin->event.pcs))
            break;
        similar = number;
    }
    if (number == (is_nan ? ORIGINS : FIRST_NAN_ORIGIN))
        return similar;
    *count += number == first + *count;
    checks->origins[number] = *origin;
    return number;
}

/* Bits that are undefined already keep their origin. */
uint32_t shadows_spoil(struct wave *wave, uint64_t lanes, uint32_t number, uint32_t bits,
                       const struct origin *origin)
{
    bool is_vector = number >= FIRST_VGPR;
    uint32_t *first =
        is_vector ? wave->vectors + (number - FIRST_VGPR) * wave->size : wave->scalars + number;
    size_t plane = is_vector ? VECTOR_REGISTERS * wave->size : SCALAR_SHADOWS;
    uint32_t its = number_of(wave, origin);
    FOR_EACH_LANE (lane, !bits ? 0 : is_vector ? lanes : 1) {
        uint32_t *shadows = first + lane;
        shadows[3 * plane] = shadows[plane] ? shadows[3 * plane] : its;
        shadows[plane] |= bits;
        shadows[2 * plane] |= origin->problem == PROBLEM_UNINITIALIZED ? 0 : bits;
    }
    return its;
}

static struct finding use_of_memory(struct wave *wave, uint32_t lane, struct event use)
{
    const struct place *places = checked(wave)->loaded, *place = &places[lane];
    for (uint32_t other = 0; !place->pc && other < wave->size; other++)
        place = &places[other]; /* it came across lanes */
    struct finding finding = {PROBLEM_UNINITIALIZED,
                              place->space,
                              .is_same_launch = true,
                              .address = place->address,
                              .event = use,
                              .other = event_of(wave, place - places, ACTION_LOAD),
                              .area = area_of(wave, place->space, place->address)};
    memset(finding.other.pcs, 0, sizeof finding.other.pcs);
    finding.other.pcs[0] = place->pc;
    return finding;
}

/* What was never written is reported where it is used, and all else where it went wrong. */
void shadows_report_use(struct wave *wave, uint32_t lane, enum action action, uint32_t number)
{
    const struct origin *origin = &checked(wave)->workgroup->checks.origins[number % ORIGINS];
    enum problem problem = number ? origin->problem : PROBLEM_UNINITIALIZED;
    bool is_unwritten = problem == PROBLEM_UNINITIALIZED;
    uint64_t site = 0;
    for (int n = 0; n < DEVICE_FRAMES; n++)
        site = site * 31 + origin->event.pcs[n];
    if (current_worker->dispatch->kernel->kernel.is_internal ||
        (problem == PROBLEM_NAN && action != ACTION_STORE) ||
        !finding_is_new(problem, is_unwritten ? wave->entry + wave->pc : site, 0))
        return;
    struct event use = event_of(wave, lane, action);
    struct finding finding = {problem,
                              origin->space,
                              4,
                              .is_same_launch = true,
                              .address = origin->address,
                              .event = is_unwritten ? use : origin->event,
                              .other = is_unwritten ? origin->event : use,
                              .area.size = origin->size};
    if (!number)
        finding = use_of_memory(wave, lane, use);
    if (origin->ballot) { /* no instruction drops the upper half, so the mistake may be there */
        finding.other = origin->event;
        finding.other.pcs[0] = origin->ballot;
    }
    finding_report(&finding);
}

/* NULL where there are no states. `size` is cut to what is there. */
static struct region *region_with_states(struct wave *wave, struct place place, size_t *size)
{
    struct allocation *allocation =
        place.space == SPACE_GLOBAL ? allocation_at(wave, place.address) : NULL;
    bool has_states = allocation && !allocation->is_shared && !is_freed_for(wave, allocation);
    struct region *region = place.space == SPACE_LDS ? &checked(wave)->workgroup->lds
                            : has_states             ? &allocation->region
                                                     : NULL;
    if (!region || !region->states || place.address - region->base >= region->size)
        return NULL;
    *size = MIN(*size, region->size - (place.address - region->base));
    return region;
}

static bool is_in_scratch(const struct wave *wave, struct place place, size_t size)
{
    return place.space == SPACE_PRIVATE &&
           is_within(checked(wave)->dispatch->scratch_size, place.address, size);
}

static uint8_t load_private_state(struct wave *wave, uint32_t offset, uint32_t lane,
                                  uint32_t *origin)
{
    uint8_t state;
    if (scratch_find_state(wave, offset, lane, &state))
        return state;
    if (!*origin)
        *origin = number_of(wave, &(struct origin){PROBLEM_UNINITIALIZED, SPACE_PRIVATE,
                                                   checked(wave)->dispatch->scratch_size, offset,
                                                   event_of(wave, lane, ACTION_LOAD)});
    return *origin << 1;
}

static void load_states(struct wave *wave, uint8_t *complements, size_t size, uint32_t lane,
                        struct place place, uint32_t *private_origin)
{
    memset(complements, 0, size);
    for (size_t at = 0; is_in_scratch(wave, place, size) && at < size; at++)
        complements[at] = ~load_private_state(wave, place.address + at, lane, private_origin);
    const struct region *region = region_with_states(wave, place, &size);
    for (size_t at = 0; region && at < size; at++) {
        uint8_t state = region->states[place.address - region->base + at];
        complements[at] = ~state;
        if (state <= COMPUTED)
            checked(wave)->loaded[lane] = place;
    }
}

/* A variable that has no value at all. Copies of whole structs, with their padding and unused
 * members, leave private memory in wider pieces. */
static bool is_unset_variable(struct wave *wave, const uint8_t *complements, size_t size)
{
    uint8_t first = ~complements[0];
    if (first <= COMPUTED || memchr(complements, (uint8_t)~DEFINED, size))
        return false;
    return size <= 8 ||
           checked(wave)->workgroup->checks.origins[first >> 1].space == SPACE_REGISTER;
}

/* The store of the value itself has come first, and has made these bytes defined. */
static void store_states(struct wave *wave, const uint8_t *complements, size_t size, uint32_t lane,
                         struct place place)
{
    bool is_unset = is_unset_variable(wave, complements, size);
    struct region *region = region_with_states(wave, place, &size);
    uint8_t used = DEFINED;
    for (size_t at = 0; at < size; at++) {
        uint8_t state = ~complements[at];
        if (state == DEFINED)
            continue;
        if (place.space == SPACE_GLOBAL && (is_unset || state & COMPUTED))
            used = state;
        else if (is_in_scratch(wave, place, size))
            scratch_set_state(wave, place.address + at, lane, state);
        else if (region) /* origins are the workgroup's own */
            region_set_states(region, place.address - region->base + at, 1,
                              place.space == SPACE_GLOBAL ? UNWRITTEN : state);
    }
    if (used != DEFINED)
        shadows_report_use(wave, lane, ACTION_STORE, used >> 1);
}

enum verdict shadows_move(struct wave *wave, struct watched *it)
{
    bool is_uniform = !it->strides && !it->low;
    uint32_t private_origin = 0;
    uint64_t addresses[MAX_LANES];
    lane_addresses(it, addresses);
    FOR_EACH_LANE (lane, it->mask) {
        enum space space = space_of(it->access, addresses[lane]);
        struct place place = {space == SPACE_GLOBAL ? addresses[lane] : (uint32_t)addresses[lane],
                              wave->entry + wave->pc, space};
        uint8_t *complements = (uint8_t *)it->buffer + (is_uniform ? 0 : lane * it->access.size);
        if (it->how & WATCH_LOAD)
            load_states(wave, complements, it->access.size, lane, place, &private_origin);
        else
            store_states(wave, complements, it->access.size, lane, place);
    }
    return VERDICT_DONE;
}
