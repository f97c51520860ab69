/* Operations on whole waves that have no short form in vector code. */
#include <fenv.h>
#include <math.h>

#include "routines.h"
#include "spaces.h"

void permute(struct wave *wave, uint32_t *result, const uint32_t *values, const uint32_t *sources,
             uint64_t lanes)
{
    (void)wave;
    for (size_t lane = 0; lane < lanes; lane++)
        result[lane] = values[sources[lane] & (lanes - 1)];
}

/* Where two lanes push to one, the higher wins. */
void push(struct wave *wave, uint32_t *result, const uint32_t *values, const uint32_t *targets,
          uint64_t mask)
{
    memset(result, 0, 4 * wave->size);
    FOR_EACH_LANE (lane, mask)
        result[targets[lane] & (wave->size - 1)] = values[lane];
}

#pragma STDC FENV_ACCESS ON

static double round_to_half(double value)
{
    if (!isfinite(value) || value == 0)
        return value;
    double unit = ldexp(1, MAX(ilogb(value), -14) - 10), rounded = rint(value / unit) * unit;
    if (fabs(rounded) <= 65504)
        return rounded;
    /* A half overflows to infinity in just the directions in which a float does. */
    return isinf((float)copysign(0x1p200, value)) ? copysign(INFINITY, value)
                                                  : copysign(65504, value);
}

/* Rounding twice in one direction is the same as rounding once. */
void directed_fma(double *result, const double *a, const double *b, const double *c, uint32_t count,
                  uint32_t mode, uint32_t bits)
{
    static const int directions[] = {FE_TONEAREST, FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO};
    if (mode == 0) /* generated code has that result already */
        return;
    fesetround(directions[mode & 3]);
    for (uint32_t i = 0; i < count; i++) {
        double exact = fma(a[i], b[i], c[i]);
        result[i] = bits == 64 ? exact : bits == 32 ? (float)exact : round_to_half(exact);
    }
    fesetround(FE_TONEAREST);
}
