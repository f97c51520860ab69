// IEEE operations must give the host's bits; the maths library must keep OpenCL's error bounds.
#include <hip/hip_fp16.h>

#include <limits>

#include "check.h"

#pragma clang fp contract(off)

// Every kind of value: random bits cover denormals, and the rest are close enough to interact.
template <class T, class Bits> std::vector<T> any_values(size_t count)
{
    const T special[] = {T(0),         T(-0.0), T(1),   T(-1), T(INFINITY),
                         T(-INFINITY), T(NAN),  T(0.5), T(2.5)};
    std::vector<T> values(count);
    for (T &value : values) {
        Bits bits =
            generator() >> (generator() % 4 ? 0 : 64 - generator() % (8 * sizeof(T) - 1) - 1);
        memcpy(&value, &bits, sizeof value);
        if (value != value || generator() % 8 == 0)
            value = special[generator() % 9];
        else if (generator() % 2)
            value = T(std::normal_distribution<double>(0, 100)(generator));
    }
    return values;
}

#define CASE(expression) same_as_host(#expression, a, b, [] BOTH(T a, T b) { return expression; })

template <class T, class Bits> void exact()
{
    auto a = any_values<T, Bits>(4000), b = any_values<T, Bits>(4000);
    CASE(T(T(T(a + b) * a) - b));
    CASE(T(a / b));
    CASE((a < b) + 2 * (a == b) + 4 * (a >= b) + 8 * (a != a));
    CASE(a > -30000 && a < 30000 ? int(a) : 0);
    CASE(float(a));
    CASE(double(a));
    if constexpr (sizeof(T) > 2) {
        CASE(std::fma(a, b, T(3) - a));
        CASE(std::floor(a) + std::ceil(b));
        CASE(std::trunc(a) - std::rint(b) + (std::round(a) + T(0))); // clang 17 rounds -0 to 0
        CASE(std::fmin(a, b) + T(0));
        CASE(std::fmod(a, b));
        CASE(std::ldexp(a, std::fabs(b) < 300 ? int(b) : 1));
        CASE(std::fabs(a) < 1e18 ? T(int64_t(a) * 3) + T(uint64_t(std::fabs(a))) : 0);
        CASE(std::isnan(a) + 2 * std::isinf(a) + 4 * std::isfinite(b));
        CASE(float(_Float16(float(a))));
    }
    if constexpr (sizeof(T) == 8)
        CASE(std::sqrt(a));
}

template <class T, class F, class G>
void within(const char *what, double ulps, double low, double high, F device, G host)
{
    std::vector<T> a(1000), b(1000);
    for (size_t i = 0; i < a.size(); i++) {
        a[i] = std::uniform_real_distribution<double>(low, high)(generator) / (i % 2 ? 1 : i + 1);
        b[i] = std::uniform_real_distribution<double>(-3, 3)(generator);
    }
    auto got = on_device<T>(a, b, device);
    int digits = sizeof(T) == 2 ? 11 : std::numeric_limits<T>::digits;
    expect(what, got, [&](size_t i) {
        long double want = host(a[i], b[i]), ulp = ldexpl(1, ilogbl(want) + 1 - digits);
        return fabsl(got[i] - want) <= ulps * fmaxl(ulp, sizeof(T) == 2 ? 0x1p-24 : 0) ? got[i]
                                                                                       : T(want);
    });
}

#define WITHIN(ulps, low, high, device, host)                                                      \
    within<T>(                                                                                     \
        #device, ulps, low, high, [] __device__(T x, T y) -> T { return device; },                 \
        [](long double x, long double y) { return host; })
#define LIBRARY(ulps, low, high, call) WITHIN(ulps, low, high, std::call, std::call)

template <class T> void library()
{
    LIBRARY(4, -1e6, 1e6, sin(x));
    LIBRARY(4, -1e12, 1e12, cos(x));
    LIBRARY(5, -100, 100, tan(x));
    LIBRARY(3, -80, 80, exp(x));
    LIBRARY(3, 0, 1e9, log(x));
    LIBRARY(16, 0, 1e3, pow(x, y));
    LIBRARY(3, 0, 1e30, sqrt(x));
    LIBRARY(2, -1e9, 1e9, cbrt(x));
    LIBRARY(6, -10, 10, atan2(x, y));
    LIBRARY(4, -1, 1, asin(x));
    LIBRARY(5, -10, 10, tanh(x));
    LIBRARY(16, -4, 4, erf(x));
    LIBRARY(4, -1e9, 1e9, hypot(x, y));
    LIBRARY(3, -10, 10, expm1(x));
}

void half_library()
{
    using T = _Float16;
    WITHIN(1, 1, 60000, float(hsqrt(__half(float(x)))), sqrtl(x));
    WITHIN(2, -10, 10, float(hexp(__half(float(x)))), expl(x));
    WITHIN(2, 1, 60000, float(hlog(__half(float(x)))), logl(x));
    WITHIN(2, -20, 20, float(hsin(__half(float(x)))), sinl(x));
    WITHIN(0.5, -99, 99,
           __high2float(
               __hfma2(__floats2half2_rn(1, x), __floats2half2_rn(2, y), __floats2half2_rn(3, x))),
           x * y + x);
}

int main()
{
    exact<float, uint32_t>();
    exact<double, uint64_t>();
    exact<_Float16, uint16_t>();
    library<float>();
    library<double>();
    half_library();
    return finish();
}
