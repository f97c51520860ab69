/* Maths functions under their C and C++ names, and the bit and integer intrinsics. */
#pragma once

// clang-format off
#ifdef __PUMICE_DEVICE_LIBRARIES
#define __DECLARE1(name) extern "C" __device__ float __ocml_##name##_f32(float); extern "C" __device__ double __ocml_##name##_f64(double);
#define __DECLARE2(name) extern "C" __device__ float __ocml_##name##_f32(float, float); extern "C" __device__ double __ocml_##name##_f64(double, double);
__LIBRARY1(__DECLARE1) __LIBRARY2(__DECLARE2)
#define __RARE1(name) __DECLARE1(name) __LIBRARY_FUNCTION1(name)
#define __RARE2(name) __DECLARE2(name) __LIBRARY_FUNCTION2(name)
#else
#include "ocml.h"
#define __LACKING __attribute__((unavailable(__PUMICE_ADVICE)))
#define __RARE1(name) __device__ double name(double) __LACKING; __device__ float name##f(float) __LACKING;
#define __RARE2(name) __device__ double name(double, double) __LACKING; __device__ float name##f(float, float) __LACKING;
#endif

/* The templates take integers and mixed arguments as doubles, as C++ does. */
#define __FUNCTION1(name, single, double_)                                                         \
    __PUMICE_FUNCTION float name##f(float x) { return single(x); }                                 \
    __PUMICE_FUNCTION float name(float x) { return single(x); }                                    \
    __PUMICE_FUNCTION double name(double x) { return double_(x); }                                 \
    template <class T> __device__ auto name(T x) -> decltype(double(x)) { return double_(x); }     \
    namespace std { using ::name, ::name##f; }
#define __FUNCTION2(name, single, double_)                                                         \
    __PUMICE_FUNCTION float name##f(float x, float y) { return single(x, y); }                     \
    __PUMICE_FUNCTION float name(float x, float y) { return single(x, y); }                        \
    __PUMICE_FUNCTION double name(double x, double y) { return double_(x, y); }                    \
    template <class T, class U> __device__ auto name(T x, U y) -> decltype(double(x) + double(y)) { return double_(x, y); } \
    namespace std { using ::name, ::name##f; }
#define __EXACT_FUNCTION1(name) __FUNCTION1(name, __builtin_##name##f, __builtin_##name)
#define __EXACT_FUNCTION2(name) __FUNCTION2(name, __builtin_##name##f, __builtin_##name)
#define __LIBRARY_FUNCTION1(name) __FUNCTION1(name, __ocml_##name##_f32, __ocml_##name##_f64)
#define __LIBRARY_FUNCTION2(name) __FUNCTION2(name, __ocml_##name##_f32, __ocml_##name##_f64)
__EXACT1(__EXACT_FUNCTION1) __EXACT2(__EXACT_FUNCTION2) __EXACT_FUNCTION1(nearbyint)
__LIBRARY1(__LIBRARY_FUNCTION1) __LIBRARY2(__LIBRARY_FUNCTION2)
__RARE1(lgamma) __RARE1(tgamma) __RARE1(erfinv) __RARE1(erfcinv) __RARE1(erfcx) __RARE1(logb)
__RARE1(j0) __RARE1(j1) __RARE1(y0) __RARE1(y1) __RARE1(sinpi) __RARE1(cospi) __RARE1(rcbrt)
__RARE2(remainder) __RARE2(nextafter) __RARE2(rhypot)

#define __MIXED(T, f)                                                                              \
    __PUMICE_FUNCTION T fma##f(T a, T b, T c) { return __builtin_elementwise_fma(a, b, c); }       \
    __PUMICE_FUNCTION T fdim##f(T x, T y) { return x <= y ? 0 : x - y; }                           \
    __PUMICE_FUNCTION T ldexp##f(T x, int power) { return __builtin_elementwise_ldexp(x, power); } \
    __PUMICE_FUNCTION T scalbn##f(T x, int power) { return ldexp##f(x, power); }                   \
    __PUMICE_FUNCTION T frexp##f(T x, int *power) { return __builtin_frexp(x, power); }            \
    __PUMICE_FUNCTION T modf##f(T x, T *whole) { return copysign(__builtin_isinf(*whole = trunc(x)) ? 0 : x - *whole, x); } \
    __PUMICE_FUNCTION void sincos##f(T x, T *sine, T *cosine) { *sine = sin(x), *cosine = cos(x); } \
    __PUMICE_FUNCTION long lrint##f(T x) { return rint(x); }                                       \
    __PUMICE_FUNCTION long lround##f(T x) { return round(x); }
__MIXED(float, f) __MIXED(float, ) __MIXED(double, )

#define __PREDICATE(name) template <class T> __device__ bool name(T x) { return __builtin_##name(x * 1.0f); }
__PREDICATE(isnan) __PREDICATE(isinf) __PREDICATE(isfinite) __PREDICATE(signbit)

template <class T, class U> __device__ auto min(T a, U b) -> decltype(a < b, a + b) { return b < a || a != a ? b : a; }
template <class T, class U> __device__ auto max(T a, U b) -> decltype(a < b, a + b) { return a < b || a != a ? b : a; }
template <class T> __device__ auto abs(T x) -> decltype(x < 0, +x) { return __builtin_elementwise_abs(+x); }
namespace std {
using ::abs, ::fdim, ::fma, ::frexp, ::isfinite, ::isinf, ::isnan, ::ldexp, ::lrint, ::lround, ::max, ::min, ::modf, ::signbit;
}

/* The quick forms, with the accuracy of the GPU's own instructions. */
__PUMICE_FUNCTION float __expf(float x) { return __builtin_amdgcn_exp2f(x * float(M_LOG2E)); }
__PUMICE_FUNCTION float __log2f(float x) { return __builtin_amdgcn_logf(x); }
__PUMICE_FUNCTION float __logf(float x) { return __log2f(x) * float(M_LN2); }
__PUMICE_FUNCTION float __powf(float x, float y) { return __builtin_amdgcn_exp2f(y * __log2f(x)); }
__PUMICE_FUNCTION float __sinf(float x) { return __builtin_amdgcn_sinf(x * float(M_1_PI / 2)); }
__PUMICE_FUNCTION float __cosf(float x) { return __builtin_amdgcn_cosf(x * float(M_1_PI / 2)); }
__PUMICE_FUNCTION float __fdividef(float x, float y) { return x * __builtin_amdgcn_rcpf(y); }
__PUMICE_FUNCTION float __frcp_rn(float x) { return 1 / x; }
__PUMICE_FUNCTION float __fsqrt_rn(float x) { return sqrt(x); }
__PUMICE_FUNCTION float __frsqrt_rn(float x) { return rsqrt(double(x)); }
__PUMICE_FUNCTION float __fmaf_rn(float a, float b, float c) { return fma(a, b, c); }
__PUMICE_FUNCTION float __saturatef(float x) { return fmin(fmax(x, 0.0f), 1.0f); }
__PUMICE_FUNCTION int __float2int_rn(float x) { return rint(x); }
__PUMICE_FUNCTION int __float2int_rz(float x) { return x; }
__PUMICE_FUNCTION int __float2int_rd(float x) { return floor(x); }
__PUMICE_FUNCTION int __float2int_ru(float x) { return ceil(x); }

#define __UNFUSED(T, name, op) __PUMICE_FUNCTION T name(T a, T b) { _Pragma("clang fp contract(off)") return a op b; }
__UNFUSED(float, __fadd_rn, +) __UNFUSED(float, __fsub_rn, -) __UNFUSED(float, __fmul_rn, *) __UNFUSED(float, __fdiv_rn, /)
__UNFUSED(double, __dadd_rn, +) __UNFUSED(double, __dsub_rn, -) __UNFUSED(double, __dmul_rn, *) __UNFUSED(double, __ddiv_rn, /)

#define __BIT_CAST(name, To, From) __PUMICE_FUNCTION To name(From x) { return __builtin_bit_cast(To, x); }
__BIT_CAST(__float_as_int, int, float) __BIT_CAST(__float_as_uint, uint, float)
__BIT_CAST(__int_as_float, float, int) __BIT_CAST(__uint_as_float, float, uint)
__BIT_CAST(__double_as_longlong, long long, double) __BIT_CAST(__longlong_as_double, double, long long)

__PUMICE_FUNCTION uint __popc(uint x) { return __builtin_popcount(x); }
__PUMICE_FUNCTION uint __popcll(ulong x) { return __builtin_popcountl(x); }
__PUMICE_FUNCTION int __clz(int x) { return __builtin_clzg(uint(x), 32); }
__PUMICE_FUNCTION int __clzll(long x) { return __builtin_clzg(ulong(x), 64); }
__PUMICE_FUNCTION uint __ffs(int x) { return __builtin_ffs(x); }
__PUMICE_FUNCTION uint __ffsll(long x) { return __builtin_ffsl(x); }
__PUMICE_FUNCTION uint __brev(uint x) { return __builtin_bitreverse32(x); }
__PUMICE_FUNCTION unsigned long long __brevll(ulong x) { return __builtin_bitreverse64(x); }
__PUMICE_FUNCTION int __mulhi(int a, int b) { return long(a) * b >> 32; }
__PUMICE_FUNCTION uint __umulhi(uint a, uint b) { return ulong(a) * b >> 32; }
__PUMICE_FUNCTION unsigned long long __umul64hi(ulong a, ulong b) { return (unsigned __int128)a * b >> 64; }
__PUMICE_FUNCTION int __mul24(int a, int b) { return uint(a << 8 >> 8) * uint(b << 8 >> 8); }
__PUMICE_FUNCTION uint __umul24(uint a, uint b) { return (a & 0xFFFFFF) * (b & 0xFFFFFF); }

__PUMICE_FUNCTION void *memcpy(void *to, const void *from, size_t size) { return __builtin_memcpy(to, from, size); }
__PUMICE_FUNCTION void *memset(void *to, int byte, size_t size) { return __builtin_memset(to, byte, size); }
template <class T> __device__ T __ldg(const T *pointer) { return *pointer; }
// clang-format on
