/* AQL packets, signals and queues, as AMD's HSA runtime lays them out. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { PACKET_VENDOR, PACKET_INVALID, PACKET_DISPATCH, PACKET_AND, PACKET_AGENT, PACKET_OR };
enum { BARRIER_BIT = 1 << 8 };
enum { FORMAT_PM4 = 1, FORMAT_BARRIER_VALUE, FORMAT_CLUSTER_DISPATCH };
enum { CONDITION_EQ, CONDITION_NE, CONDITION_LT, CONDITION_GE };

struct amd_signal {
    int64_t kind; /* negative for a doorbell */
    _Atomic int64_t value;
    uint64_t event_mailbox_ptr;
    uint32_t event_id, reserved;
    uint64_t start_ts, end_ts;
    uint64_t queue_ptr; /* a doorbell's */
};

struct packet {
    _Atomic uint16_t header;
    uint16_t setup; /* a dispatch's dimensions, or a vendor packet's format and above it those */
    union __attribute__((packed)) {
        struct __attribute__((packed)) {
            uint16_t workgroup_size[3], reserved;
            uint32_t grid_size[3], private_segment_size, group_segment_size;
            uint64_t kernel_object, kernarg_address, reserved2;
        };
        struct __attribute__((packed)) { /* a cluster dispatch has these in the place of others */
            uint16_t reserved5[4];
            uint32_t clusters_x;
            uint16_t clusters_y, clusters_z;
            uint8_t cluster_size[3], hint;
            uint64_t reserved6[3];
            struct amd_signal *dependency;
        };
        struct __attribute__((packed)) {
            uint32_t reserved3;
            struct amd_signal *dependencies[5];
        };
        struct __attribute__((packed)) {
            uint32_t reserved4;
            struct amd_signal *signal;
            int64_t value, mask;
            uint32_t condition;
        };
    };
    struct amd_signal *completion_signal;
};
_Static_assert(sizeof(struct packet) == 64, "an AQL packet fills one slot");

enum { AMD_QUEUE_READ_INDEX = 128 }; /* its offset in amd_queue_t */

/* gfx8's packet of PM4 starts with a command that differs from this only in its top two bits. */
static inline bool is_cluster_dispatch(const struct packet *packet)
{
    return (packet->header & 0xFF) == PACKET_VENDOR &&
           (packet->setup & 0xC0FF) == FORMAT_CLUSTER_DISPATCH;
}

static inline bool is_dispatch(const struct packet *packet)
{
    return (packet->header & 0xFF) == PACKET_DISPATCH || is_cluster_dispatch(packet);
}

static inline bool condition_holds(uint32_t condition, int64_t value, int64_t reference)
{
    bool holds = condition < CONDITION_LT ? value == reference : value < reference;
    return holds != (condition & 1);
}
