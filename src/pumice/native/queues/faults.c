/* When a queue has to stop: the driver explains why, then the runtime hears it as from the card. */
#include "abi/kfd.h"
#include "queues.h"

enum { TIMED_OUT = 124 };

void note_positions(struct dispatch *dispatch, const struct workgroup *workgroup)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    size_t room = (dispatch->position_count + workgroup->started) * sizeof(struct wave_position);
    if (!(dispatch->positions = realloc(dispatch->positions, room + 1)))
        fatal("out of memory");
    for (uint32_t i = 0; i < workgroup->started; i++) {
        const struct wave *wave = workgroup->waves[i];
        if (!wave)
            continue;
        const struct unit *unit = wave->variant->unit;
        /* A barrier ends its block, so a wave that waits there is already at the next. */
        uint32_t op = unit->blocks[wave->block].first;
        op -= wave->at_barrier && op;
        dispatch->positions[dispatch->position_count++] = (struct wave_position){
            wave->entry + unit->ops[op].offset,
            {workgroup->id[0], workgroup->id[1], workgroup->id[2]},
            i,
            wave->at_barrier,
        };
    }
    pthread_mutex_unlock(&lock);
}

static void explain(const struct dispatch *dispatch)
{
    size_t positions = dispatch->position_count * sizeof(struct wave_position);
    struct report *report = allocate(sizeof *report + positions);
    *report = dispatch->report;
    report->gpu_id = dispatch->queue->setup.gpu_id;
    report->has_no_descriptor = dispatch->launch.shader.wave_size != 0;
    report->code_epoch = code_epoch();
    if (positions)
        memcpy(report + 1, dispatch->positions, positions);
    bool is_tested = *test_directory();
    struct message request = {REQUEST_REPORT, is_tested, .length = sizeof *report + positions};
    struct reply entry = ask_driver(CONNECTION_REPORT, request, report);
    if (entry.length && !test_file_append("journal", entry.data, entry.length))
        fatal("cannot record that in %s, so the program ends here", test_directory());
    free(entry.data);
    free(report);
}

/* Whether the queue has a place for errors. */
static bool set_error(const struct queue *queue, enum queue_error error, uint32_t *event)
{
    struct kfd_context_save_area_header header;
    uint64_t word;
    if (copy_from_user(&header, queue->setup.save_area, sizeof header) ||
        copy_from_user(&word, header.err_payload_addr, sizeof word))
        return false;
    word |= 1ull << (error - 1);
    *event = header.err_event_id;
    return !copy_to_user(header.err_payload_addr, &word, sizeof word);
}

void report_fault(const struct dispatch *dispatch)
{
    static const enum queue_error errors[] = {
        [FAULT_TRAP] = ERROR_WAVE_TRAP,        [FAULT_INSTRUCTION] = ERROR_ILLEGAL_INSTRUCTION,
        [FAULT_PACKET] = ERROR_PACKET,         [FAULT_COPY_PACKET] = ERROR_PACKET,
        [FAULT_DIMENSIONS] = ERROR_DIMENSIONS, [FAULT_WORKGROUP_SIZE] = ERROR_WORKGROUP_SIZE,
        [FAULT_LDS_SIZE] = ERROR_LDS_SIZE,     [FAULT_TRANSLATION] = ERROR_CODE,
        [FAULT_COMMAND] = ERROR_PACKET,
    };
    const struct queue *queue = dispatch->queue;
    const struct report *report = &dispatch->report;
    explain(dispatch);
    if (report->fault == FAULT_TIMEOUT)
        exit_now(TIMED_OUT);
    drain_note_fault();
    uint32_t event;
    enum queue_error error = report->fault < LENGTH(errors) ? errors[report->fault] : 0;
    if (report->fault == FAULT_NO_CODE && !report->kernel_object)
        error = ERROR_CODE; /* the command processor refuses the packet, and fetches nothing */
    if (!error) {
        set_error(queue, ERROR_MEMORY_VIOLATION, &event); /* a fault does not name its queue */
        events_fire_memory_fault(queue->setup.gpu_id, report->address,
                                 report->fault == FAULT_NO_CODE);
    } else if (set_error(queue, error, &event)) {
        event_fire(event);
    } else {
        fatal("the queue has no way to report that error, so the program ends here");
    }
}
