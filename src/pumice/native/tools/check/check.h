/* `pumice check`. docs/checking.md has the rules that these files apply. */
#pragma once

#include "tools/check/wave/wave.h"

#define LIKELY(condition) __builtin_expect(condition, true)

/* What each byte is. A new page of shadows is all UNWRITTEN. In LDS and private memory, the bits
 * above COMPUTED may hold the number of an origin. */
enum { UNWRITTEN, COMPUTED, DEFINED = 0xFF };
/* New memory is filled with this, so that what the CPU writes there shows. */
enum { POISON = 0xCB };

/* Each dword's history is an entry for its last store, and one for a load: a stamp and a site.
 *
 *          63                 32 31      12 11    7     6         5        4     3     0
 *   stamp |  workgroup's serial  |   step   | wave | narrow | signals | atomic | bytes |
 *
 *                               31                    6 5                        0
 *   site                       | instruction's address / 4 |         lane         |
 *
 * Serial numbers count the process's workgroups from 1, so a stamp of zero is no access. A step is
 * the time between two of a workgroup's barriers, atomics or releases. `signals` marks what looks
 * like a flag, and `narrow` what has only a workgroup's scope. So 0x9'0000'2103 is a plain access
 * to the dword's two low bytes by wave 2 of workgroup 9, in its step 2. Stamps order as workgroups
 * and steps do, so that one subtraction says whether an access lies in a range of them.
 *
 * Most accesses cover whole lines of 64 bytes, so a line has one entry for all its dwords until it
 * is split. It may also summarize the loads from a region that their launch has not stored to.
 */
enum { STAMP_BYTES = 15, STAMP_ATOMIC = 1 << 4, STAMP_SIGNALS = 1 << 5, STAMP_NARROW = 1 << 6 };
enum { STAMP_KEPT_STORE = STAMP_SIGNALS }; /* in the place of a load, which never signals */
enum { STAMP_WAVE = 7, STAMP_STEP = 12, STAMP_WORKGROUP = 32 };
enum { MOST_STEPS = (1 << (STAMP_WORKGROUP - STAMP_STEP)) - 1, SITE_PC = 6 };
enum { LINE = 64, LINE_DWORDS = LINE / 4 };

struct entry {
    uint64_t stamp;
    uint32_t site;
};

struct line {
    alignas(16) uint64_t stamp; /* if it is split, a bound on those of its dwords */
    uint32_t site;              /* of the first of its dwords */
    uint16_t dwords; /* that the entry is for; if it is split, some that the launch has loaded */
    uint8_t shift;   /* each lane has `1 << shift` bytes */
    uint8_t is_split;
};

struct history {
    struct line *lines;
    uint64_t *stamp; /* these two are for the dwords of lines that are split */
    uint32_t *site;
    uint64_t bound; /* no entry that counts is later */
};

/* Memory with its shadows: an allocation, or a workgroup's LDS. */
struct region {
    uint64_t base, size;
    char *memory;
    uint8_t *states; /* NULL if the host may write it unseen */
    /* All below `scanned` was once found defined, and none below `spoilt` has ceased to be. */
    uint64_t scanned, spoilt;
    struct history stores, loads;
    bool has_holes;       /* an access can be within it, and astray all the same */
    bool is_the_hosts;    /* the program's pinned, managed or registered memory, which is guarded */
    bool is_the_runtimes; /* host memory that HIP keeps for itself, as for hostcalls */
    bool is_coarse, is_fine; /* its grain, if that is known: coarse memory is not coherent */
};

enum source {
    SOURCE_HSA,
    SOURCE_POOL, /* the same, once a stream-ordered pool has given it out */
    SOURCE_MANAGED,
    SOURCE_MAPPED,
    SOURCE_IMPORTED,
    SOURCE_LOOSE, /* a page of other memory, such as a module's variables */
};

enum { FIRST_EPOCH = 1 };

