/* What the launcher shares with the driver and with PTX. translate/cuda/abi.py repeats it. */
#pragma once

#include "abi.h"

enum { WARP = 32 };
#define ANY_SIZE UINT32_MAX
/* The bytes of arguments that a launch can carry, and how many qwords may be known as pointers. */
enum { MOST_ARGUMENTS = 3584, WATCHED_ARGUMENTS = 64 };
enum { BOUNDED_ARGUMENTS = 16 }; /* the qwords whose allocations a launch can name */
/* The NVIDIA GPU's page table: a leaf of zeros, then for each GiB the distance to its leaf. */
enum { LEAF_BITS = 30, ROOT_OFFSET = 1 << 18 };
enum { PAGE_OF_NVIDIA = 1, PAGE_OF_HOST };
enum { CALL_SLOTS = 1024 };
enum { PACKET_GRID = 12, PACKET_SCRATCH = 24, PACKET_LDS = 28 };
/* The values of ORDER_BACKEND. An allocation is answered with one if it is on the NVIDIA GPU. */
enum { CHANGE_ALLOCATE, CHANGE_FREE, CHANGE_FORGET, CHANGE_COOPERATE };

/* What a translation may assume of its launches. */
struct cuda_variant {
    uint32_t size[3];
    uint32_t is_ragged; /* the grid cuts some workgroups short */
    uint32_t is_flat;   /* blocks are numbered along x alone, since y or z is too long for CUDA */
    uint32_t lds_size;  /* or ANY_SIZE */
    uint32_t scratch_size;
    uint32_t heeds_failures; /* of the kernels ahead, as one that can fail always does */
    uint32_t checks_bounds;  /* the NVIDIA GPU would not notice a short overrun from some pointer */
    uint32_t resident; /* the workgroups that a multiprocessor must hold, in a cooperative launch */
    uint64_t pointers; /* the qwords among the arguments that point to mapped dwords */
    uint64_t aligned;  /* and those that are multiples of 16 */
    uint64_t on_host;  /* and those that point to the host's memory */
    uint64_t multiples; /* the dwords among the arguments that are sizes, and multiples of 16 */
};

struct cuda_request {
    struct code_key key; /* of the descriptor */
    struct cuda_variant variant;
    uint64_t kernarg; /* of the first launch */
};

/* Followed by the PTX, unless the kernel has to run on the CPU. */
struct cuda_translation {
    uint64_t entry;
    uint64_t arguments; /* the qwords that it reads */
    uint64_t shared;    /* those for which it matters whether they point to the host's memory */
    uint64_t multiples; /* those of the variant's that it counts on */
    int32_t code_offset;
    uint32_t code_size, kernarg_size, threads;
    uint32_t extra_lds; /* the bytes of shared memory that it needs beyond its LDS */
    uint32_t carveout;  /* the percentage of shared memory that it prefers, or 0 for any */
    uint8_t is_internal, can_fail, checks_pages, calls_host;
};

/* Memory that is known to be mapped. */
struct cuda_bounds {
    uint64_t start, size;
};

/* A kernel's one parameter. It ends after the last argument that the kernel reads. */
struct cuda_launch {
    uint64_t entry, kernarg, packet, queue, dispatch_id;
    uint64_t pages;
    uint64_t failed; /* a dword on the NVIDIA GPU, which the queue's first wave to fail sets */
    uint64_t fault;  /* where that wave then tells the host */
    uint64_t tickets, calls;
    uint32_t serial;
    uint32_t follows_fallible; /* a kernel ahead of it may yet fail */
    uint64_t follows_any;
    struct cuda_bounds code_bounds, bounds[BOUNDED_ARGUMENTS];
    uint8_t packet_copy[64];
    uint8_t kernarg_copy[MOST_ARGUMENTS];
};

struct cuda_fault {
    _Atomic uint32_t is_set;
    uint32_t serial, kind, wave, lane, block[3];
    int64_t offset;
    uint64_t address;
    uint32_t running; /* the serial of the last kernel to start behind another */
};

/* An atomic operation that the host is to make. Tickets take the slots in turn. */
struct cuda_call {
    _Atomic uint64_t asked, answered; /* the ticket, plus one */
    uint64_t address, value, expected;
    uint32_t atomic, size;
};

/* On the NVIDIA GPU, so that waiting for a slot does not crowd the bus. */
struct cuda_tickets {
    uint64_t next;
    uint64_t uses[CALL_SLOTS]; /* how many tickets each slot has served */
};
