/* What the C library shares with the driver and with generated code. abi.py repeats it. */
#pragma once

#include <stdalign.h>
#include <stdint.h>

/* Scalar registers: the ISA's, those of semantics/state.py, then the second tier's own. */
enum {
    EXEC = 126,
    ROUNDING = 129,
    DENORMALS = 130,
    MODE_FLAGS = 131,
    TARGET = 132,
    STRESS_BITS = 136,
    RAMPS = 144, /* for each VGPR, a base and a stride for each bit of the lane number */
    RAMP_REGISTERS = 8,
    VECTOR_REGISTERS = 1024,
    PROBES = RAMPS + RAMP_REGISTERS * VECTOR_REGISTERS, /* instrument/probes.py has these */
    SCALAR_FILE = PROBES + 5120,
    FIRST_VGPR = 256, /* as a source operand */
    MAX_LANES = 64,
    /* Shadow units keep three shadows of each register, this far apart among the scalars. */
    VECTOR_PLANES = 4,
    SCALAR_SHADOWS = 256,
    FIRST_NAN_ORIGIN = 64,
    MODE_SHADOWED = 1 << 28, /* in a code_key, in the place of VSKIP: asks for the shadow unit */
    LANE_BITS = 6,
};

/* What a wave starts with, on every back end. */
enum { TTMP6 = 114, TTMP7, TTMP8, TTMP9, WAVE_NUMBER_SHIFT = 25 /* in TTMP8, above the XCC */ };
enum { INFO_WAVE_SHIFT = 6, INFO_FIRST_SHIFT = 31 }; /* in the workgroup's info, above its waves */
enum { SCRATCH_DESCRIPTOR = 1u << 31, SCRATCH_ADDS_LANE = 1 << 23 }; /* its dwords 1 and 3 */
enum { PACKED_ID_BITS = 10, LDS_GRANULE = 512 };

enum { PAGE_IS_SHARED = 0x80 }; /* in the page table: shared memory, which the process may unmap */
enum { LDS_MARGIN = 3 << 19, PAGE_BITS = 12, ADDRESS_BITS = 47 };
enum { BUDGET = 100000 };  /* the instructions in a wave's turn, at most */
enum { BARRIER_COST = 8 }; /* in instructions */
enum { PREFETCHERS = 56, TRACE_PREFETCHERS = 224, RUN_SLOTS = 256 };
enum { COUNTER_WAITS = 13, COUNTER_RELEASES, COUNTER_INVALIDATIONS }; /* under the checker */
enum { POLL_COST = 10000 }; /* of a wave's budget, for each round of a loop that polls */
enum { NO_GUARD = -1, EXEC_GUARD = -2 };
enum { UNIT_GUARDS = 2 }; /* sites after the instructions', for guesses about the whole unit */

enum exit {
    EXIT_NEXT,
    EXIT_BRANCH,
    EXIT_JUMP,
    EXIT_CALL,
    EXIT_BARRIER,
    EXIT_SLEEP,
    EXIT_INTERRUPT,
    EXIT_END,
    EXIT_TRAP,
    EXIT_UNSUPPORTED,
    EXIT_YIELD,
    EXIT_DEOPTIMIZE,
    EXIT_AWAIT_NEIGHBOURS,
    EXIT_GWS_INIT,
    EXIT_GWS_BARRIER,
    EXIT_GWS_GIVE,
    EXIT_GWS_TAKE,
    EXIT_CATCH_UP,
    EXIT_NAMED_BARRIER,
    EXIT_CLUSTER_BARRIER,
};

enum space { SPACE_GLOBAL, SPACE_LDS, SPACE_PRIVATE, SPACE_FLAT };

enum atomic {
    ATOMIC_SWAP,
    ATOMIC_COMPARE_SWAP,
    ATOMIC_ADD,
    ATOMIC_SUB,
    ATOMIC_REVERSE_SUB,
    ATOMIC_CLAMPED_SUB,
    ATOMIC_SMIN,
    ATOMIC_SMAX,
    ATOMIC_UMIN,
    ATOMIC_UMAX,
    ATOMIC_AND,
    ATOMIC_OR,
    ATOMIC_XOR,
    ATOMIC_MASKED_OR,
    ATOMIC_INCREMENT,
    ATOMIC_DECREMENT,
    ATOMIC_FADD,
    ATOMIC_FMIN,
    ATOMIC_FMAX,
    ATOMIC_FCOMPARE_SWAP,
    ATOMIC_PACKED_HALF_ADD,
    ATOMIC_PACKED_BFLOAT_ADD,
    ATOMIC_CONDITIONAL_SUB,
    ATOMIC_WRAP,
    ATOMIC_ARRIVE,
};