struct allocation {
    struct region region;
    _Atomic uint64_t freed_in; /* an epoch, or zero */
    uint64_t made_in, gone_in; /* kernels from before the first see `older` in its place */
    uint64_t pool_from;        /* the epoch in which a block was first marked in it, or zero */
    struct allocation *older, *next, *previous, *next_freed;
    uint64_t padded_size;
    enum source source;
    _Atomic uint32_t opened; /* how many times, if it is imported */
    uint8_t fill;            /* what its unwritten bytes hold, if it is filled */
    bool is_filled, can_leak, is_quarantined, has_slabs;
    _Atomic bool is_shared;      /* it can be written by way of another address or process */
    _Atomic int registered_ends; /* how many lie in it, if it is loose */
    struct guard *guard;
    const struct launch_record *_Atomic last_user; /* if it is the host's */
    struct area area;
};

enum { CLOCKS = 64, HOST = CLOCKS, SUBMISSIONS };
/* For each queue, how many of the process's launches had begun by the last that is known to have
 * ended there. The last two count the host's accesses that were caught, and its doorbells. */
struct clock {
    uint32_t tickets[SUBMISSIONS + 1];
};

/* What is remembered of every dispatch. Workgroups have serial numbers across the process. */
struct launch_record {
    uint64_t kernel_object;
    uint32_t first, end, queue, gpu, wave_size;
    uint32_t workgroups[3], size[3];
    uint32_t host_tick;  /* it is ordered after so many of the host's accesses */
    uint32_t heard_tick; /* and through flags, after so many */
    bool hears_host, signals_host, has_ended;
    const struct host_stack *call; /* that asked for it, or NULL */
};

struct checked_dispatch {
    struct launch_record *launch;
    struct clock clock;
    struct clock seen; /* the launches whose flags it has seen, which its end is ordered after */
    uint32_t horizon;  /* all workgroups below this number are ordered before it */
    uint32_t lds_size, scratch_size;
    uint64_t kernarg, epoch;
};

struct put_off_load {
    uint64_t stamp, mask;
    const int64_t *strides;
    uint32_t site, start, size;
};

struct checked_workgroup {
    struct region lds;
    uint32_t serial, step, barrier_step;
    uint32_t seen_at, acquired_at; /* as for a wave, but before the last barrier */
    uint32_t waited;               /* the steps whose atomics a wait has followed */
    bool has_stored;               /* to global memory, since its last release */
    const uint64_t *counter;      /* the last entry in which its atomic replaced another's access */
    uint32_t ended;               /* one more than the number of a wave that has, or zero */
    uint32_t ended_without_store; /* a bit for each wave */
    uint32_t put_off_count;
    struct put_off_load put_off[1024];
    struct known_site {
        const struct launch_record *launch;
        const int64_t *strides;
        uint32_t site, span, first, starts;
    } sites[512];
    struct wave_checks checks;
};

struct checked_wave {
    struct checked_dispatch *dispatch;
    struct checked_workgroup *workgroup;
    uint64_t identity; /* its stamp in step zero */
    uint32_t index, depth;
    uint32_t seen_at, acquired_at; /* the ticks of flags.c at its last sighting, and at the last
                                      that an invalidation has followed; zero for none */
    bool has_seen_neighbour;       /* a flag of its own workgroup, since the last barrier */
    bool has_polled, polls_host, must_redo, has_stored;
    uint32_t polled_count;  /* the dwords that its last access may have seen a flag in */
    struct held_race *held; /* those of its loads, which count only if it stores something */
    struct polled {
        struct region *region;
        uint64_t dword;
        uint32_t lane;
    } polled[5 * MAX_LANES];
    struct watched poll; /* what that access was, and where */
    uint64_t poll_pc;
    uint64_t stray_flag; /* the last that it has polled outside all memory, and how often */
    uint32_t stray_polls;
    struct {
        const volatile uint32_t *place;
        uint32_t value;
    } host_flag; /* the last that it has polled in memory that is not coherent */
    uint64_t returns[64];
    struct {
        uint64_t lanes;
        uint32_t depth, sizes[MAX_LANES];
    } request;                             /* to the device's malloc, while the wave is in that */
    const struct unit *unit, *shadow_unit; /* the same code with shadows, once it is tainted */
    struct scratch_shadow scratch;
    struct place {
        uint64_t address, pc;
        enum space space;
    } loaded[MAX_LANES]; /* where each lane last loaded something that has origin zero */
};

INLINE struct checked_wave *checked(const struct wave *wave)
{
    return wave->observed;
}

