/* Copies of the host's memory that the Python runtime lends to a kernel, and their way back.
 *
 * One thread would take longer than most kernels do, so idle workers take pieces too.
 */
#include <emmintrin.h>
#include <sched.h>

#include "queues.h"

enum { PIECE = 64 << 10, WORTH_SHARING_BYTES = 4 * PIECE, VECTOR = sizeof(__m128i) };

struct loan {
    char *original, *copy;
    char *before;        /* what the copy held at the launch */
    uint64_t size, word; /* in bytes. A word is written back whole, or not at all. */
};

struct transfer {
    const struct loan *loans;
    size_t count;
    void (*move)(struct loan);
    _Atomic uint64_t next;
};

LOCK(lock);
static struct transfer *_Atomic shared;
static _Atomic uint32_t helpers;

static void forget_transfer(void)
{
    shared = NULL;
    helpers = 0;
}
AFTER_FORK(forget_transfer)

static void fill(struct loan piece)
{
    memcpy(piece.copy, memcpy(piece.before, piece.original, piece.size), piece.size);
}

static void return_words(struct loan piece, size_t from, size_t to)
{
    for (size_t at = from; at < to; at += piece.word)
        if (memcmp(piece.copy + at, piece.before + at, piece.word))
            memcpy(piece.original + at, piece.copy + at, piece.word);
}

/* Only what has changed goes back: the rest may be read-only, or another thread's. */
static void return_changes(struct loan piece)
{
    if (!memcmp(piece.copy, piece.before, piece.size))
        return;
    uint32_t first_bytes = 0xFFFF / ((1u << piece.word) - 1);
    size_t at = 0;
    for (; at + VECTOR <= piece.size; at += VECTOR) {
        __m128i now = _mm_loadu_si128((void *)piece.copy + at);
        __m128i then = _mm_loadu_si128((void *)piece.before + at);
        uint32_t changed = ~_mm_movemask_epi8(_mm_cmpeq_epi8(now, then)) & 0xFFFF;
        for (size_t shift = 1; shift < piece.word; shift *= 2)
            changed |= changed >> shift;
        changed &= first_bytes;
        if (changed == first_bytes)
            _mm_storeu_si128((void *)piece.original + at, now);
        else if (changed)
            return_words(piece, at, at + VECTOR);
    }
    return_words(piece, at, piece.size);
}

/* Whether there was one left. */
static bool move_piece(struct transfer *transfer)
{
    uint64_t at = atomic_fetch_add(&transfer->next, PIECE);
    for (const struct loan *it = transfer->loans; it < transfer->loans + transfer->count; it++) {
        if (at < it->size) {
            transfer->move((struct loan){it->original + at, it->copy + at, it->before + at,
                                         MIN(it->size - at, PIECE), it->word});
            return true;
        }
        at -= (it->size + PIECE - 1) / PIECE * PIECE;
    }
    return false;
}

bool lending_help(void)
{
    if (!shared)
        return false;
    helpers++;
    struct transfer *transfer = shared;
    bool has_helped = false;
    while (transfer && move_piece(transfer))
        has_helped = true;
    helpers--;
    return has_helped;
}

EXPORT void pumice_move_loans(const struct loan *loans, size_t count, bool are_returned)
{
    HOLD(lock);
    struct transfer transfer = {loans, count, are_returned ? return_changes : fill};
    uint64_t size = 0;
    for (size_t n = 0; n < count; n++)
        size += loans[n].size;
    if (size > WORTH_SHARING_BYTES) {
        shared = &transfer;
        pool_wake_helpers();
    }
    while (move_piece(&transfer))
        continue;
    shared = NULL;
    while (helpers)
        sched_yield();
}
