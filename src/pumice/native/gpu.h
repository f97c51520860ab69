/* The side that plays the card: queues, dispatches, the pool of workers, and waves. */
#pragma once

#include <setjmp.h>

#include "code.h"
#include "hsa.h"
#include "shim.h"

enum { MAX_WORKGROUP = 1024, MAX_WAVES = MAX_WORKGROUP / 32, MAX_LDS = 160 << 10 };

/* The workitem ids that the waves of a workgroup start with. */
struct shape {
    uint32_t size[3], wave_size, id_count, packs_ids;
    uint32_t waves;
    uint64_t last_exec;
    struct layout layout; /* with a count of zero if they are not all the same ramps */
    uint32_t bases[MAX_WAVES][3];
};

struct transfer {
    char *to;
    const char *from;
    uint64_t size;
};

/* A kernel's workgroups or, on an SDMA queue, the pieces of a transfer. */
struct dispatch {
    struct queue *queue;
    struct transfer transfer;
    struct loaded_kernel *kernel;
    struct variant *variant;
    uint32_t grid[3], workgroups[3];
    uint32_t entry_block, lds_size, scratch_size;
    uint32_t sgprs[START_SGPRS];
    struct shape shape;
    uint64_t total, started_at, evicted_time;
    uint32_t workers; /* that have a share of it; under the queues' lock */
    _Atomic bool is_stopped, is_shared, is_late;
    struct report report; /* why it stopped, if a wave failed */
    bool has_report, is_finished;
    struct stand *stands; /* of its waves, if it is late */
    size_t stand_count;
    void *observed;
    uint64_t salt; /* not zero if it is shuffled */
    alignas(64) _Atomic uint64_t next;
};

/* Global wave sync, which a cooperative launch uses for its barrier across the grid. */
struct gws_resource {
    uint32_t missing; /* as a barrier: waves that must come before the one that opens it */
    _Atomic uint32_t round;
    _Atomic uint32_t given, taken; /* as a semaphore */
};

enum { IN_FLIGHT = 4, GWS_RESOURCES = 64 };

struct queue {
    struct queue_setup setup;
    const uint8_t *pages;
    uint32_t id;
    _Atomic uint32_t priority;
    uint32_t oldest, running; /* the dispatches in flight, as a ring; they retire in order */
    bool is_paused, is_halted;
    void *observed;
    struct gws_resource gws[GWS_RESOURCES];
    struct dispatch dispatches[IN_FLIGHT];
};

struct workgroup {
    alignas(64) char first_fields[offsetof(struct wave, pages)]; /* what its waves start with */
    uint32_t sgprs[START_SGPRS], mode[3];
    struct workgroup *next;
    char *lds;
    uint32_t lds_used; /* it is zero from here on */
    uint32_t id[3];
    uint32_t started, live;
    const struct gws_resource *parked_at;
    uint32_t parked_round;
    const struct shape *shape;
    struct wave *waves[MAX_WAVES];
    void *observed;
    uint64_t salt;
    uint8_t detours[MAX_WAVES]; /* for wave_in_turn; zero unless shuffled */
    struct shape edge;          /* its shape, if the grid cuts it short */
};

/* One worker's part in one dispatch. */
struct share {
    struct share *next;
    struct dispatch *dispatch;
    uint64_t first, end, batch;           /* the workgroups that it has claimed and not started */
    uint32_t id[3];                       /* of the first */
    struct workgroup *resident, **cursor; /* the next to have its turn in this pass */
    uint32_t resident_waves;
    uint64_t resident_since; /* when it last had none */
    uint64_t charged;
    bool has_slept; /* in this pass */
};

/* Runs of mapped pages that a worker has come across, so that a wide gather need not scan them. */
struct page_runs {
    const uint8_t *table;
    uint64_t changes; /* to any table, when they were found */
    uint32_t count;
    struct page_run {
        uint64_t first, end;
    } runs[16];
};

struct worker {
    struct wave *wave; /* the one that is running */
    struct workgroup *workgroup;
    struct dispatch *dispatch;
    struct share *shares; /* the least charged first */
    uint32_t share_count, idle_turns;
    uint64_t clock;
    struct wave *free_waves;
    struct workgroup *free_workgroups;
    bool is_first, did_work, has_slept;
    _Atomic bool is_copying; /* a fault clears it */
    uint64_t fault_address;
    uint32_t heat, work; /* instructions not yet credited to a variant, in each tier */
    uint32_t waves_made;
    const struct wave *caller; /* the last to interrupt the host: when, and where it then slept */
    uint64_t called_at;
    uint32_t call_block;
    uint64_t random;
    sigjmp_buf on_failure, on_copy_fault;
    struct jump_cache jumps;
    struct page_runs page_runs;
    uint64_t trails[MAX_WAVES][TRAILS];
    bool joined[MOST_QUEUES][IN_FLIGHT];
};

