/* The back end for NVIDIA GPUs, as the rest of the library sees it. Without `settings.uses_cuda`
 * each of these does nothing and gives false, NULL or zero.
 *
 * VRAM is the card's memory, at the addresses that the thunk picks. The CPU still reaches it by
 * pointer, through copies that a fault brings in.
 */
#pragma once

#include "gpu.h"

/* cuda_queue.c. It stands in for aql_step, and hands that the packets that it leaves to the CPU. */
enum step cuda_step(struct queue *queue, struct dispatch *dispatch);
void cuda_stop(struct queue *queue);

/* cuda_vram.c */
void *cuda_reserve(void *address, size_t size, int protection, int flags, const void *caller);
int cuda_change(const struct message *order);
bool cuda_holds(uint64_t address);

/* cuda_pins.c */
void cuda_note(const struct message *order, const void *data); /* of any kind */

/* cuda_copy.c */
bool cuda_copy(void *to, const void *from, size_t size); /* if either side is on the card */

/* cuda_views.c */
bool cuda_fetch(uint64_t address); /* after a fault: whether it was in VRAM, and is mended */
