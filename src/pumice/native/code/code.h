/* Translated code, as it is kept inside the process. */
#pragma once

#include "memory/memory.h"

/* Compiled code for a unit, and what it assumes at each block. */
struct version {
    enum exit (*run)(struct wave *, uint32_t block);
    const struct block_entry *entries;
    const struct fact *facts;
    bool starts_plainly;
    struct version_header *header;
    size_t code_size;
    struct version *previous; /* which a paused wave may still need */
};

enum { MOST_TRACES = 6 };
enum { SAMPLE_STEP = 509 }; /* of the workgroups that no trace takes, one in this many is counted */

/* Straight code for all waves of a workgroup. Unless it ends, it has changed nothing but LDS. */
struct workgroup_trace {
    enum exit (*run)(struct wave *);
    struct trace_header *header;
};

struct variant;
typedef void code_request(struct variant *variant, enum connection connection);

/* A unit for waves of one layout. The counts are statistics, so threads update them carelessly. */
struct variant {
    struct unit *unit;
    struct version *_Atomic version;
    struct layout layout;
    struct variant *next, *next_to_compile;
    struct block_profile *blocks;
    uint32_t *guard_failures;
    uint64_t threshold;        /* of heat, at which to think of compiling again */
    uint64_t patience;         /* a factor of that, which grows each time */
    uint64_t length;           /* the instructions that have been seen to run */
    _Atomic bool is_compiling; /* which is also the lock of what follows */
    code_request *request;
    struct workgroup_trace traces[MOST_TRACES];
    _Atomic uint32_t trace_count;
    struct trace_request *paths;     /* as far as they have been recorded */
    uint32_t asked_at, sampled_from; /* these count as `untraced` does */
    alignas(64) uint64_t heat, work; /* instructions run in the first tier, and in the second */
    _Atomic uint32_t untraced;       /* workgroups since the last new trace, in SAMPLE_STEPs */
};

/* A kernel or a function. */
struct unit {
    struct code_key key;
    struct unit_header *header;
    struct op *ops;
    const struct block *blocks;
    void *code; /* as it was when translated */
    struct variant *_Atomic variants;
    struct unit *next;
    bool is_stale;
};

struct loaded_kernel {
    struct kernel kernel;
    uint64_t address;
    const uint8_t *pages; /* of its GPU */
    struct shader shader;
    char descriptor[64];     /* if it has no shader */
    uint64_t workgroup_time; /* the mean in its last launch, or zero */
    struct loaded_kernel *_Atomic next;
};

/* Where a jump arrives. */
struct jump_target {
    struct code_key key;
    struct unit *unit;
    uint32_t block;
};

struct jump_cache {
    struct jump_target targets[64];
};

/* code.c. Looking up never waits, while finding asks the driver for what is missing. A failure
 * gives NULL and an error: -EFAULT means that there is no code. */
struct loaded_kernel *code_look_up_kernel(uint64_t address, const struct shader *shader);
const struct jump_target *code_look_up(struct jump_cache *cache, struct code_key key);
struct loaded_kernel *code_find_kernel(uint64_t address, const struct shader *shader,
                                       uint32_t gpu_id, int *error);
const struct jump_target *code_find(struct jump_cache *cache, struct code_key key, int *error);
bool code_is_unchanged(uint64_t address, const void *copy, size_t size);
uint32_t code_epoch(void);
void code_changed(void);
void code_unmapped(uint64_t address, uint64_t size);
void code_collect(void); /* only while no wave exists and the loader is idle */

/* compile.c */
extern const struct layout no_layout;
extern _Atomic uint32_t compilations; /* under way: fewer than the workers, unless there is one */
struct variant *variant_look_up(struct unit *unit, const struct layout *layout);
struct variant *variant_find(struct unit *unit, const struct layout *layout);
void variant_heat(struct variant *variant, uint32_t instructions);
void variant_compile_later(struct variant *variant, code_request *request); /* under its lock */
bool variants_free(struct unit *unit); /* false while one is being compiled */

/* paths.c */
void variant_install_traces(struct variant *variant, const void *data, const void *end);
bool variant_wants_path(struct variant *variant);
void variant_add_path(struct variant *variant, const struct path *path,
                      const uint32_t shape[SHAPE_WORDS], const struct wave_ids *ids);

/* facts.c */
bool version_enter(struct version *version, struct wave *wave);
void version_leave(struct wave *wave);
void ramp_write(uint32_t *lanes, uint32_t size, uint32_t base, const uint32_t *strides);

/* link.c. `resolve_import` is set before any code is loaded. */
extern HIDDEN void *(*resolve_import)(const char *name);
void *blob_load(const struct blob *blob);
void handlers_load(const void *data, size_t length);
void handlers_link(struct op *ops, uint32_t count);