/* Generated code for the new value, of an atomic in semantics/atomics.py. The others have NULL. */
typedef uint64_t composite_atomic(uint64_t old, uint64_t data, uint64_t second);

/* Passed by value, as one 32-bit integer. */
struct access {
    uint8_t space, size;
    uint16_t atomic;
};

/* A watched load from LDS whose strides are constants. Generated code makes it itself. */
struct lds_load {
    int64_t strides[LANE_BITS];
    int32_t pc;
    uint32_t size, how;
};

/* Addresses that the GPU may touch. */
struct run {
    int64_t start;
    _Atomic int64_t end;
};

enum { PC_WAVE_SHIFT = 26 };
enum { BLOCK_ENDED = UINT32_MAX }; /* of a wave that has passed the turn on at its end */

struct wave_ids {
    uint32_t bases[3]; /* of the workitem ids, if those are ramps */
    uint32_t number;   /* in the workgroup */
};

struct wave {
    /* A new wave copies these from its workgroup, up to `runs`. */
    uint64_t entry; /* the address of the current unit; offsets count from it */
    char *lds;
    struct variant *variant;
    struct version *version; /* the compiled code whose facts the registers follow, if any */
    uint32_t lds_size;
    uint32_t scratch_size; /* of one lane */
    uint32_t size;
    int32_t pc;
    uint32_t block;
    int32_t budget;     /* instructions left before it yields */
    int32_t guard_site; /* the instruction whose guard failed */
    uint32_t at_barrier;

    struct run *runs; /* its worker's slots: for any memory, and then for allocations */
    char *scratch;    /* the lanes' dwords interleaved, as on the card */
    uint64_t scratch_capacity;
    struct wave *next_free;
    uint64_t counters[16];
    uint32_t awaits;   /* the exit by which it waits for a semaphore or a further barrier, or 0 */
    uint32_t patience; /* if it waits for others to catch up, through how many more yields */
    void *observed, *debugged;
    uint64_t is_tainted;         /* it holds an undefined value, so it stays in the first tier */
    uint64_t *last_addresses;    /* where each access last was, for waves with this number, for
                                    prefetching */
    struct block_tally *tallies; /* one for each block of its unit, if that is counted */
    /* At a barrier, compiled code goes straight on with the follower, if there is one. It notes
     * that wave in `running`, and the block in its `resumed_at`. So it does where a wave lets the
     * others catch up, as long as each stops where the leader has. */
    struct wave *follower, *leader, **running;
    /* At its end, compiled code may make it the wave with the next ids, up to the last. */
    const struct wave_ids *ids, *last_ids;
    /* After a round of a loop that leaps through memory, it goes on with the neighbour. With none
     * it asks for some, unless it is to stay alone, and says where it has got to. */
    struct wave *neighbour;
    uint64_t leapt_to;
    uint32_t is_alone;
    uint32_t resumed_at;
    uint32_t paused_at;    /* one more than that block, or zero at a barrier */
    uint32_t is_workgroup; /* it runs a workgroup trace, whose `pc` has a wave's number too */
    uint32_t streams;      /* that trace may store past the caches */
    alignas(64) uint32_t scalars[SCALAR_FILE];
    alignas(64) uint32_t vectors[VECTOR_PLANES * VECTOR_REGISTERS * MAX_LANES];
};

/* The first tier: a unit is a unit_header, its ops, then its blocks. */

struct unit_header {
    uint32_t op_count, block_count, entry_block;
    int32_t code_offset;
    uint32_t code_size, may_poll;
    uint16_t given[2]; /* for the checker: how many VGPRs and SGPRs a kernel starts with */
    uint32_t tally;    /* the driver's number for it, if its blocks are counted */
};

struct op {
    union {
        uint64_t key; /* names the handler until the unit is linked */
        enum exit (*run)(struct wave *, const struct op *);
    };
    uint32_t operands[8];
    int32_t offset, end;
};

struct block {
    uint32_t first, count, next, target;
    uint32_t cost; /* in the first tier, as so many plain instructions */
    uint16_t is_return_point;
    uint8_t awaits_others, polls;
};

/* The second tier: a version is a version_header, a block_entry for each block, the facts, then a
 * blob. */

struct version_header {
    uint32_t fact_count;
    uint32_t has_barrier;
    uint32_t starts_plainly; /* a new wave fits the entry's facts, which need only the ids' bases */
    uint32_t size;           /* with its blob, after which may come workgroup traces */
};

struct block_entry {
    uint32_t first, count, enterable;
};

enum { FACT_CONSTANT, FACT_RAMP, FACT_ACTIVE_RAMP, FACT_STORED_RAMP, FACT_PAIR };

struct fact {
    uint32_t kind, number;
    uint32_t unknown;            /* a bit for each stride that is in the wave record instead */
    uint32_t strides[LANE_BITS]; /* the first is also a constant's value, or a pair's slice width */
};