INLINE bool is_within(uint64_t limit, uint64_t offset, size_t size)
{
    return offset < limit && size <= limit - offset;
}

/* The states below this need no look. */
INLINE uint64_t defined_part(const struct region *region)
{
    return MIN(region->scanned, region->spoilt);
}

/* The only way in which a byte may cease to be defined. */
INLINE void region_set_states(struct region *region, uint64_t offset, size_t size, uint8_t state)
{
    if (state != DEFINED && offset < region->spoilt)
        __atomic_fetch_min(&region->spoilt, offset, __ATOMIC_SEQ_CST);
    memset(region->states + offset, state, size);
}

INLINE enum action action_of(const struct watched *it)
{
    return !(it->how & WATCH_STORE) ? ACTION_LOAD
           : it->how & WATCH_LOAD   ? ACTION_ATOMIC
                                    : ACTION_STORE;
}

INLINE size_t whole_pages(size_t size)
{
    return (size + PAGE - 1) & -PAGE;
}

/* epochs.c */
uint64_t epoch_begin(void);
uint64_t epoch_now(void);
uint64_t epoch_oldest(void);         /* that had packets left when the last began */
bool epoch_wait_for(uint64_t epoch); /* a short while, for all earlier packets to retire */
uint64_t epoch_of(struct queue *queue, uint64_t index);
void epochs_retire(struct queue *queue, uint64_t index);

/* heap.c. An allocation is found by its padding too. */
void region_create(struct region *region, uint64_t size, bool has_states);
void region_scan(struct region *region); /* extends its defined part */
void region_destroy(struct region *region);
uint64_t distance_from(const struct area *area, uint64_t address);
void note_stack(struct host_stack *stack);
void note_stack_from(struct host_stack *stack, const void *caller, const char *call);
struct allocation *allocation_create(enum source source, void *address, size_t size,
                                     bool is_device);
void allocation_poison(struct allocation *it);
void allocation_share(struct allocation *it);
void allocation_drop_shadows(struct allocation *it);
void heap_add(struct allocation *it);
void heap_replace(struct allocation *old, struct allocation *it); /* for later launches */
void heap_remove(struct allocation *it);
void heap_remove_all(enum source source, uint64_t address, uint64_t size);
struct allocation *heap_loose_page(uint64_t address, bool creates);
struct area heap_nearest(uint64_t epoch, uint64_t address); /* of no size if none is near */
bool heap_find_grave(uint64_t address, struct area *found);
bool heap_is_vacant(uint64_t address, uint64_t size);
void *heap_sparse_address(size_t size);
bool heap_is_sparse(uint64_t address);
void heap_report_leaks(void);
EXPORT int pumice_is_checking(void);

/* A table with two levels has each page's allocation. */
enum { LEAF_BITS = 30 };
extern HIDDEN struct allocation *_Atomic *_Atomic heap_leaves[1 << (ADDRESS_BITS - LEAF_BITS)];

INLINE struct allocation *_Atomic *heap_slot(uint64_t address)
{
    struct allocation *_Atomic *leaf =
        address >> ADDRESS_BITS ? NULL : heap_leaves[address >> LEAF_BITS];
    return leaf ? &leaf[(address & ((1 << LEAF_BITS) - 1)) >> PAGE_BITS] : NULL;
}

INLINE struct allocation *heap_owner(uint64_t address)
{
    struct allocation *_Atomic *slot = heap_slot(address);
    return slot ? *slot : NULL;
}

INLINE struct allocation *heap_find(uint64_t address)
{
    struct allocation *it = heap_owner(address);
    return it && it->source != SOURCE_LOOSE ? it : NULL;
}

INLINE struct allocation *heap_find_in(uint64_t epoch, uint64_t address)
{
    struct allocation *it = heap_find(address);
    while (it && it->made_in > epoch)
        it = it->older;
    return it;
}

/* The allocation as the wave's launch saw it. */
INLINE struct allocation *allocation_at(const struct wave *wave, uint64_t address)
{
    return heap_find_in(checked(wave)->dispatch->epoch, address);
}

INLINE bool is_freed_in(uint64_t epoch, const struct allocation *it)
{
    return it->freed_in - 1 < epoch;
}

