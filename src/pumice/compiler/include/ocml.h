/* The everyday maths functions, under the names of ROCm's OCML, for where that is not installed.
 *
 * This is both OpenCL C and HIP. Each stays within OpenCL's error bound. The series are Taylor's,
 * and a float function that the GPU has no instruction for is the double one, rounded.
 */
#pragma once

#define __F64(name) __PUMICE_FUNCTION double __ocml_##name##_f64
#define __F32(name) __PUMICE_FUNCTION float __ocml_##name##_f32
#define __UNROLL _Pragma("unroll")

/* A number as the sum of two doubles, for some 100 bits of precision. */
typedef struct {
    double high, low;
} __wide;

__PUMICE_FUNCTION __wide __exact_sum(double a, double b)
{
#pragma clang fp contract(off)
    double high = a + b, part = high - a;
    return (__wide){high, (a - (high - part)) + (b - part)};
}

__PUMICE_FUNCTION __wide __wide_sum(__wide a, __wide b)
{
    __wide sum = __exact_sum(a.high, b.high);
    return __exact_sum(sum.high, sum.low + a.low + b.low);
}

__PUMICE_FUNCTION __wide __wide_product(__wide a, __wide b)
{
#pragma clang fp contract(off)
    double high = a.high * b.high;
    return (__wide){high, __builtin_fma(a.high, b.high, -high) + (a.high * b.low + a.low * b.high)};
}

#define __LN2 ((__wide){0x1.62e42fefa39efp-1, 0x1.abc9e3b39803fp-56})
#define __LN10 ((__wide){0x1.26bb1bbb55516p+1, -0x1.f48ad494ea3e9p-53})
#define __HALF_PI ((__wide){0x1.921fb54442d18p+0, 0x1.1a62633145c07p-54})
#define __LOG2_E 0x1.71547652b82fep+0
#define __INFINITY __builtin_inf()
#define __NAN __builtin_nan("")

/* x is `*power` times ln 2, plus r; gives e^r - 1. */
__PUMICE_FUNCTION double __reduced_expm1(__wide x, int *power)
{
    if (__builtin_fabs(x.high) > 800)
        x = (__wide){__builtin_copysign(800, x.high), 0};
    double n = __builtin_rint(x.high * __LOG2_E), sum = 1;
    double r = __builtin_fma(-n, __LN2.high, x.high) + __builtin_fma(-n, __LN2.low, x.low);
    __UNROLL for (int k = 14; k > 2; k--) sum = __builtin_fma(sum, r * (1.0 / k), 1);
    *power = n == n ? (int)n : 0;
    return __builtin_fma(r * r, sum * 0.5, r);
}

__PUMICE_FUNCTION double __wide_exp(__wide x, int shift)
{
    int power;
    double fraction = __reduced_expm1(x, &power);
    return __builtin_ldexp(1 + fraction, power + shift);
}

/* For a finite x above zero: the exponent times ln 2, plus 2 atanh((m - 1) / (m + 1)). */
__PUMICE_FUNCTION __wide __wide_log(double x)
{
    int power = __builtin_amdgcn_frexp_exp(x) - (__builtin_amdgcn_frexp_mant(x) < 0.7071);
    double m = __builtin_ldexp(x, -power), tail = 0;
    __wide above = __exact_sum(m, 1), s = {(m - 1) / above.high, 0};
    s.low = (__builtin_fma(-s.high, above.high, m - 1) - s.high * above.low) / above.high;
    __wide square = __wide_product(s, s);
    __UNROLL for (int k = 25; k > 3; k -= 2) tail = (tail + 2.0 / k) * square.high;
    __wide series = __wide_sum((__wide){2.0 / 3, 0x1p-53 / 3}, (__wide){tail, 0});
    series = __wide_product(s, __wide_sum((__wide){2, 0}, __wide_product(series, square)));
    return __wide_sum(__wide_product(__LN2, (__wide){(double)power, 0}), series);
}

