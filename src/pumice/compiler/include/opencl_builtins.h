/* OpenCL's everyday built-in functions, for where ROCm's device libraries are not installed. */
#pragma once

#define __BUILTIN static inline __attribute__((overloadable))
#include "ocml.h"

// clang-format off
__BUILTIN size_t get_local_id(uint axis) { return __WORKITEM_ID(axis); }
__BUILTIN size_t get_group_id(uint axis) { return __WORKGROUP_ID(axis); }
__BUILTIN size_t get_local_size(uint axis) { return __WORKGROUP_SIZE(axis); }
__BUILTIN size_t get_num_groups(uint axis) { return __WORKGROUP_COUNT(axis); }
__BUILTIN size_t get_global_offset(uint axis) { return 0; }
__BUILTIN size_t get_global_size(uint axis) { return get_num_groups(axis) * get_local_size(axis); }
__BUILTIN size_t get_global_id(uint axis) { return __WORKGROUP_ID(axis) * __WORKGROUP_SIZE(axis) + __WORKITEM_ID(axis); }
__BUILTIN uint get_work_dim(void) { return __HIDDEN(ushort, 64); }
__BUILTIN size_t get_local_linear_id(void) { return (get_local_id(2) * get_local_size(1) + get_local_id(1)) * get_local_size(0) + get_local_id(0); }
__BUILTIN void barrier(cl_mem_fence_flags flags) { __BARRIER(); }
__BUILTIN void work_group_barrier(cl_mem_fence_flags flags) { __BARRIER(); }
__BUILTIN void mem_fence(cl_mem_fence_flags flags) { __builtin_amdgcn_fence(__ATOMIC_ACQ_REL, "workgroup"); }

