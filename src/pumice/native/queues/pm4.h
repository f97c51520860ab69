/* A queue's place in its PM4 commands, and the registers that those have set. */
#pragma once

#include <stdint.h>

/* The dwords from `at` up to `end` are yet to run. In a ring they wrap, by the mask. */
struct pm4_stream {
    uint64_t address, mask, at, end;
};

enum { COMPUTE_REGISTERS = 0x80 };

struct pm4 {
    struct pm4_stream streams[3]; /* a ring or an AQL packet, then the indirect buffers */
    uint32_t depth;               /* the one that is being read */
    uint32_t registers[COMPUTE_REGISTERS];
    uint64_t atomic_result;
};