INLINE bool is_freed_for(const struct wave *wave, const struct allocation *it)
{
    return is_freed_in(checked(wave)->dispatch->epoch, it);
}

INLINE bool is_pool_for(const struct wave *wave, const struct allocation *it)
{
    return it->pool_from - 1 < checked(wave)->dispatch->epoch;
}

/* blocks.c. The first gives the region if a block in use holds all of the range. */
struct region *blocks_region(const struct wave *wave, uint64_t address, size_t size);
bool blocks_describe(uint64_t epoch, uint64_t address, uint64_t reach, struct area *area);
void blocks_forget(const struct allocation *pool);

/* hsa.c */
void hsa_load_runtime(void **amd);
bool hsa_is_registered(uint64_t address, size_t size, struct area *nearest /* or NULL */);

/* virtual.c */
void virtual_load_runtime(void **amd);
void virtual_note_node(void *address, size_t size);
void virtual_report_leaks(void);

/* calls.c */
extern HIDDEN __thread const char *hip_call; /* that this thread allocates or frees for, if any */
bool hip_is_loaded(void);

/* graphs.c */
void graphs_note_free(void *block);

/* guards.c */
void guards_start(void);
void guards_enter_worker(void);
void guards_adopt(struct allocation *allocation); /* that the program has asked for, or NULL */
void guards_drop(struct allocation *allocation);
void guards_submit(const struct packet *packet);
void guards_note_use(struct allocation *allocation, const struct launch_record *launch);
void guards_count_launches(int change);
void guards_count_waiters(int change);
void guards_note_query(void);    /* that has found work unfinished */
bool guards_miss_the_host(void); /* while launches use its memory */
void guards_relax(const struct clock *known);

/* accesses.c. `pc` is exact, or else a return address. */
void accesses_note(uint64_t address, bool is_write, const void *pc, bool is_exact);
void accesses_judge(void);
void accesses_forget(void);

/* slabs.c */
void slabs_note_call(struct wave *wave, uint64_t target);
void slabs_note_return(struct wave *wave);
bool slabs_may_be_in(const struct allocation *it);
bool slabs_allow(struct allocation *it, const struct watched *access, uint64_t address,
                 size_t size);

/* variables.c. NULL unless the wave's instruction is meant for a variable. */
const struct reach *variables_reach(const struct wave *wave, uint64_t address);
void *unit_answer(const struct unit *unit, uint32_t kind, size_t *length); /* the driver's, kept */

/* order.c */
void order_load_runtime(void **core, void **amd);
void order_start(struct dispatch *dispatch);
void order_retire(struct queue *queue, uint64_t index, const struct packet_signals *signals);
const struct launch_record *launch_of(uint32_t serial);
uint32_t launch_ticket(const struct launch_record *launch);
bool clock_has(const struct clock *clock, const struct launch_record *launch);
bool clock_covers(const struct clock *clock, const struct clock *other);
void order_add_launch(struct clock *clock, const struct launch_record *launch);
void order_program_enqueued(void);
void order_program_waited(void);
void order_note_host_access(struct clock *known);
void order_see(struct checked_dispatch *dispatch, const struct launch_record *launch);
void order_end(struct dispatch *dispatch);

/* flags.c */
void flags_start(void);
void flags_release(struct checked_workgroup *workgroup);
void flags_signal(struct wave *wave, const struct watched *access);
bool flags_are_local(uint32_t site);
bool flags_have_release(uint32_t serial);
void flags_poll(struct wave *wave, const struct watched *it, struct region *region, uint64_t dword,
                uint32_t lane);
void flags_see(struct checked_wave *state, const struct region *region, uint64_t dword,
               uint64_t stamp);
void flags_see_in_lds(struct wave *wave, const struct region *region, uint64_t dword,
                      uint64_t stamp);
void flags_settle(struct wave *wave, const struct watched *next /* or NULL */);
void flags_signal_barrier(struct wave *wave);
void flags_see_barrier(struct wave *wave);
void flags_pass_barrier(const struct workgroup *workgroup);
enum cause flags_gap(struct wave *wave, uint64_t stamp, bool was_store, bool is_cached_load);

