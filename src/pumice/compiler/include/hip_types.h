/* Vector types and half precision. */
#pragma once

/* It has ROCm's name and layout, so that kernels' signatures read the same. */
template <class T, unsigned N> struct HIP_vector_type;
template <class T> struct HIP_vector_type<T, 1> {
    T x;
};
template <class T> struct alignas(2 * sizeof(T)) HIP_vector_type<T, 2> {
    T x, y;
};
template <class T> struct HIP_vector_type<T, 3> {
    T x, y, z;
};
template <class T> struct alignas(4 * sizeof(T)) HIP_vector_type<T, 4> {
    T x, y, z, w;
};

template <class T, unsigned N, class F>
__device__ HIP_vector_type<T, N> __by_component(HIP_vector_type<T, N> a, HIP_vector_type<T, N> b,
                                                F f)
{
    a.x = f(a.x, b.x);
    if constexpr (N > 1)
        a.y = f(a.y, b.y);
    if constexpr (N > 2)
        a.z = f(a.z, b.z);
    if constexpr (N > 3)
        a.w = f(a.w, b.w);
    return a;
}

// clang-format off
#define __VECTOR HIP_vector_type<T, N>
#define __GENERIC template <class T, unsigned N> __device__
#define __OPERATOR(op)                                                                             \
    __GENERIC __VECTOR operator op(__VECTOR a, __VECTOR b) { return __by_component(a, b, [](T x, T y) { return x op y; }); } \
    __GENERIC __VECTOR operator op(__VECTOR a, decltype(a.x) b) { return __by_component(a, a, [=](T x, T) { return x op b; }); } \
    __GENERIC __VECTOR operator op(decltype(__VECTOR::x) a, __VECTOR b) { return __by_component(b, b, [=](T y, T) { return a op y; }); } \
    template <class T, unsigned N, class B> __device__ __VECTOR &operator op##=(__VECTOR &a, B b) { return a = a op b; }
__OPERATOR(+) __OPERATOR(-) __OPERATOR(*) __OPERATOR(/) __OPERATOR(&) __OPERATOR(|) __OPERATOR(^)
__GENERIC __VECTOR operator-(__VECTOR a) { return a * T(-1); }

#define __VECTORS(name, T)                                                                         \
    typedef HIP_vector_type<T, 1> name##1;                                                         \
    typedef HIP_vector_type<T, 2> name##2;                                                         \
    typedef HIP_vector_type<T, 3> name##3;                                                         \
    typedef HIP_vector_type<T, 4> name##4;                                                         \
    constexpr name##1 make_##name##1(T x) { return {x}; }                                          \
    constexpr name##2 make_##name##2(T x, T y) { return {x, y}; }                                  \
    constexpr name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }                          \
    constexpr name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
__VECTORS(char, signed char) __VECTORS(uchar, uchar) __VECTORS(short, short) __VECTORS(ushort, ushort)
__VECTORS(int, int) __VECTORS(uint, uint) __VECTORS(long, long) __VECTORS(ulong, ulong)
__VECTORS(longlong, long long) __VECTORS(ulonglong, unsigned long long)
__VECTORS(float, float) __VECTORS(double, double) __VECTORS(half, _Float16)

struct dim3 {
    uint x, y, z;
    constexpr dim3(uint x = 1, uint y = 1, uint z = 1) : x(x), y(y), z(z) {}
};

typedef _Float16 __half, half;
typedef half2 __half2;
__PUMICE_FUNCTION half __float2half(float x) { return x; }
__PUMICE_FUNCTION half __float2half_rn(float x) { return x; }
__PUMICE_FUNCTION half __int2half_rn(int x) { return x; }
__PUMICE_FUNCTION float __half2float(half x) { return x; }
__PUMICE_FUNCTION half __ushort_as_half(ushort x) { return __builtin_bit_cast(half, x); }
__PUMICE_FUNCTION ushort __half_as_ushort(half x) { return __builtin_bit_cast(ushort, x); }
__PUMICE_FUNCTION half2 __halves2half2(half x, half y) { return {x, y}; }
__PUMICE_FUNCTION half2 __half2half2(half x) { return {x, x}; }
__PUMICE_FUNCTION half2 __floats2half2_rn(float x, float y) { return {half(x), half(y)}; }
__PUMICE_FUNCTION half2 __float2half2_rn(float x) { return {half(x), half(x)}; }
__PUMICE_FUNCTION half2 __float22half2_rn(float2 v) { return {half(v.x), half(v.y)}; }
__PUMICE_FUNCTION float2 __half22float2(half2 v) { return {v.x, v.y}; }
__PUMICE_FUNCTION half __low2half(half2 v) { return v.x; }
__PUMICE_FUNCTION half __high2half(half2 v) { return v.y; }
__PUMICE_FUNCTION float __low2float(half2 v) { return v.x; }
__PUMICE_FUNCTION float __high2float(half2 v) { return v.y; }
__PUMICE_FUNCTION half __hneg(half x) { return -x; }
__PUMICE_FUNCTION half __habs(half x) { return __builtin_fabsf16(x); }
__PUMICE_FUNCTION half __hmin(half a, half b) { return __builtin_fminf16(a, b); }
__PUMICE_FUNCTION half __hmax(half a, half b) { return __builtin_fmaxf16(a, b); }
__PUMICE_FUNCTION half __hfma(half a, half b, half c) { return __builtin_fmaf16(a, b, c); }
__PUMICE_FUNCTION half2 __hfma2(half2 a, half2 b, half2 c) { return {__hfma(a.x, b.x, c.x), __hfma(a.y, b.y, c.y)}; }

#define __HALF_OPERATOR(name, op)                                                                  \
    __PUMICE_FUNCTION half __h##name(half a, half b) { return a op b; }                            \
    __PUMICE_FUNCTION half2 __h##name##2(half2 a, half2 b) { return a op b; }
#define __HALF_RELATION(name, op) __PUMICE_FUNCTION bool __h##name(half a, half b) { return a op b; }
#define __HALF_FUNCTION(name) __PUMICE_FUNCTION half h##name(half x) { return name##f(x); }
__HALF_OPERATOR(add, +) __HALF_OPERATOR(sub, -) __HALF_OPERATOR(mul, *) __HALF_OPERATOR(div, /)
__HALF_RELATION(eq, ==) __HALF_RELATION(lt, <) __HALF_RELATION(le, <=) __HALF_RELATION(gt, >) __HALF_RELATION(ge, >=)
__EXACT1(__HALF_FUNCTION) __LIBRARY1(__HALF_FUNCTION)
    // clang-format on
