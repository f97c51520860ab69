/* What the launcher shares with the driver and with PTX. translate/cuda/abi.py repeats it. */
#pragma once

#include "abi.h"

enum { WARP = 32 };
#define ANY_SIZE UINT32_MAX
/* The bytes of arguments that a launch can carry, and how many qwords may be known as pointers. */
enum { MOST_ARGUMENTS = 3840, WATCHED_ARGUMENTS = 64 };
/* The NVIDIA GPU's page table: a leaf of zeros, then for each GiB the distance to its leaf. */
enum { LEAF_BITS = 30, ROOT_OFFSET = 1 << 18 };
enum { PAGE_OF_NVIDIA = 1, PAGE_OF_HOST };
enum { CALL_SLOTS = 1024 };
enum { CALL_FREE, CALL_ASKED, CALL_ANSWERED, CALL_STEPS };
enum { PACKET_GRID = 12, PACKET_SCRATCH = 24, PACKET_LDS = 28 };
/* The values of ORDER_BACKEND. An allocation is answered with one if it is on the NVIDIA GPU. */
enum { CHANGE_ALLOCATE, CHANGE_FREE, CHANGE_FORGET };

/* What a translation may assume of its launches. */
struct cuda_variant {
    uint32_t size[3];
    uint32_t is_ragged; /* the grid cuts some workgroups short */
    uint32_t is_flat;   /* blocks are numbered along x alone, since y or z is too long for CUDA */
    uint32_t lds_size;  /* or ANY_SIZE */
    uint32_t scratch_size;
    uint32_t heeds_failures; /* of the kernels ahead, as one that can fail always does */
    uint64_t pointers;       /* the qwords among the arguments that point to mapped dwords */
    uint64_t aligned;        /* and those that are multiples of 16 */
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
    int32_t code_offset;
    uint32_t code_size, kernarg_size, threads;
    uint8_t is_internal, can_fail, checks_pages, calls_host;
};

/* A kernel's one parameter. It ends after the last argument that the kernel reads. */
struct cuda_launch {
    uint64_t entry, kernarg, packet, queue, dispatch_id;
    uint64_t pages;
    uint64_t
        failed;     /* a dword on the NVIDIA GPU, which the first wave to fail in this queue sets */
    uint64_t fault; /* where that wave then tells the host */
    uint64_t tickets, calls;
    uint32_t serial;
    uint32_t follows_fallible; /* a kernel ahead of it may yet fail */
    uint8_t packet_copy[64];
    uint8_t kernarg_copy[MOST_ARGUMENTS];
};

struct cuda_fault {
    _Atomic uint32_t is_set;
    uint32_t serial, kind, wave, lane, block[3];
    int64_t offset;
    uint64_t address;
};

/* A compare-and-swap that the host is to make. Tickets take the slots in turn. */
struct cuda_call {
    _Atomic uint64_t turn; /* CALL_STEPS for each earlier use of the slot, plus this one's step */
    uint64_t address, expected, value;
};
