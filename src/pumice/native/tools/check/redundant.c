/* Redundant waves. Where a block has fewer elements than threads, Triton has several waves load
 * each and only one store it. A wave that stores nothing, whatever it loads, cannot lose a race. */
#include "history.h"

struct held_race {
    struct finding finding;
    uint32_t other_pc, count;
    struct held_race *next;
};

static bool loads_only_data(const struct wave *wave, uint64_t pc)
{
    size_t length;
    const uint64_t *loads = unit_answer(wave->variant->unit, ENTRY_DATA_LOADS, &length);
    for (size_t n = 0; n < length / sizeof *loads; n++)
        if (loads[n] == pc)
            return true;
    return false;
}

bool redundant_was(const struct wave *wave, struct entry load)
{
    const struct checked_workgroup *workgroup = checked(wave)->workgroup;
    return serial_of(load.stamp) == workgroup->serial &&
           workgroup->ended_without_store >> (load.stamp >> STAMP_WAVE & 31) & 1 &&
           loads_only_data(wave, event_from_history(load.stamp, load.site, ACTION_LOAD).pcs[0]);
}

bool redundant_may_be(const struct wave *wave, struct entry store, struct entry load)
{
    const struct checked_wave *state = checked(wave);
    return !state->has_stored && serial_of(store.stamp) == state->workgroup->serial &&
           load.site >> SITE_PC == site_of(wave) >> SITE_PC &&
           loads_only_data(wave, wave->entry + wave->pc);
}

void redundant_hold(struct wave *wave, const struct finding *race, uint32_t other_pc)
{
    struct held_race **link = &checked(wave)->held;
    while (*link &&
           ((*link)->finding.event.pcs[0] != race->event.pcs[0] || (*link)->other_pc != other_pc))
        link = &(*link)->next;
    if (!*link)
        *(*link = allocate(sizeof **link)) = (struct held_race){*race, other_pc};
    (*link)->count++;
}

void redundant_note_store(struct wave *wave)
{
    checked(wave)->has_stored = true;
    for (struct held_race *it = checked(wave)->held; it; it = it->next)
        for (uint32_t n = 0; n < it->count; n++)
            if (finding_is_new(PROBLEM_RACE, it->finding.event.pcs[0], it->other_pc))
                finding_report(&it->finding);
}

void redundant_end(struct wave *wave)
{
    struct checked_wave *state = checked(wave);
    state->workgroup->ended_without_store |= (uint32_t)!state->has_stored << state->index;
    for (struct held_race *it; (it = state->held); free(it))
        state->held = it->next;
}
