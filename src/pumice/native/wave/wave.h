/* A launch's workgroups and waves, and the worker thread that runs them. */
#pragma once

#include <setjmp.h>

#include "abi/tallies.h"
#include "code/code.h"

enum { MAX_WORKGROUP = 1024, MAX_LDS = 320 << 10 };
enum { MAX_CLUSTER = 16, NAMED_BARRIERS = 16 };

/* The workitem ids that the waves of a workgroup start with. */
struct shape {
    uint32_t size[3], wave_size, id_count, packs_ids;
    uint32_t waves;
    uint64_t last_exec;
    struct layout layout; /* with a count of zero if they are not all the same ramps */
    struct wave_ids ids[MAX_WAVES + 1]; /* the first wave has the last turn, so it comes again */
};

/* What a queue's packet asks for. */
struct launch {
    uint64_t kernel_object, kernarg;
    uint64_t packet, queue, id; /* as the kernel may ask for them */
    uint32_t grid[3], size[3];  /* in workitems: of the whole, and of a workgroup */
    uint32_t cluster[3];        /* in workgroups, or zeros */
    uint32_t lds_size, scratch_size;
    struct shader shader;       /* from PM4, whose `kernel_object` is the code itself */
    const uint32_t *user_sgprs; /* with that */
};

/* Global wave sync, which a cooperative launch uses for its barrier across the grid. */
struct gws_resource {
    uint32_t missing; /* as a barrier: waves that must come before the one that opens it */
    _Atomic uint32_t round;
    _Atomic uint32_t given, taken; /* as a semaphore */
};

/* A named barrier or a cluster's. A round ends with as many signals as it has members. */
struct barrier {
    uint32_t members, signals;
    _Atomic uint32_t round;
};

/* A workgroup's part in those. Barrier 0 is the one that does nothing. */
struct barriers {
    bool is_in_use; /* else the rest is zero */
    struct barrier named[1 + NAMED_BARRIERS], *cluster;
    uint32_t cluster_members;
    uint32_t cluster_signals; /* the round after the one that it last signalled in */
    struct {
        uint32_t joined, named_round, cluster_round; /* the rounds that it has seen end */
    } waves[MAX_WAVES];
};

enum { IN_FLIGHT = 4, GWS_RESOURCES = 64 };

/* Work that the workers divide: a launch's workgroups, or the pieces of a long copy. */
struct dispatch {
    struct queue *queue;
    struct gws_resource *gws; /* its queue's */
    struct launch launch;
    struct loaded_kernel *kernel;
    struct variant *variant;
    uint32_t workgroups[3], xccs;
    struct barrier *clusters; /* a barrier for each, if they have several workgroups */
    size_t cluster_count;
    uint32_t entry_block, lds_size, scratch_size; /* the sizes are rounded up */
    uint32_t sgprs[START_SGPRS];
    struct shape shape;
    uint64_t total, started_at, evicted_time;
    _Atomic uint32_t workers;        /* that are assigned to it; see `queues_leave` */
    _Atomic uint32_t resident_waves; /* on all of them */
    _Atomic uint32_t most_workers;
    _Atomic uint64_t work_time; /* of those that have left */
    _Atomic bool is_stopped, is_late;
    struct report report; /* why it stopped, if a wave failed */
    bool has_report, is_finished;
    struct wave_position *positions; /* of its waves, if it is late */
    size_t position_count;
    void *observed;
    uint64_t seed; /* the scheduler's */
    alignas(64) _Atomic uint64_t next;
};

struct workgroup {
    alignas(64) char first_fields[offsetof(struct wave, runs)]; /* what its waves start with */
    uint32_t mode[3];
    struct workgroup *next;
    char *lds;
    uint32_t lds_used; /* it is zero from here on */
    uint32_t id[3], xcc;
    uint32_t cluster_id[3], place_in_cluster; /* on its own, it is a cluster of one */
    uint32_t started, live;
    bool is_recorded;       /* in its worker's `path`, for which it stays in the first tier */
    uint32_t waiting;       /* how many of its waves wait for others to catch up */
    uint32_t after_barrier; /* the block at which they last went on together */
    const struct gws_resource *parked_at;
    uint32_t parked_round;
    const struct shape *shape;
    struct wave *waves[MAX_WAVES];
    uint32_t neighbour_count; /* of waves that have gathered to take a loop's rounds in turn */
    struct wave *neighbours[MAX_WAVES];
    void *observed;
    uint64_t seed;              /* the scheduler's */
    uint8_t detours[MAX_WAVES]; /* for wave_in_turn; zero unless a tool sets it */
    struct shape edge;          /* its shape, if the grid cuts it short */
    struct barriers barriers;
};

