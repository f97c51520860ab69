/* Lets an allocator show `pumice check` the blocks that it cuts from a pool.
 *
 * Copy this file into your project. It needs no library but libdl, and does nothing unless the
 * program runs under `pumice check`. It is part of Pumice, and under the MIT licence.
 */
#ifndef PUMICE_BLOCKS_H
#define PUMICE_BLOCKS_H

#include <dlfcn.h>
#include <stddef.h>

/* Declares `call`, which is null if the checker is absent. A null handle is RTLD_DEFAULT. */
#define PUMICE_FIND_(result, name, parameters)                                                     \
    static void *found = &found;                                                                   \
    void *symbol = __atomic_load_n(&found, __ATOMIC_RELAXED);                                      \
    result(*call) parameters;                                                                      \
    if (symbol == &found)                                                                          \
        __atomic_store_n(&found, symbol = dlsym(NULL, name), __ATOMIC_RELAXED);                    \
    __builtin_memcpy(&call, &symbol, sizeof call)

/* How many bytes to leave unused after each block, so that an overrun meets no other block. It is
 * a multiple of 512, and zero without the checker or before the program first uses the GPU. */
static inline size_t pumice_redzone(void)
{
    PUMICE_FIND_(size_t, "pumice_check_redzone", (void));
    return call ? call() : 0;
}

/* Launches from now on may use these bytes. Unless `is_written`, they hold nothing yet. */
static inline void pumice_block_allocated(const void *address, size_t size, int is_written)
{
    PUMICE_FIND_(void, "pumice_check_allocated", (const void *, size_t, int, const char *, int));
    if (call)
        call(address, size, is_written, NULL, 0);
}

/* Launches from now on may not. Earlier ones still may. */
static inline void pumice_block_freed(const void *address)
{
    PUMICE_FIND_(void, "pumice_check_freed", (const void *, const char *, int));
    if (call)
        call(address, NULL, 0);
}

#endif
