/* The command processor: queues of each kind, and the pool of workers that serves them. */
#pragma once

#include "abi/hsa.h"
#include "pm4.h"
#include "wave/wave.h"

enum { GFX125 = 125 }; /* gfx1250's generation */

struct queue {
    struct queue_setup setup;
    const struct queue_ops *ops;
    uint32_t id;
    uint64_t read; /* of AQL and PM4. The one in memory is only a report, as on the card. */
    _Atomic uint32_t priority;
    uint32_t oldest, running; /* the dispatches in flight, as a ring; they retire in order */
    bool is_paused, is_halted;
    void *observed;
    struct gws_resource gws[GWS_RESOURCES];
    struct dispatch dispatches[IN_FLIGHT];
    struct pm4 pm4;
};

/* One worker's part in one dispatch. */
struct assignment {
    struct assignment *next;
    struct dispatch *dispatch;
    uint64_t first, end, batch;             /* the workgroups that it has claimed and not started */
    uint32_t id[3];                         /* of the first */
    struct workgroup *resident, **cursor;   /* the next to have its turn in this pass */
    uint32_t resident_waves, counted_waves; /* the latter as the dispatch has them */
    uint64_t resident_since;                /* when it last had none */
    uint64_t stalled_since;                 /* about when one last ended */
    uint64_t charged, work_time;
    bool has_slept; /* in this pass */
};

/* What came of a queue's next packet. After STEP_BAD, the dispatch's report says why. */
enum step { STEP_DONE, STEP_STARTED, STEP_EMPTY, STEP_BLOCKED, STEP_BAD };

/* A kind of queue. All but `work` are called under the queues' lock. */
struct queue_ops {
    uint32_t most_in_flight;
    bool runs_kernels;
    bool is_silent; /* nothing tells of its doorbell, so it is looked at every time */
    bool (*has_packet)(const struct queue *);
    uint64_t (*backlog)(const struct queue *);            /* packets that are yet to retire */
    enum step (*step)(struct queue *, struct dispatch *); /* may start this dispatch */
    void (*work)(struct worker *, struct assignment *, uint64_t now); /* for one turn */
    void (*retire)(struct queue *, struct dispatch *);
    void (*stop)(struct queue *); /* may be NULL */
};

/* aql.c */
extern HIDDEN const struct queue_ops aql_queue;
struct packet *aql_packet(const struct queue *queue, uint64_t index);
bool aql_is_signal(const struct amd_signal *signal); /* or none */
bool aql_is_submitted(const struct queue *queue, uint64_t index);
bool aql_has_packet(const struct queue *queue);
enum step aql_step(struct queue *queue, struct dispatch *dispatch);
void aql_retire(struct queue *queue, uint64_t started_at);

/* sdma.c */
extern HIDDEN const struct queue_ops sdma_queue;

/* pm4.c */
extern HIDDEN const struct queue_ops pm4_queue;
enum step pm4_step(struct queue *queue, struct dispatch *dispatch); /* one command */
bool pm4_return(struct pm4 *pm4); /* from the buffers that have ended; whether all have */

/* commands.c */
signal_handler command_catch_fault;

/* queue.c */
void queue_start(uint32_t id, const struct queue_setup *setup, const struct queue_ops *ops);
void queue_stop(uint32_t id);
void queue_update(uint32_t id, bool is_paused, uint32_t priority);
void queues_ring(uint64_t read_index);                                    /* the address of one */
void queues_visit(void (*visit)(struct queue *, void *), void *argument); /* under their lock */
uint64_t queue_backlog(const struct queue *queue); /* packets that are yet to retire */
bool queues_have_work(void);
bool queues_are_blocked(void);
bool queues_serve(struct worker *worker); /* whether any packet moved */
void queues_leave(struct dispatch *dispatch);
struct eventcount *signal_wakeup(const struct amd_signal *signal);

/* dispatch.c. It takes `dispatch->launch`. */
enum step dispatch_prepare(struct dispatch *dispatch);
void dispatch_finish(struct dispatch *dispatch);

/* loader.c. Both need the queues' lock. After -EAGAIN, ask again later. */
int loader_find_code(struct dispatch *dispatch);
bool loader_is_idle(void);

/* pool.c */
void pool_start(void);
void pool_expect_work(void);
void pool_wake_helpers(void); /* as many as leave a core to the caller */
uint64_t pool_time_to_share(void);
void pool_parallelize(struct dispatch *dispatch);
void worker_join(struct worker *worker, struct dispatch *dispatch);

/* assignment.c */
bool assignment_take_turn(struct worker *worker, struct assignment *assignment,
                          uint64_t now); /* if it has more */
void assignment_run_workgroups(struct worker *worker, struct assignment *assignment, uint64_t now);
void assignment_end(struct worker *worker, struct assignment *assignment);
uint64_t most_resident_waves(const struct dispatch *dispatch); /* on all workers together */

/* placement.c */
void placement_start(void);
void placement_note(const struct worker *worker);  /* from time to time, and after it has slept */
void placement_spread(const struct worker *waker); /* before it wakes the others */

/* lending.c */
bool lending_help(void); /* whether there was something to do */

/* drain.c */
void drain_register(void); /* before work is submitted */
void drain_at_last(void);
void drain_nap(void); /* a millisecond, and the rest of any translation */
void drain_note_fault(void);
bool drain_has_fault(void);
EXPORT void pumice_drain_case(void);
void drain_note_stop(struct queue *queue);

/* faults.c */
void note_positions(struct dispatch *dispatch, const struct workgroup *workgroup);
void report_fault(const struct dispatch *dispatch);
