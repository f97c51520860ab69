/* What the HIP and OpenCL headers share: the launch's sizes, constants, and the maths functions'
 * names. */
#pragma once

/* Code objects of version 5 and later find the sizes among the hidden arguments. */
#define __HIDDEN(type, offset)                                                                     \
    (*(const __attribute__((address_space(4)))                                                     \
       type *)((__UINTPTR_TYPE__)__builtin_amdgcn_implicitarg_ptr() + (offset)))
#define __BY_AXIS(name, axis, otherwise)                                                           \
    ((axis) == 0 ? name##x() : (axis) == 1 ? name##y() : (axis) == 2 ? name##z() : (otherwise))
#define __WORKITEM_ID(axis) __BY_AXIS(__builtin_amdgcn_workitem_id_, axis, 0)
#define __WORKGROUP_ID(axis) __BY_AXIS(__builtin_amdgcn_workgroup_id_, axis, 0)
#define __WORKGROUP_SIZE(axis) __BY_AXIS(__builtin_amdgcn_workgroup_size_, axis, 1)
#define __WORKGROUP_COUNT(axis) ((axis) < 3 ? __HIDDEN(unsigned, 4 * (axis)) : 1)

#define __BARRIER()                                                                                \
    (__builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup"), __builtin_amdgcn_s_barrier(),          \
     __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup"))

#define INFINITY __builtin_inff()
#define NAN __builtin_nanf("")
#define HUGE_VALF INFINITY
#define HUGE_VAL __builtin_inf()
#define FLT_MAX __FLT_MAX__
#define FLT_MIN __FLT_MIN__
#define FLT_EPSILON __FLT_EPSILON__
#define DBL_MAX __DBL_MAX__
#define DBL_MIN __DBL_MIN__
#define DBL_EPSILON __DBL_EPSILON__
#define CHAR_BIT 8
#define UCHAR_MAX 255
#define SHRT_MAX 32767
#define SHRT_MIN (-32768)
#define USHRT_MAX 65535
#define INT_MAX __INT_MAX__
#define INT_MIN (-INT_MAX - 1)
#define UINT_MAX (~0u)
#define LONG_MAX __LONG_MAX__
#define LONG_MIN (-LONG_MAX - 1)
#define ULONG_MAX (~0ul)
#define M_E 2.718281828459045
#define M_LOG2E 1.4426950408889634
#define M_LN2 0.6931471805599453
#define M_LN10 2.302585092994046
#define M_PI 3.141592653589793
#define M_PI_2 (M_PI / 2)
#define M_PI_4 (M_PI / 4)
#define M_1_PI 0.3183098861837907
#define M_SQRT2 1.4142135623730951
#define M_SQRT1_2 (M_SQRT2 / 2)

typedef __SIZE_TYPE__ size_t;
typedef __PTRDIFF_TYPE__ ptrdiff_t;
typedef __INTPTR_TYPE__ intptr_t;
typedef __UINTPTR_TYPE__ uintptr_t;
typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;

/* Functions of one argument and of two: those that are instructions, and those of a library. */
// clang-format off
#define __EXACT1(each) each(sqrt) each(fabs) each(floor) each(ceil) each(trunc) each(rint) each(round)
#define __EXACT2(each) each(fmin) each(fmax) each(copysign)
#define __LIBRARY1(each)                                                                           \
    each(exp) each(exp2) each(exp10) each(expm1) each(log) each(log2) each(log10) each(log1p)      \
    each(sin) each(cos) each(tan) each(asin) each(acos) each(atan) each(sinh) each(cosh)           \
    each(tanh) each(asinh) each(acosh) each(atanh) each(rsqrt) each(cbrt) each(erf) each(erfc)
#define __LIBRARY2(each) each(pow) each(atan2) each(hypot) each(fmod)
// clang-format on

/* On gfx10 and gfx11 each half of a wave64 permutes on its own, so lanes are read one by one. */
__PUMICE_FUNCTION int __pull(int word, int source)
{
#if __PUMICE_WAVE_SIZE == 64 && (defined(__GFX10__) || defined(__GFX11__))
    int result = 0;
    for (int lane = 0; lane < 64; lane++) {
        int offered = __builtin_amdgcn_readlane(word, lane);
        result = lane == source ? offered : result;
    }
    return result;
#else
    return __builtin_amdgcn_ds_bpermute(4 * source, word);
#endif
}