enum { SHAPE_WORDS = 6 }; /* what a workgroup's ids are made from */

/* A workgroup trace is this and a blob. */
struct trace_header {
    uint32_t shape[SHAPE_WORDS];
    uint32_t size;   /* of both */
    uint32_t stored; /* how many bytes of global memory it writes */
};

/* Machine code: a blob, its imports, then the code. */

struct blob {
    uint32_t code_size, import_count;
};

struct import {
    uint32_t slot;
    char name[28];
};

/* The socket. The library sends a request; the driver sends orders, and DONE as the last.
 * A message may carry a file. */

enum {
    REQUEST_HELLO, /* address: the process to join, or zero; gives settings and the page */
    REQUEST_IOCTL, /* value: the node; address: the ioctl; takes and gives its argument */
    REQUEST_MMAP,  /* value: the node; address: the offset; takes the fixed address, or zero; may
                      give a file */
    REQUEST_EVENT_PAGE, /* address: an allocation's handle; gives its address */
    REQUEST_KERNEL,     /* takes a code_key and a shader; gives a kernel */
    REQUEST_UNIT,       /* takes a code_key; gives a unit */
    REQUEST_VERSION,    /* takes a profile; gives a version, or nothing */
    REQUEST_TRACE,      /* takes a trace_request; gives a workgroup trace, or nothing */
    REQUEST_REPORT, /* takes a report, then any waves' positions; value: give a test's journal entry
                     */
    REQUEST_RECALL, /* takes the parts of a call to comgr; gives those of its result, or a key */
    REQUEST_REMEMBER, /* takes that key and the result */
    REQUEST_UNMAPPED, /* takes the extents that the process has unmapped */
    REQUEST_RESTORE,  /* answered once the process is no longer evicted */
    REQUEST_SYSFS,    /* bring the files that management tools read up to date */
    REQUEST_CUDA,     /* takes a cuda_request; gives a cuda_translation */
    REQUEST_JOURNAL,  /* value: a kind in journal.h; address: the code epoch */
    REQUEST_LOADED,   /* the process has loaded code; for the debugger, gives gdb_images */
    REQUEST_TALLIES,  /* gives a file of this size, for unit_tallies */
    REQUEST_PLUG, /* in place of HELLO: takes a target's name; gives a GPU's index as the value */
    REQUEST_STOP, /* in place of HELLO, to a driver that stays up: takes a path for its counts;
                     gives its outcome */
    ORDER_DONE,   /* value: zero, or minus an error number */

    /* These are answered by DONE. */
    ORDER_READ,
    ORDER_WRITE,
    ORDER_MOVE_TO_FILE, /* put the range's bytes into the file, and map that in their place */
    ORDER_VIEW_FILE, /* map the file, or nothing, at the range; value: writable; takes an offset */
    ORDER_KEEP_FILE, /* value: close it on exec; gives its descriptor as the value */
    ORDER_SEND_FILE, /* value: a descriptor */
    ORDER_BACKEND,   /* value: a change to the range, from cuda_abi.h */

    ORDER_PRINT,
    ORDER_MAP, /* value, here and for the next four: the GPU's index */
    ORDER_UNMAP,
    ORDER_ALLOW,
    ORDER_FORBID,
    ORDER_ALIAS, /* takes the host's address for the range, or zero to end that */
    ORDER_FORGET_CODE,
    ORDER_HANDLERS,    /* for each, a key and a blob */
    ORDER_START_QUEUE, /* value: the queue; takes a queue_setup */
    ORDER_STOP_QUEUE,
    ORDER_UPDATE_QUEUE, /* address: not zero to pause, zero to resume; size: the priority */
};

struct message {
    uint32_t kind;
    int32_t value;
    uint64_t address, size;
    uint64_t length; /* of what follows */
};

enum { KFD_NODE = 1 }; /* a render node is known by its minor number */
enum { MOST_GPUS = 32, MOST_QUEUES = 1024 };
enum { TIER_AUTO, TIER_THREADED, TIER_COMPILED, TIER_TRACED };
enum { TOOL_NONE, TOOL_CHECK, TOOL_CHECK_LEAKS, TOOL_TRACE, TOOL_PROFILE };

struct settings {
    uint32_t process, threads, tier;
    uint32_t stress;  /* a seed for random yields and failed guards, or zero */
    uint64_t timeout; /* of a kernel, in nanoseconds, or zero */
    uint32_t uses_cuda, tool, shuffles, tallies, debugs;
    uint64_t seed;
};

/* What the driver has to tell a process at any time. */
struct process_page {
    _Atomic uint64_t evicted_time; /* in all, in nanoseconds */
    _Atomic uint32_t is_evicted;
    _Atomic uint32_t xnack_gpus; /* a bit for each that retries faults */
};