extern __thread struct worker *current_worker __attribute__((tls_model("initial-exec")));

/* What came of a queue's next packet. After STEP_BAD, the dispatch's report says why. */
enum step { STEP_DONE, STEP_STARTED, STEP_EMPTY, STEP_BLOCKED, STEP_BAD };

/* aql.c */
struct packet *aql_packet(const struct queue *queue, uint64_t index);
bool aql_is_signal(const struct amd_signal *signal); /* or none */
bool aql_has_packet(const struct queue *queue);
enum step aql_step(struct queue *queue, struct dispatch *dispatch);
void aql_retire(struct queue *queue, uint64_t started_at);

/* sdma.c */
bool sdma_has_packet(const struct queue *queue);
enum step sdma_step(struct queue *queue, struct dispatch *dispatch);
void sdma_copy_piece(struct dispatch *dispatch, uint64_t index);

/* queue.c */
void queue_start(uint32_t id, const struct queue_setup *setup);
void queue_stop(uint32_t id);
void queue_update(uint32_t id, bool is_paused, uint32_t priority);
void queues_ring(uint64_t read_index);                                    /* the address of one */
void queues_visit(void (*visit)(struct queue *, void *), void *argument); /* under their lock */
uint64_t queue_backlog(const struct queue *queue); /* packets that are yet to retire */
bool queues_have_work(void);
bool queues_are_blocked(void);
bool queues_serve(struct worker *worker); /* whether any packet moved */
void queues_leave(struct dispatch *dispatch);
struct bell *signal_bell(const struct amd_signal *signal);

/* dispatch.c */
enum step dispatch_prepare(struct dispatch *dispatch, const struct packet *packet, uint64_t index);
void dispatch_fail(struct dispatch *dispatch, struct report report);
void shape_compute(struct shape *shape, const uint32_t size[3], const struct kernel *kernel);
void shape_write_ids(const struct shape *shape, uint32_t index, uint32_t *vectors);

/* loader.c. Both need the queues' lock. After -EAGAIN, ask again later. */
int loader_find_code(struct dispatch *dispatch, uint64_t kernel_object, const uint32_t size[3]);
bool loader_is_idle(void);

/* pool.c */
void pool_note_waiting(int change); /* in the number of workers that wait for the driver */
void pool_start(void);
void pool_expect_work(void);
void pool_share(struct dispatch *dispatch);
void worker_join(struct worker *worker, struct dispatch *dispatch);

/* share.c */
bool share_take_turn(struct worker *worker, struct share *share, uint64_t now); /* if it has more */
void share_end(struct worker *worker, struct share *share);

/* drain.c */
void drain_register(void); /* before work is submitted */
void drain_at_last(void);
void drain_nap(void); /* a millisecond, and the rest of any translation */
void drain_note_trouble(void);
EXPORT void pumice_drain_case(void);
void drain_note_stop(struct queue *queue);

/* trouble.c */
void note_stands(struct dispatch *dispatch, const struct workgroup *workgroup);
void report_trouble(const struct dispatch *dispatch);

/* workgroup.c */
struct workgroup *workgroup_create(struct worker *worker, struct dispatch *dispatch,
                                   const uint32_t id[3]);
bool workgroup_run(struct worker *worker, struct workgroup *workgroup); /* whether it has ended */
void workgroup_release(struct worker *worker, struct workgroup *workgroup);
extern struct counters *counters;

/* wave.c */
_Noreturn void wave_fail(enum trouble trouble, uint64_t address);

/* gws.c */
void gws_init(struct worker *worker, uint32_t id, uint32_t value);
void gws_arrive(struct worker *worker, uint32_t id, uint32_t value); /* the wave must then sleep */
void gws_give(struct worker *worker, uint32_t id, uint32_t count);
uint32_t gws_take(struct worker *worker,
                  uint32_t id); /* gives a ticket, which must be waited for */
bool gws_grants(struct worker *worker, uint32_t id, uint32_t ticket);
