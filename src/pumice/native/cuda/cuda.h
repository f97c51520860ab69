/* The back end for NVIDIA GPUs.
 *
 * VRAM is that GPU's memory, at the addresses that the thunk picks. The CPU still reaches it by
 * pointer, through copies that a fault brings in.
 */
#pragma once

#include "queues/queues.h"

extern HIDDEN const struct backend cuda_backend;
const struct queue_ops *cuda_queue(void); /* in the place of `aql_queue` */
signal_handler cuda_fetch;                /* for a fault in VRAM */
/* Memory that CUDA's other users in this process have, and that kernels may reach from now on. */
void cuda_lend(const struct extent *ranges, size_t count);
