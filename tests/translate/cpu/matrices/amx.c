/* Preloaded, this gives any host the instructions of AMX that Pumice uses, as Intel's manual
 * defines them. It takes every tile for 16 rows of 64 bytes. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <math.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

enum { CONFIGURE = 0x49, MOVE = 0x4B, BFLOATS = 0x5C, BYTES = 0x5E };
enum { NO_PREFIX, PREFIX_66, PREFIX_F3, PREFIX_F2 };

typedef union {
    float sums[16];
    uint32_t words[16];
    uint16_t halves[32];
    uint8_t bytes[64];
} tile[16];

static __thread __attribute__((tls_model("initial-exec"))) struct {
    tile tiles[8];
    char configuration[64];
} own;
static _Atomic long products;

static float flushed(float value)
{
    return fpclassify(value) == FP_SUBNORMAL ? copysignf(0, value) : value;
}

static float widened(uint16_t half)
{
    return flushed((union {
                       uint32_t bits;
                       float value;
                   }){(uint32_t)half << 16}
                       .value);
}

static void multiply_bfloats(tile c, tile a, tile b, int m, int n)
{
    float sums[2] = {0, 0};
    for (int k = 0; k < 32; k++) {
        float left = widened(a[m].halves[k]), right = widened(b[k / 2].halves[2 * n + k % 2]);
        sums[k % 2] = flushed(fmaf(left, right, sums[k % 2]));
    }
    c[m].sums[n] = flushed(flushed(c[m].sums[n]) + flushed(sums[0] + sums[1]));
}

static void multiply_bytes(tile c, tile a, tile b, int m, int n, int prefix)
{
    for (int k = 0; k < 64; k++) {
        uint8_t left = a[m].bytes[k], right = b[k / 4].bytes[4 * n + k % 4];
        c[m].words[n] += (prefix & 2 ? (int8_t)left : left) * (prefix & 1 ? (int8_t)right : right);
    }
}

/* Decodes an operand in memory, and gives the instruction's end. */
static uint8_t *operand(uint8_t *code, const greg_t *registers, char **base, int64_t *index)
{
    static const int names[] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP,
                                REG_RSI, REG_RDI, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                REG_R12, REG_R13, REG_R14, REG_R15};
    int mode = code[4] >> 6, number = code[4] & 7, is_relative = !mode && number == 5;
    uint8_t *next = code + 5;
    if (number == 4) {
        *index = registers[names[(*next >> 3 & 7) | (~code[1] >> 3 & 8)]] << (*next >> 6);
        number = *next++ & 7;
    }
    int32_t offset = mode == 1 ? (int8_t)*next++ : 0;
    if (mode == 2 || is_relative)
        memcpy(&offset, next, 4), next += 4;
    *base = is_relative ? (char *)next : (char *)registers[names[number | (~code[1] >> 2 & 8)]];
    *base += offset;
    return next;
}

static void emulate(int number, siginfo_t *info, void *context)
{
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    uint8_t *code = (uint8_t *)registers[REG_RIP], *next = code + 5;
    int opcode = code[0] == 0xC4 ? code[3] : 0, prefix = code[2] & 3, is_plain = code[4] >= 0xC0;
    __auto_type c = own.tiles[code[4] >> 3 & 7];
    __auto_type a = own.tiles[code[4] & 7];
    __auto_type b = own.tiles[~code[2] >> 3 & 7];
    char *base = NULL;
    int64_t stride = 0;
    if (!is_plain)
        next = operand(code, registers, &base, &stride);

    if (opcode == CONFIGURE && prefix == NO_PREFIX)
        memcpy(own.configuration, base, 64);
    else if (opcode == CONFIGURE && prefix == PREFIX_66)
        memcpy(base, own.configuration, 64);
    else if (!own.configuration[0])
        abort();
    else if (opcode == CONFIGURE)
        memset(c, 0, sizeof(tile));
    else if (opcode == MOVE)
        for (int row = 0; row < 16; row++, base += stride)
            prefix == PREFIX_F3 ? memcpy(base, &c[row], 64) : memcpy(&c[row], base, 64);
    else if (opcode == BFLOATS)
        for (int n = 0; n < 256; n++)
            multiply_bfloats(c, a, b, n / 16, n % 16);
    else if (opcode == BYTES)
        for (int n = 0; n < 256; n++)
            multiply_bytes(c, a, b, n / 16, n % 16, prefix);
    else
        abort();
    products += opcode == BFLOATS || opcode == BYTES;
    registers[REG_RIP] = (greg_t)next;
}

int arch_prctl(int code, unsigned long argument)
{
    sigaction(SIGILL, &(struct sigaction){.sa_sigaction = emulate, .sa_flags = SA_SIGINFO}, NULL);
    if (getenv("AMX_IS_REFUSED"))
        return -1;
    syscall(SYS_arch_prctl, code, argument); /* a host that has AMX uses its own */
    return 0;
}

/* Pumice's threads block the signal. */
int pthread_sigmask(int how, const sigset_t *set, sigset_t *old)
{
    sigset_t allowed;
    if (set) {
        allowed = *set;
        sigdelset(&allowed, SIGILL);
    }
    __typeof__(&pthread_sigmask) real = dlsym(RTLD_NEXT, "pthread_sigmask");
    return real(how, set ? &allowed : NULL, old);
}

long amx_products(void)
{
    return products;
}