struct worker {
    struct wave *wave; /* the one that is running */
    struct workgroup *workgroup;
    struct dispatch *dispatch;
    struct assignment *assignments; /* the least charged first */
    uint32_t number, assignment_count, idle_turns;
    uint64_t clock;
    struct wave *free_waves;
    struct workgroup *free_workgroups;
    bool is_first, did_work, has_slept;
    _Atomic bool is_copying; /* a fault clears it */
    uint64_t fault_address;
    uint32_t heat, work; /* instructions not yet credited to a variant, in each tier */
    uint32_t waves_made;
    uint32_t lone_waves;       /* that found no neighbour, in a row and within this turn */
    int32_t budget;            /* of a wave's turn */
    const struct wave *caller; /* the last to interrupt the host: when, and where it then slept */
    uint64_t called_at;
    uint32_t call_block;
    uint32_t trace;            /* of a variant's workgroup traces, the one to try first */
    uint32_t failures, skips;  /* workgroups in a row that none took, and those not to try them */
    uint32_t traced, untraced; /* workgroups that are not yet counted */
    uint64_t random;
    sigjmp_buf on_failure, on_copy_fault;
    struct jump_cache jumps;
    void (*note_waiting)(int change); /* around a wait for the driver */
    uint64_t last_addresses[MAX_WAVES + 1][PREFETCHERS];
    bool joined[MOST_QUEUES][IN_FLIGHT];
    struct path path;
};

extern __thread struct worker *current_worker __attribute__((tls_model("initial-exec")));

INLINE uint64_t wave_exec(const struct wave *wave)
{
    return wave->scalars[EXEC] | (wave->size == 64 ? (uint64_t)wave->scalars[EXEC + 1] << 32 : 0);
}

/* shape.c */
void shape_compute(struct shape *shape, const uint32_t size[3], const struct kernel *kernel);
void shape_write_ids(const struct shape *shape, uint32_t index, uint32_t *vectors);

/* workgroup.c */
struct workgroup *workgroup_create(struct worker *worker, struct dispatch *dispatch,
                                   const uint32_t id[3]);
void workgroup_release(struct worker *worker, struct workgroup *workgroup);
extern struct counters *counters;

/* turns.c */
bool workgroup_run(struct worker *worker, struct workgroup *workgroup); /* whether it has ended */

/* traces.c. Gives how many workgroups have been run, from this new one on and all in its row. */
uint32_t traces_run(struct worker *worker, struct workgroup *workgroup, uint64_t most);
void traces_note_block(struct worker *worker, const struct wave *wave);
void traces_end_path(struct worker *worker, bool is_whole);

/* wave.c */
void dispatch_fail(struct dispatch *dispatch, struct report report);
signal_handler wave_catch_fault;
_Noreturn void wave_fail(enum fault fault, uint64_t address);

/* clusters.c */
INLINE uint32_t cluster_members(const struct launch *launch)
{
    return launch->cluster[0] * launch->cluster[1] * launch->cluster[2];
}

void clusters_start(struct dispatch *dispatch);
void cluster_enter(const struct dispatch *dispatch, struct workgroup *workgroup);

/* What an Op.ROUTINE calls. Its arguments are dwords. */
typedef uint32_t routine(struct wave *wave, const uint64_t *arguments);

/* barriers.c */
routine barrier_init, barrier_signal; /* a barrier's number, and its members or zero */
routine barrier_join, barrier_state;  /* its number */
routine barrier_leave;                /* gives whether that was the last member */
bool barrier_lets_pass(struct wave *wave, enum exit exit);
void barriers_end(struct barriers *barriers);

/* gws.c */
void gws_init(struct worker *worker, uint32_t id, uint32_t value);
void gws_arrive(struct worker *worker, uint32_t id, uint32_t value); /* the wave must then sleep */
void gws_give(struct worker *worker, uint32_t id, uint32_t count);
uint32_t gws_take(struct worker *worker,
                  uint32_t id); /* gives a ticket, which must be waited for */
bool gws_grants(struct worker *worker, uint32_t id, uint32_t ticket);

#include "observer.h"