struct extent {
    uint64_t address, size;
};

enum { QUEUE_AQL, QUEUE_SDMA, QUEUE_PM4 };

struct queue_setup {
    uint64_t ring, read_index, write_index, save_area;
    uint32_t ring_size, kind, gpu, gpu_id, lds_size, resident_waves, priority, generation;
    uint32_t compute_units, xccs, cache_line, lds_banks;
};

struct code_key {
    uint64_t address;
    uint32_t gpu_id, wave_size, mode;
    uint32_t code_epoch; /* changes whenever code may have */
};

/* The registers that stand for a kernel descriptor in PM4. For an AQL packet they are zero. */
struct shader {
    uint32_t wave_size, rsrc1, rsrc2;
};

/* A kernel descriptor, digested. An SGPR that the kernel does not ask for is NO_SGPR. */
enum { NO_SGPR = 36, START_SGPRS = 40 };

struct kernel {
    uint64_t entry;
    uint32_t wave_size, mode;
    uint16_t vgprs, preload_offset;
    uint8_t preload_count, id_count, packs_ids, is_internal;
    uint8_t has_ids_in_ttmps; /* gfx12 puts the workgroup's and the wave's there */
    uint8_t named_barriers;
    uint8_t scratch_descriptor, dispatch_pointer, queue_pointer, kernarg_pointer, dispatch_id;
    uint8_t scratch_size, preload, workgroup_id[3], workgroup_info;
};

/* The strides of the VGPRs that start with workitem ids. */
struct layout {
    uint32_t count;
    uint32_t strides[3][LANE_BITS];
};

struct block_profile {
    uint32_t runs, partial; /* in the first tier: all, and those with EXEC not full */
    uint32_t refused;       /* those that compiled code could have taken, but for its facts */
};

/* Why a version is asked for. A cold unit only takes one from the cache. A warm one has done
 * another of the WARM_STEPS towards being hot, and those of earlier runs count too. */
enum { HEAT_COLD, HEAT_WARM, HEAT_HOT, WARM_STEPS = 4 };

/* Followed by a block_profile for each block, each op's failed guards, then the code. */
struct profile {
    struct code_key key;
    struct unit_header unit;
    struct layout layout;
    uint32_t heat;
};

enum { MAX_WAVES = 32, PATH_SAMPLES = 5, PATH_STEPS = 512 };

/* A block that a wave has run, and its EXEC at the start. */
struct path_step {
    uint32_t wave, block;
    uint64_t exec;
};

/* What all waves of a workgroup have run, in order. It has no length if there was too much. */
struct path {
    uint32_t length, instructions;
    struct path_step steps[PATH_STEPS];
};

/* Followed by the code. The paths are of workgroups of one shape, which no trace has taken. */
struct trace_request {
    struct code_key key;
    struct unit_header unit;
    struct layout layout;
    uint32_t untraced; /* about how many such workgroups have run since the last request */
    uint32_t shape[SHAPE_WORDS];
    struct wave_ids ids[MAX_WAVES];
    uint64_t path_count;
    struct path paths[PATH_SAMPLES];
};

enum fault {
    FAULT_UNMAPPED,
    FAULT_SCRATCH,
    FAULT_MISALIGNED,
    FAULT_NO_CODE,
    FAULT_TRAP,
    FAULT_INSTRUCTION,
    FAULT_PACKET,
    FAULT_COPY_PACKET,
    FAULT_DIMENSIONS,
    FAULT_WORKGROUP_SIZE,
    FAULT_LDS_SIZE,
    FAULT_TRANSLATION, /* which the driver has already explained */
    FAULT_TIMEOUT,
    FAULT_BACKEND, /* a back end's own, which names no place */
    FAULT_COMMAND,
};

enum { NO_LANE = 64 };

struct report {
    uint32_t fault, gpu_id, code_epoch;
    uint32_t workgroup[3];
    uint32_t wave, lane; /* within the workgroup and the wave; NO_LANE if the wave is at fault */
    uint64_t kernel_object, pc, address;
    uint64_t has_no_descriptor; /* then `kernel_object` is the entry */
};

/* Where a wave was when its time ran out. */
struct wave_position {
    uint64_t pc;
    uint32_t workgroup[3], wave, at_barrier;
};

/* Followed by its bytes. The other kinds are comgr's own, for data, and each follows its name. */
enum { PART_SETTING = 0x100, PART_OPTION, PART_NAME };

struct part {
    uint32_t kind, size;
};

/* A file that all of a run's processes add to. */
struct counters {
    uint64_t dispatches, cpu_fallbacks, traced_workgroups, hooks[2];
};