__PUMICE_FUNCTION double __scaled_log(double x, double factor)
{
    if (x > 0 && x < __INFINITY) {
        __wide log = __wide_log(x);
        return __builtin_fma(log.high, factor, log.low * factor);
    }
    return x == 0 ? -__INFINITY : x < 0 ? __NAN : x;
}

/* x is `*quadrant` quarter turns, plus the result. The GPU looks up the bits of 2/pi that matter.
 */
__PUMICE_FUNCTION double __reduced_angle(double x, int *quadrant)
{
    if (__builtin_fabs(x) < 0x1p20) {
        double n = __builtin_rint(x * 0x1.45f306dc9c883p-1);
        double r = __builtin_fma(-n, __HALF_PI.low, __builtin_fma(-n, __HALF_PI.high, x));
        *quadrant = (int)n;
        return n == 0 ? x : __builtin_fma(n, 0x1.f1976b7ed8fbcp-110, r);
    }
    double scaled = __builtin_fabs(x) >= 0x1p945 ? x * 0x1p-128 : x, whole = 0;
    __wide turns = {0, 0};
    for (int segment = 0; segment < 3; segment++) {
        double bits = __builtin_amdgcn_trig_preop(__builtin_fabs(x), segment);
        __wide part = __wide_product((__wide){scaled, 0}, (__wide){bits, 0});
        for (int i = 0; i < 2; i++, part.high = part.low) {
            turns = __wide_sum(turns, (__wide){part.high - 4 * __builtin_rint(part.high / 4), 0});
            whole += __builtin_rint(turns.high);
            turns = __exact_sum(turns.high - __builtin_rint(turns.high), turns.low);
        }
    }
    *quadrant = whole == whole ? (int)whole : 0;
    turns = __wide_product(turns, __HALF_PI);
    return turns.high + turns.low;
}

/* The sine of r plus some quarter turns, to the given power of r. */
__PUMICE_FUNCTION double __turned_sine(double r, int quadrant, int degree)
{
    double square = r * r, sum = 1;
    __UNROLL for (int k = degree; k > 1; k -= 2) sum = __builtin_fma(
        sum, square * (quadrant & 1 ? -1.0 / (k * (k - 1)) : -1.0 / (k * (k + 1))), 1);
    sum *= quadrant & 1 ? 1 : r;
    return quadrant & 2 ? -sum : sum;
}

__PUMICE_FUNCTION double __sine(double x, int shift, int degree)
{
    int quadrant;
    double r = __reduced_angle(x, &quadrant);
    return __turned_sine(r, quadrant + shift, degree);
}

__F64(tan)(double x)
{
    int quadrant;
    double r = __reduced_angle(x, &quadrant);
    return __turned_sine(r, quadrant, 18) / __turned_sine(r, quadrant + 1, 18);
}

__F64(expm1)(double x)
{
    int power;
    double fraction = __reduced_expm1((__wide){x, 0}, &power), scale = __builtin_ldexp(1.0, power);
    if (power > 60)
        return __builtin_ldexp(1 + fraction, power);
    return x == 0 ? x : __builtin_fma(scale, fraction, scale - 1);
}

__F64(log1p)(double x)
{
    __wide sum = __exact_sum(1, x);
    if (x == 0 || !(sum.high > 0 && x < __INFINITY))
        return x == 0 ? x : __scaled_log(sum.high, 1);
    __wide log = __wide_log(sum.high);
    return log.high + (log.low + sum.low / sum.high);
}

__F64(pow)(double x, double y)
{
    double size = __builtin_fabs(x), result;
    bool is_whole = __builtin_rint(y) == y, is_odd = is_whole && __builtin_rint(y / 2) != y / 2;
    if (y == 0 || x == 1)
        return 1;
    if (x != x || y != y || (x < 0 && size < __INFINITY && !is_whole))
        return __NAN;
    if (size == 0 || size == __INFINITY || __builtin_fabs(y) > 0x1p900)
        result = size == 1 ? 1 : (size > 1) == (y > 0) ? __INFINITY : 0;
    else
        result = __wide_exp(__wide_product(__wide_log(size), (__wide){y, 0}), 0);
    return is_odd ? __builtin_copysign(result, x) : result;
}

