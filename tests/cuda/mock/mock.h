/* What the mock of libcuda shares with the C that ptx.py makes of a kernel. */
#include <math.h>
#include <stdint.h>
#include <string.h>

enum state { READY, AT_WARP, AT_BARRIER, ENDED, FAILED /* which ends its whole warp */ };
enum { OFFERS = 8, DEEPEST = 6, MOST_COPIES = 64 };
enum { ILLEGAL_ADDRESS = 700, MISALIGNED = 716, DIVERGED = 719 };

struct copy {
    char *to, bytes[16];
};

struct thread {
    enum state state;
    void *resume, *back[DEEPEST];
    uint64_t passed[DEEPEST][24][4]; /* a call's result, then its arguments */
    uint32_t depth;
    uint32_t index, block[3];
    uint32_t offer[OFFERS];     /* to the warp */
    uint32_t (*offers)[OFFERS]; /* what all of its threads offered last time */
    char *parameters, *shared, *local;
    uint32_t shared_size, local_size;
    void *(*reach)(struct thread *, char space, uint64_t address, unsigned size);
    struct copy copies[MOST_COPIES];
    uint32_t copy_count;
    uint32_t arrived; /* threads at its last barrier */
    uint32_t wgmmas;
    uint64_t registers[];
};

struct kernel {
    enum state (*run)(struct thread *);
    uint32_t registers, local_size, parameter_size, threads;
};