__BUILTIN uint get_max_sub_group_size(void) { return __PUMICE_WAVE_SIZE; }
__BUILTIN uint get_sub_group_id(void) { return get_local_linear_id() / __PUMICE_WAVE_SIZE; }
__BUILTIN uint get_sub_group_local_id(void) { return __builtin_amdgcn_mbcnt_hi(~0u, __builtin_amdgcn_mbcnt_lo(~0u, 0)); }
__BUILTIN uint4 sub_group_ballot(int holds) { return (uint4)(as_uint2(__builtin_amdgcn_ballot_w64(holds)), 0, 0); }
__BUILTIN int sub_group_any(int holds) { return __builtin_amdgcn_ballot_w64(holds) != 0; }
__BUILTIN int sub_group_all(int holds) { return !sub_group_any(!holds); }
#define __SHUFFLES(T)                                                                              \
    __BUILTIN T sub_group_shuffle(T x, uint lane) { return as_##T(__pull(as_int(x), lane)); } \
    __BUILTIN T sub_group_broadcast(T x, uint lane) { return sub_group_shuffle(x, lane); }         \
    __BUILTIN T sub_group_shuffle_xor(T x, uint bits) { return sub_group_shuffle(x, get_sub_group_local_id() ^ bits); } \
    __BUILTIN T sub_group_shuffle_up(T x, uint distance) { return sub_group_shuffle(x, get_sub_group_local_id() - distance); } \
    __BUILTIN T sub_group_shuffle_down(T x, uint distance) { return sub_group_shuffle(x, get_sub_group_local_id() + distance); }
__SHUFFLES(int) __SHUFFLES(uint) __SHUFFLES(float)

#define __ATOMIC(prefix, name, builtin, space, T)                                                  \
    __BUILTIN T prefix##name(volatile space T *p, T x) { return builtin(p, x, __ATOMIC_RELAXED); }
#define __ATOMICS_IN(prefix, space, T)                                                             \
    __ATOMIC(prefix, add, __atomic_fetch_add, space, T) __ATOMIC(prefix, sub, __atomic_fetch_sub, space, T) \
    __ATOMIC(prefix, min, __atomic_fetch_min, space, T) __ATOMIC(prefix, max, __atomic_fetch_max, space, T) \
    __ATOMIC(prefix, and, __atomic_fetch_and, space, T) __ATOMIC(prefix, or, __atomic_fetch_or, space, T)   \
    __ATOMIC(prefix, xor, __atomic_fetch_xor, space, T) __ATOMIC(prefix, xchg, __atomic_exchange_n, space, T) \
    __BUILTIN T prefix##inc(volatile space T *p) { return prefix##add(p, (T)1); }                  \
    __BUILTIN T prefix##dec(volatile space T *p) { return prefix##sub(p, (T)1); }                  \
    __BUILTIN T prefix##cmpxchg(volatile space T *p, T old, T x) { __atomic_compare_exchange_n(p, &old, x, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED); return old; }
#define __ATOMICS(prefix, T) __ATOMICS_IN(prefix, global, T) __ATOMICS_IN(prefix, local, T)
__ATOMICS(atomic_, int) __ATOMICS(atomic_, uint)
__ATOMICS(atom_, int) __ATOMICS(atom_, uint) __ATOMICS(atom_, long) __ATOMICS(atom_, ulong)

/* `each(T, n, ...)` for every width of vector; __WIDTHS also has the scalar. */
#define __VECTOR_WIDTHS(each, T, ...) each(T, 2, __VA_ARGS__) each(T, 3, __VA_ARGS__) each(T, 4, __VA_ARGS__) each(T, 8, __VA_ARGS__) each(T, 16, __VA_ARGS__)
#define __WIDTHS(each, T, ...) each(T, , __VA_ARGS__) __VECTOR_WIDTHS(each, T, __VA_ARGS__)
#define __EACH_COMPONENT(T, n, value) T##n r; _Pragma("unroll") for (int i = 0; i < n; i++) r[i] = value; return r;

#define __MAP1(T, n, name) __BUILTIN T##n name(T##n x) { __EACH_COMPONENT(T, n, name(x[i])) }
#define __MAP2(T, n, name) __BUILTIN T##n name(T##n x, T##n y) { __EACH_COMPONENT(T, n, name(x[i], y[i])) }
#define __LIBRARY_FUNCTION1(name)                                                                  \
    __BUILTIN half name(half x) { return __ocml_##name##_f32(x); }                                 \
    __BUILTIN float name(float x) { return __ocml_##name##_f32(x); }                               \
    __BUILTIN double name(double x) { return __ocml_##name##_f64(x); }                             \
    __VECTOR_WIDTHS(__MAP1, float, name) __VECTOR_WIDTHS(__MAP1, double, name)
#define __LIBRARY_FUNCTION2(name)                                                                  \
    __BUILTIN float name(float x, float y) { return __ocml_##name##_f32(x, y); }                   \
    __BUILTIN double name(double x, double y) { return __ocml_##name##_f64(x, y); }                \
    __VECTOR_WIDTHS(__MAP2, float, name) __VECTOR_WIDTHS(__MAP2, double, name)
__LIBRARY1(__LIBRARY_FUNCTION1) __LIBRARY2(__LIBRARY_FUNCTION2)

#define __ELEMENTWISE1(T, name, builtin) __BUILTIN T name(T x) { return __builtin_elementwise_##builtin(x); }
#define __ELEMENTWISE2(T, name, builtin) __BUILTIN T name(T x, T y) { return __builtin_elementwise_##builtin(x, y); }
#define __ORDERED(T) __BUILTIN T clamp(T x, T low, T high) { return min(max(x, low), high); }
#define __REAL(T, n, I)                                                                            \
    __ELEMENTWISE1(T##n, sqrt, sqrt) __ELEMENTWISE1(T##n, fabs, abs) __ELEMENTWISE1(T##n, floor, floor) \
    __ELEMENTWISE1(T##n, ceil, ceil) __ELEMENTWISE1(T##n, trunc, trunc) __ELEMENTWISE1(T##n, rint, rint) \
    __ELEMENTWISE1(T##n, round, round) __ELEMENTWISE2(T##n, copysign, copysign)                    \
    __ELEMENTWISE2(T##n, fmin, minnum) __ELEMENTWISE2(T##n, fmax, maxnum)                          \
    __ELEMENTWISE2(T##n, min, minnum) __ELEMENTWISE2(T##n, max, maxnum) __ORDERED(T##n)            \
    __BUILTIN T##n fma(T##n a, T##n b, T##n c) { return __builtin_elementwise_fma(a, b, c); }      \
    __BUILTIN T##n mad(T##n a, T##n b, T##n c) { return a * b + c; }                               \
    __BUILTIN T##n mix(T##n a, T##n b, T##n t) { return a + (b - a) * t; }                         \
    __BUILTIN T##n ldexp(T##n x, int##n power) { return __builtin_elementwise_ldexp(x, power); }   \
    __BUILTIN T##n select(T##n a, T##n b, I##n which) { return which ? b : a; }                    \
    __BUILTIN __typeof__((T##n)0 == (T##n)0) isnan(T##n x) { return x != x; }                          \
    __BUILTIN __typeof__((T##n)0 == (T##n)0) isinf(T##n x) { return fabs(x) == (T)INFINITY; }          \
    __BUILTIN __typeof__((T##n)0 == (T##n)0) isfinite(T##n x) { return fabs(x) < (T)INFINITY; }
#define __INTEGER(T, n, U)                                                                         \
    __ELEMENTWISE2(T##n, min, min) __ELEMENTWISE2(T##n, max, max) __ORDERED(T##n)                  \
    __ELEMENTWISE2(T##n, add_sat, add_sat) __ELEMENTWISE2(T##n, sub_sat, sub_sat)                  \
    __ELEMENTWISE1(T##n, popcount, popcount)                                                       \
    __BUILTIN T##n clz(T##n x) { return __builtin_elementwise_clzg(x, (T##n)(8 * sizeof(T))); }    \
    __BUILTIN T##n rotate(T##n x, T##n by) { return __builtin_elementwise_fshl(x, x, by); }        \
    __BUILTIN U##n abs(T##n x) { return as_##U##n((T##n)(x < (T)0 ? (T##n)-x : x)); }              \
    __BUILTIN T##n select(T##n a, T##n b, T##n which) { return which ? b : a; }
#define __WITH_SCALAR(T, n, ...)                                                                   \
    __BUILTIN T##n min(T##n x, T y) { return min(x, (T##n)y); }                                    \
    __BUILTIN T##n max(T##n x, T y) { return max(x, (T##n)y); }                                    \
    __BUILTIN T##n clamp(T##n x, T low, T high) { return clamp(x, (T##n)low, (T##n)high); }        \
    __BUILTIN T##n vload##n(size_t at, const T *p) { __EACH_COMPONENT(T, n, p[at * n + i]) }       \
    __BUILTIN void vstore##n(T##n x, size_t at, T *p) { for (int i = 0; i < n; i++) p[at * n + i] = x[i]; }
#define __TYPE(kind, T, other) __WIDTHS(kind, T, other) __VECTOR_WIDTHS(__WITH_SCALAR, T, )
__TYPE(__REAL, half, short) __TYPE(__REAL, float, int) __TYPE(__REAL, double, long)
__TYPE(__INTEGER, char, uchar) __TYPE(__INTEGER, uchar, uchar) __TYPE(__INTEGER, short, ushort)
__TYPE(__INTEGER, ushort, ushort) __TYPE(__INTEGER, int, uint) __TYPE(__INTEGER, uint, uint)
__TYPE(__INTEGER, long, ulong) __TYPE(__INTEGER, ulong, ulong)

#define __GEOMETRY(T, V, sum)                                                                      \
    __BUILTIN T dot(V a, V b) { V p = a * b; return sum; }                                         \
    __BUILTIN T length(V a) { return sqrt(dot(a, a)); }                                            \
    __BUILTIN T distance(V a, V b) { return length(a - b); }                                       \
    __BUILTIN V normalize(V a) { return length(a) == 0 ? a : a / length(a); }
#define __GEOMETRIES(T)                                                                            \
    __GEOMETRY(T, T##2, p.x + p.y) __GEOMETRY(T, T##3, p.x + p.y + p.z) __GEOMETRY(T, T##4, p.x + p.y + p.z + p.w) \
    __BUILTIN T##3 cross(T##3 a, T##3 b) { return a.yzx * b.zxy - a.zxy * b.yzx; }                 \
    __BUILTIN T##4 cross(T##4 a, T##4 b) { return (T##4)(cross(a.xyz, b.xyz), 0); }
__GEOMETRIES(float) __GEOMETRIES(double)

__BUILTIN int mul24(int a, int b) { return a * b; }
__BUILTIN uint mul24(uint a, uint b) { return a * b; }
__BUILTIN int mad24(int a, int b, int c) { return a * b + c; }
__BUILTIN uint mad24(uint a, uint b, uint c) { return a * b + c; }
__BUILTIN int mul_hi(int a, int b) { return (long)a * b >> 32; }
__BUILTIN uint mul_hi(uint a, uint b) { return (ulong)a * b >> 32; }
__BUILTIN float vload_half(size_t at, const half *p) { return p[at]; }
__BUILTIN void vstore_half(float x, size_t at, half *p) { p[at] = x; }

#define __NATIVE_NAME(name) __BUILTIN float native_##name(float x) { return name(x); }
__NATIVE_NAME(sqrt) __LIBRARY1(__NATIVE_NAME)
__BUILTIN float native_recip(float x) { return __builtin_amdgcn_rcpf(x); }
__BUILTIN float native_divide(float x, float y) { return x * native_recip(y); }
// clang-format on