__F64(atan2)(double y, double x)
{
    double a = __builtin_fabs(y), b = __builtin_fabs(x), sum = 0;
    double ratio = a == b ? a != 0 : a < b ? a / b : b / a;
    double eighths = ratio > 0.5, t = ratio > 0.5 ? (ratio - 1) / (ratio + 1) : ratio;
    __UNROLL for (int k = 51; k > 1; k -= 2) sum = __builtin_fma(-sum, t * t, 1.0 / k);
    double angle = __builtin_fma(-t * t * t, sum, t);
    if (a > b)
        eighths = 2 - eighths, angle = -angle;
    if (__builtin_signbit(x))
        eighths = 4 - eighths, angle = -angle;
    angle = __builtin_fma(eighths, __HALF_PI.low / 2, angle);
    return __builtin_copysign(__builtin_fma(eighths, __HALF_PI.high / 2, angle), y);
}

__F64(hypot)(double x, double y)
{
    int power = __builtin_amdgcn_frexp_exp(__builtin_fmax(__builtin_fabs(x), __builtin_fabs(y)));
    double a = __builtin_ldexp(x, -power), b = __builtin_ldexp(y, -power);
    if (__builtin_isinf(x) || __builtin_isinf(y))
        return __INFINITY;
    return __builtin_ldexp(__builtin_sqrt(__builtin_fma(a, a, b * b)), power);
}

__F64(cbrt)(double x)
{
    if (x == 0 || !__builtin_isfinite(x))
        return x;
    __wide third = {1.0 / 3, 0x1p-54 / 3};
    return __builtin_copysign(__wide_exp(__wide_product(__wide_log(__builtin_fabs(x)), third), 0),
                              x);
}

/* Long division, in steps that are each exact. */
__F64(fmod)(double x, double y)
{
    double rest = __builtin_fabs(x), divisor = __builtin_fabs(y);
    if (!(rest < __INFINITY && divisor > 0))
        return __NAN;
    while (rest >= divisor) {
        int gap = __builtin_amdgcn_frexp_exp(rest) - __builtin_amdgcn_frexp_exp(divisor);
        double step = __builtin_ldexp(divisor, gap > 48 ? gap - 48 : 0);
        rest = __builtin_fma(-__builtin_floor(rest / step), step, rest);
        rest += rest < 0 ? step : 0;
    }
    return __builtin_copysign(rest, x);
}

__F64(sinh)(double x)
{
    double a = __builtin_fabs(x), grown = __ocml_expm1_f64(a);
    return __builtin_copysign(
        a > 30 ? __wide_exp((__wide){a, 0}, -1) : (grown + grown / (grown + 1)) / 2, x);
}

__F64(cosh)(double x)
{
    double larger = __wide_exp((__wide){__builtin_fabs(x), 0}, -1);
    return larger + 0.25 / larger;
}

__F64(tanh)(double x)
{
    double grown = __ocml_expm1_f64(2 * __builtin_fabs(x));
    return __builtin_copysign(grown > 0x1p60 ? 1 : grown / (grown + 2), x);
}

__F64(asinh)(double x)
{
    double a = __builtin_fabs(x),
           near = __ocml_log1p_f64(a + a * a / (1 + __builtin_sqrt(a * a + 1)));
    return __builtin_copysign(a > 0x1p30 ? __scaled_log(a, 1) + __LN2.high : near, x);
}

__F64(acosh)(double x)
{
    double near = __ocml_log1p_f64(x - 1 + __builtin_sqrt((x - 1) * (x + 1)));
    return x > 0x1p30 ? __scaled_log(x, 1) + __LN2.high : x < 1 ? __NAN : near;
}

