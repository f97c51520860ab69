/* What waves count for coverage and the profile. It lies in files that the driver keeps, so a crash
 * loses none of it. tallies.py repeats it. */
#pragma once

#include <stdint.h>

/* A lane is diverted if it takes the block's branch, or if the block's last instruction turns it
 * off. A wave is split if only some of its lanes are. Only a profile counts all four. */
struct block_tally {
    uint64_t waves, lanes, diverted, splits;
};

/* Bytes, but for the last two. `coalesced` is those asked of global memory, up to as many as their
 * cache lines hold. */
struct traffic {
    uint64_t loaded, stored, coalesced, in_cache_lines;
    uint64_t lds_loaded, lds_stored, scratch_loaded, scratch_stored, scalar_loaded;
    uint64_t bank_conflicts, atomics;
};

/* Compiled code may give a block up after its loads, and the first tier then makes them again. */
struct traffic_tally {
    struct traffic total, before; /* before this run of the block */
    uint64_t run, is_compiled;
};

/* Coverage sets only the first two. */
struct tally_key {
    uint64_t entry;
    uint32_t unit, workgroup_size, lds_size;
    int32_t call; /* its offset in the caller */
    uint64_t kernel_object;
    const struct unit_tally *caller;
};

/* One worker's counts for one unit. In a profile, a traffic_tally for each op follows. */
struct unit_tally {
    struct tally_key key;
    const struct unit_tally *self; /* by which the driver finds callers */
    struct unit_tally *next;
    uint64_t launches;
    struct block_tally blocks[];
};
