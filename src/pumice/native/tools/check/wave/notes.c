/* What probes and shadow units tell the checker. */
#include "tools/check/check.h"

static void report_pair(struct wave *wave, uint32_t lane, int32_t distance, struct finding finding)
{
    uint64_t pc = wave->entry + wave->pc;
    if (!finding_is_new(finding.problem, pc, 0))
        return;
    finding.event = event_of(wave, lane, finding.event.action);
    finding.other = event_of(wave, lane, finding.other.action);
    finding.other.pcs[0] += distance;
    finding.is_same_launch = true;
    finding_report(&finding);
}

static void report_index(struct wave *wave, uint32_t lane, uint64_t offset, uint32_t room)
{
    if (finding_is_new(PROBLEM_OUT_OF_BOUNDS, wave->entry + wave->pc, 0))
        finding_report(
            &(struct finding){PROBLEM_OUT_OF_BOUNDS, SPACE_REGISTER, 4, .address = offset,
                              .event = event_of(wave, lane, ACTION_STORE), .area.size = room});
}

static int32_t spoil(struct wave *wave, uint64_t lanes, uint32_t number, uint32_t bits,
                     enum action action, struct origin origin)
{
    if (!wave->is_tainted) {
        shadows_taint(wave);
        return -1;
    }
    origin.event = event_of(wave, __builtin_ctzll(lanes), action);
    return shadows_spoil(wave, lanes, number, bits, &origin);
}

int32_t take_note(struct wave *wave, enum note note, uint64_t mask, uint32_t a, uint32_t b)
{
    uint32_t lane = __builtin_ctzll(mask), room;
    switch (note) {
    case NOTE_BRANCH:
    case NOTE_ADDRESS:
        shadows_report_use(wave, lane, note == NOTE_BRANCH ? ACTION_BRANCH : ACTION_ADDRESS, a);
        break;
    case NOTE_EARLY:
        report_pair(wave, lane, a,
                    (struct finding){PROBLEM_WAIT, SPACE_REGISTER, 4, .address = b / 2,
                                     .event.action = b % 2 ? ACTION_STORE : ACTION_LOAD,
                                     .other.action = ACTION_LOAD});
        break;
    case NOTE_HAZARD:
        report_pair(wave, lane, a,
                    (struct finding){PROBLEM_HAZARD, .size = b, .event.action = ACTION_COMPUTE,
                                     .other.action = ACTION_COMPUTE});
        break;
    case NOTE_LANDED:
        flights_land(wave, a, b);
        break;
    case NOTE_INDEXED_WRITE:
        if (4ull * b >= (room = arrays_room_in_registers(wave)))
            report_index(wave, lane, 4ull * b, room);
        break;
    case NOTE_UNDERRUN:
        check_dropped(wave, &(struct watched){.access.size = b >> 16 & 0xFF, .how = b >> 24},
                      (uint64_t)(b & 0xFFFF) << 32 | a, lane);
        break;
    case NOTE_INDEXED_READ:
        if (4ull * b < (room = arrays_room_in_registers(wave)))
            break;
        return spoil(wave, mask, a, -1, ACTION_LOAD,
                     (struct origin){PROBLEM_OUT_OF_BOUNDS, SPACE_REGISTER, room, 4ull * b});
    case NOTE_UNWRITTEN:
        return spoil(wave, mask, a, b, ACTION_LOAD,
                     (struct origin){PROBLEM_UNINITIALIZED, SPACE_REGISTER, .address = a});
    case NOTE_INACTIVE_LANE:
        return spoil(wave, mask, a, b, ACTION_SHUFFLE, (struct origin){PROBLEM_LANE});
    case NOTE_CUT_MASK:
        return spoil(wave, mask, a % 1024, b, ACTION_CUT,
                     (struct origin){PROBLEM_LANE, .ballot = wave->entry + 4 * ((int32_t)a >> 10)});
    case NOTE_NOT_FINITE:
        return spoil(wave, mask, a, b, ACTION_COMPUTE, (struct origin){PROBLEM_NAN});
    }
    return 0;
}