/* Generated code only counts waits and releases, so they are noted at what comes next. */
INLINE void flags_catch_up(struct wave *wave)
{
    struct checked_workgroup *workgroup = checked(wave)->workgroup;
    if (wave->counters[COUNTER_WAITS])
        workgroup->waited = workgroup->step + 1;
    if (wave->counters[COUNTER_RELEASES] && workgroup->has_stored)
        flags_release(workgroup);
    wave->counters[COUNTER_WAITS] = wave->counters[COUNTER_RELEASES] = 0;
}

/* races.c. `offset` is within the region. */
void races_check(struct wave *wave, const struct watched *it, struct region *region,
                 uint64_t offset, uint32_t lane);
void races_check_host_flag(struct wave *wave, struct polled polled);
void races_check_poll(struct wave *wave, struct polled polled, struct entry store);
void races_among_lanes(struct wave *wave, const struct watched *it);

/* updates.c. The last gives whether another worker's update leaves what `own` is to store. */
struct stored_bytes {
    uint64_t address;
    const char *memory, *data;
    size_t size;
};
void updates_begin(void);
void updates_end(void);
bool updates_bring(const struct watched *own, struct stored_bytes bytes);

/* redundant.c. The entries are those of the dword that the wave races on. */
bool redundant_was(const struct wave *wave, struct entry load);
bool redundant_may_be(const struct wave *wave, struct entry store, struct entry load);
void redundant_hold(struct wave *wave, const struct finding *race, uint32_t other_pc);
void redundant_note_store(struct wave *wave);
void redundant_end(struct wave *wave);

/* lds.c */
bool lds_load_is_put_off(struct wave *wave, const struct watched *it);
uint32_t lds_pass_loads(struct wave *wave, uint64_t mask, const struct lds_load *loads,
                        const uint64_t *starts, uint32_t count);
void lds_check_arrays(struct wave *wave,
                      const struct watched *it); /* of a ramp with fixed strides */
void lds_catch_up(const struct checked_wave *state);

/* fast_path.c. The first three give the lanes that need a closer look. */
uint64_t fast_path_load(struct wave *wave, const struct watched *it);
uint64_t fast_path_store(struct wave *wave, const struct watched *it);
uint64_t fast_path_atomic(struct wave *wave, const struct watched *it);
bool fast_path_uniform_load(struct wave *wave, const struct watched *it, uint32_t lane);
/* Of a load that is in bounds and defined. Gives whether it is plainly ordered. */
bool fast_path_record(const struct checked_wave *state, const struct put_off_load *load,
                      bool minds_stores);

/* access.c. The region of an access that is in order, or NULL and whether it is astray. */
struct region *region_of(struct wave *wave, const struct watched *it, enum space space,
                         uint64_t address, size_t size, bool *is_astray);
/* The bounds of an access that a buffer's range keeps from memory. */
void check_dropped(struct wave *wave, const struct watched *it, uint64_t address, uint32_t lane);
enum verdict check_access(struct wave *wave, struct watched *it);

/* shadows.c */
bool shadows_are_defined(const struct region *region, uint64_t offset, size_t size);
void shadows_taint(struct wave *wave);
enum exit shadows_run_op(struct wave *wave, const struct op *op);
enum verdict shadows_move(struct wave *wave, struct watched *it);
uint32_t shadows_spoil(struct wave *wave, uint64_t lanes, uint32_t number, uint32_t bits,
                       const struct origin *origin);
void shadows_report_use(struct wave *wave, uint32_t lane, enum action action, uint32_t origin);

/* The words of a launch's arguments, as many as may be pointers. */
enum { MOST_ARGUMENTS = 512 };
size_t read_arguments(uint64_t kernel_object, uint64_t kernarg, uint64_t words[MOST_ARGUMENTS]);

/* findings.c */
struct event event_of(const struct wave *wave, uint32_t lane, enum action action);
struct event event_from_history(uint64_t stamp, uint32_t site, enum action action);
bool finding_is_new(enum problem problem, uint64_t pc, uint64_t other_pc); /* else it is counted */
void finding_report(struct finding *finding);
void finding_send(struct finding *finding, int64_t count); /* as it is; -1 takes one back */
void lapse_report(enum lapse lapse);
bool lapse_is_known(enum lapse lapse);
void findings_flush(void);
struct area area_of(const struct wave *wave, enum space space, uint64_t address);
