/* Values that were never written. A wave runs plain code until it loads one, and from then on the
 * shadow unit, which keeps shadows of its registers (instrument/shadows.py). */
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
    size_t scratch = (size_t)state->dispatch->scratch_size * wave->size;
    if (state->scratch_capacity < scratch) {
        free(state->scratch_states);
        state->scratch_states = allocate(state->scratch_capacity = scratch);
    }
    if (scratch)
        memset(state->scratch_states, DEFINED, scratch);
    memset(state->origins, 0, sizeof state->origins);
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

enum exit shadows_run_op(struct wave *wave, const struct op *op)
{
    if (!wave->is_tainted) {
        enum exit exit = op->run(wave, op);
        if (!wave->is_tainted)
            return exit;
    }
    struct checked_wave *state = checked(wave);
    if (state->must_redo) { /* only now has compiled code let go of the record */
        size_t plane = 4 * VECTOR_REGISTERS * wave->size;
        memset((char *)wave->vectors + plane, 0, (VECTOR_PLANES - 1) * plane);
        memset(wave->scalars + SCALAR_SHADOWS, 0, 4 * (VECTOR_PLANES - 1) * SCALAR_SHADOWS);
        state->must_redo = false;
    }
    if (state->unit != wave->variant->unit)
        state->shadow_unit = shadow_unit_of(state->unit = wave->variant->unit);
    op = state->shadow_unit->ops + (op - state->unit->ops);
    return op->run(wave, op);
}

/* NULL where there are none. `size` is cut to what is there. */
static uint8_t *states_at(struct wave *wave, enum space space, uint64_t address, uint32_t lane,
                          size_t *size)
{
    struct checked_wave *state = checked(wave);
    struct region scratch = {.size = state->dispatch->scratch_size};
    scratch.states = state->scratch_states + lane * scratch.size;
    const struct allocation *allocation =
        space == SPACE_GLOBAL ? allocation_at(wave, address) : NULL;
    bool has_states = allocation && !allocation->is_shared && !is_freed_for(wave, allocation);
    const struct region *region = space == SPACE_LDS       ? &state->workgroup->lds
                                  : space == SPACE_PRIVATE ? &scratch
                                  : has_states             ? &allocation->region
                                                           : NULL;
    if (!region || !region->states || address - region->base >= region->size)
        return NULL;
    *size = MIN(*size, region->size - (address - region->base));
    return region->states + (address - region->base);
}

static void report_use(struct wave *wave, uint32_t lane, enum action action)
{
    if (current_worker->dispatch->kernel->kernel.is_internal ||
        !finding_is_new(PROBLEM_UNINITIALIZED, wave->entry + wave->pc, 0))
        return;
    const struct origin *origins = checked(wave)->origins, *origin = &origins[lane];
    for (uint32_t other = 0; !origin->pc && other < wave->size; other++)
        origin = &origins[other]; /* it came across lanes */
    struct finding finding = {PROBLEM_UNINITIALIZED,
                              origin->space,
                              .is_same_launch = true,
                              .address = origin->address,
                              .event = event_of(wave, lane, action),
                              .other = event_of(wave, origin - origins, ACTION_LOAD),
                              .area = area_of(wave, origin->space, origin->address)};
    memset(finding.other.pcs, 0, sizeof finding.other.pcs);
    finding.other.pcs[0] = origin->pc;
    finding_report(&finding);
}

static void load_shadow(struct wave *wave, const struct watched *it, char *shadow, uint32_t lane,
                        struct origin origin)
{
    size_t size = it->access.size;
    const uint8_t *states = states_at(wave, origin.space, origin.address, lane, &size);
    memset(shadow, 0, it->access.size);
    for (size_t at = 0; states && at < size; at++) {
        shadow[at] = -(it->how & WATCH_COMPUTED ? states[at] == COMPUTED : states[at] != DEFINED);
        if (shadow[at] && origin.space != SPACE_PRIVATE)
            checked(wave)->origins[lane] = origin;
    }
}

/* The store of the value itself has come first, and has made these bytes defined. */
static void store_shadow(struct wave *wave, const struct watched *it, const char *shadow,
                         uint32_t lane, struct origin place)
{
    size_t size = it->access.size;
    bool is_use = it->how & WATCH_COMPUTED && place.space == SPACE_GLOBAL, is_set = false;
    uint8_t *states = states_at(wave, place.space, place.address, lane, &size);
    for (size_t at = 0; at < size; at++) {
        is_set |= shadow[at];
        if (shadow[at] && states)
            states[at] = is_use ? DEFINED : it->how & WATCH_COMPUTED ? COMPUTED : UNWRITTEN;
    }
    if (is_use && is_set)
        report_use(wave, lane, ACTION_STORE);
}

enum verdict shadows_move(struct wave *wave, struct watched *it)
{
    if (it->how & (WATCH_BRANCH | WATCH_ADDRESS)) {
        report_use(wave, __builtin_ctzll(it->mask),
                   it->how & WATCH_BRANCH ? ACTION_BRANCH : ACTION_ADDRESS);
        return VERDICT_DONE;
    }
    bool is_uniform = !it->strides && !it->low;
    uint64_t addresses[MAX_LANES];
    lane_addresses(it, addresses);
    FOR_EACH_LANE (lane, it->mask) {
        enum space space = space_of(it->access, addresses[lane]);
        struct origin place = {space == SPACE_GLOBAL ? addresses[lane] : (uint32_t)addresses[lane],
                               wave->entry + wave->pc, space};
        char *shadow = it->buffer + (is_uniform ? 0 : lane * it->access.size);
        if (it->how & WATCH_LOAD)
            load_shadow(wave, it, shadow, lane, place);
        else
            store_shadow(wave, it, shadow, lane, place);
    }
    return VERDICT_DONE;
}
