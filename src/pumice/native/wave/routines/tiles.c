/* AMX's registers, which a process must ask Linux for and each thread must give a shape. */
#include "routines.h"

enum { REQUEST_PERMISSION = 0x1023, TILE_DATA = 18, TILES = 8 };

struct configuration {
    _Alignas(64) uint8_t palette;
    uint8_t start_row, reserved[14];
    uint16_t row_sizes[16];
    uint8_t rows[16];
};

int arch_prctl(int code, unsigned long argument); /* no header declares it */

/* Signal frames then grow by 8 KiB, so Linux refuses if a thread's signal stack is too small, and
 * later refuses such stacks. Therefore only a process that multiplies matrices asks. */
static bool is_permitted(void)
{
    static _Atomic enum { UNKNOWN, GRANTED, REFUSED } answer;
    if (answer == UNKNOWN)
        answer = arch_prctl(REQUEST_PERMISSION, TILE_DATA) ? REFUSED : GRANTED;
    return answer == GRANTED;
}

/* A jump out of a signal handler, as after a fault, leaves the thread with no configuration. */
uint32_t prepare_tiles(void)
{
    static const struct configuration largest = {
        .palette = 1, .row_sizes = {[0 ... TILES - 1] = 64}, .rows = {[0 ... TILES - 1] = 16}};
    if (!is_permitted())
        return false;
    struct configuration present;
    __asm__ volatile("sttilecfg %0" : "=m"(present));
    if (!present.palette)
        __asm__ volatile("ldtilecfg %0" : : "m"(largest));
    return true;
}