__F64(atanh)(double x)
{
    double a = __builtin_fabs(x);
    return __builtin_copysign(__ocml_log1p_f64(2 * a / (1 - a)) / 2, x);
}

/* Below one, erf by its series; from there on, erfc by Laplace's continued fraction. */
__PUMICE_FUNCTION double __error_function(double a)
{
    double sum = 0, over_root_pi = 0x1.20dd750429b6dp-1;
    if (!(a >= 1)) {
        __UNROLL for (int k = 19; k > 0; k--) sum =
            (sum + 1.0 / (2 * k + 1)) * (a * a * (-1.0 / k));
        return 2 * over_root_pi * __builtin_fma(a, sum, a);
    }
    a = __builtin_fmin(a, 30);
    for (int k = 14 + (int)(220 / (a * a)); k > 0; k--)
        sum = k * 0.5 / (a + sum);
    return __wide_exp(__wide_product((__wide){-a, 0}, (__wide){a, 0}), 0) *
           (over_root_pi / (a + sum));
}

__F64(erf)(double x)
{
    double value = __error_function(__builtin_fabs(x));
    return __builtin_copysign(__builtin_fabs(x) >= 1 ? 1 - value : value, x);
}

__F64(erfc)(double x)
{
    double value = __error_function(__builtin_fabs(x));
    return x >= 1 ? value : x <= -1 ? 2 - value : 1 - __builtin_copysign(value, x);
}

// clang-format off
__F64(exp)(double x) { return __wide_exp((__wide){x, 0}, 0); }
__F64(exp2)(double x) { return __wide_exp(__wide_product((__wide){x, 0}, __LN2), 0); }
__F64(exp10)(double x) { return __wide_exp(__wide_product((__wide){x, 0}, __LN10), 0); }
__F64(log)(double x) { return __scaled_log(x, 1); }
__F64(log2)(double x) { return __scaled_log(x, __LOG2_E); }
__F64(log10)(double x) { return __scaled_log(x, 0x1.bcb7b1526e50ep-2); }
__F64(sin)(double x) { return __sine(x, 0, 18); }
__F64(cos)(double x) { return __sine(x, 1, 18); }
__F64(atan)(double x) { return __ocml_atan2_f64(x, 1); }
__F64(asin)(double x) { return __ocml_atan2_f64(x, __builtin_sqrt(__builtin_fma(-x, x, 1))); }
__F64(acos)(double x) { return __ocml_atan2_f64(__builtin_sqrt(__builtin_fma(-x, x, 1)), x); }
__F64(rsqrt)(double x) { return 1 / __builtin_sqrt(x); }

__F32(sin)(float x) { return __sine(x, 0, 10); }
__F32(cos)(float x) { return __sine(x, 1, 10); }
__F32(rsqrt)(float x) { return x < 0x1p-126f ? __builtin_amdgcn_rsqf(x * 0x1p24f) * 0x1p12f : __builtin_amdgcn_rsqf(x); }

#define __NATIVE(name) __F32(name)(float x) { return __builtin_##name##f(x); }
#define __ROUNDED(name) __F32(name)(float x) { return __ocml_##name##_f64(x); }
#define __ROUNDED2(name) __F32(name)(float x, float y) { return __ocml_##name##_f64(x, y); }
__NATIVE(exp) __NATIVE(exp2) __NATIVE(exp10) __NATIVE(log) __NATIVE(log2) __NATIVE(log10)
__ROUNDED(tan) __ROUNDED(asin) __ROUNDED(acos) __ROUNDED(atan) __ROUNDED(sinh) __ROUNDED(cosh)
__ROUNDED(tanh) __ROUNDED(asinh) __ROUNDED(acosh) __ROUNDED(atanh) __ROUNDED(expm1) __ROUNDED(log1p)
__ROUNDED(cbrt) __ROUNDED(erf) __ROUNDED(erfc)
__ROUNDED2(pow) __ROUNDED2(atan2) __ROUNDED2(hypot) __ROUNDED2(fmod)
    // clang-format on
