// What a random kernel is made of. Every operation is defined for all inputs, on host and GPU
// alike.
#pragma once

typedef signed char i8;
typedef unsigned char u8;
typedef short i16;
typedef unsigned short u16;
typedef int i32;
typedef unsigned u32;
typedef long i64;
typedef unsigned long u64;
typedef _Float16 f16;
typedef float f32;
typedef double f64;

enum { INPUTS = 2048, OUTPUTS = 4, MOST_WORKITEMS = 256 };

#ifdef __HIP__
#define FUNCTION __attribute__((device)) inline
#else
#define FUNCTION inline
#endif

// A phase reads what the one before it wrote to LDS, so there are no races.
struct Place {
    u32 x, y, local, global, workgroup, size;
    const u32 *in;
    const u64 *before;
    u64 *after;
};

template <class T> FUNCTION T divisor(T b)
{
    return b == 0 || b == T(-1) ? 3 : b;
}

template <class T, class F> FUNCTION T truncated(F value)
{
    f64 top = f64(u64(1) << (8 * sizeof(T) - 1));
    return value > (T(-1) < 0 ? -top : -1) && value < (T(-1) < 0 ? top : 2 * top) ? T(value) : 5;
}

template <class U, class F> FUNCTION U bits_of(F value)
{
    return value != value ? 1 : __builtin_bit_cast(U, value);
}

template <class F, class U> FUNCTION F from_bits(U bits)
{
    // LLVM miscompiles a sign extension that feeds a float operation directly.
    F value = __builtin_bit_cast(F, U(bits ^ 0x111005));
    return value != value ? F(__builtin_nanf("")) : value;
}

#ifdef __HIP__
#define KERNEL(name, State)                                                                        \
    extern "C" __attribute__((global, amdgpu_flat_work_group_size(1, MOST_WORKITEMS))) void name(  \
        const u32 *in, u64 *out, u32 width, u32 size, u32 workgroups)                              \
    {                                                                                              \
        __attribute__((shared)) u64 lds[2][MOST_WORKITEMS];                                        \
        u32 x = __builtin_amdgcn_workitem_id_x(), y = __builtin_amdgcn_workitem_id_y();            \
        u32 workgroup = __builtin_amdgcn_workgroup_id_x(), local = y * width + x;                  \
        State state;                                                                               \
        Place place = {x, y, local, workgroup * size + local, workgroup, size, in};                \
        _Pragma("unroll") for (int phase = 0; phase < State::phases; phase++)                      \
        {                                                                                          \
            place.before = lds[~phase & 1], place.after = lds[phase & 1];                          \
            state.run(phase, place, out);                                                          \
            __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");                                 \
            __builtin_amdgcn_s_barrier();                                                          \
            __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");                                 \
        }                                                                                          \
    }
#else
#define KERNEL(name, State)                                                                        \
    extern "C" void name(const u32 *in, u64 *out, u32 width, u32 size, u32 workgroups)             \
    {                                                                                              \
        u64 lds[2][MOST_WORKITEMS];                                                                \
        State states[MOST_WORKITEMS];                                                              \
        for (u32 workgroup = 0; workgroup < workgroups; workgroup++)                               \
            for (int phase = 0; phase < State::phases; phase++)                                    \
                for (u32 local = 0; local < size; local++)                                         \
                    states[local].run(phase,                                                       \
                                      {local % width, local / width, local,                        \
                                       workgroup * size + local, workgroup, size, in,              \
                                       lds[~phase & 1], lds[phase & 1]},                           \
                                      out);                                                        \
    }
#endif
