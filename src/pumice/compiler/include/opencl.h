/* OpenCL C's types and constants. Clang declares the built-in functions itself; their definitions
 * come from ROCm's device libraries or from opencl_builtins.h. */
#pragma once
#pragma clang system_header
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#pragma OPENCL EXTENSION cl_khr_fp64 : enable

#define __PUMICE_FUNCTION static inline
#include "common.h"

// clang-format off
#define __VECTOR(T, n) typedef T T##n __attribute__((ext_vector_type(n)));
#define __VECTORS(T) __VECTOR(T, 2) __VECTOR(T, 3) __VECTOR(T, 4) __VECTOR(T, 8) __VECTOR(T, 16)
__VECTORS(char) __VECTORS(uchar) __VECTORS(short) __VECTORS(ushort) __VECTORS(int) __VECTORS(uint)
__VECTORS(long) __VECTORS(ulong) __VECTORS(half) __VECTORS(float) __VECTORS(double)
// clang-format on

#define NULL ((void *)0)
#define MAXFLOAT FLT_MAX
#define M_E_F ((float)M_E)
#define M_LOG2E_F ((float)M_LOG2E)
#define M_LN2_F ((float)M_LN2)
#define M_PI_F ((float)M_PI)
#define M_PI_2_F ((float)M_PI_2)
#define M_1_PI_F ((float)M_1_PI)
#define M_SQRT2_F ((float)M_SQRT2)

        typedef uint cl_mem_fence_flags;
#define CLK_LOCAL_MEM_FENCE 1
#define CLK_GLOBAL_MEM_FENCE 2

typedef enum memory_scope {
    memory_scope_work_item = __OPENCL_MEMORY_SCOPE_WORK_ITEM,
    memory_scope_work_group = __OPENCL_MEMORY_SCOPE_WORK_GROUP,
    memory_scope_device = __OPENCL_MEMORY_SCOPE_DEVICE,
    memory_scope_all_svm_devices = __OPENCL_MEMORY_SCOPE_ALL_SVM_DEVICES,
    memory_scope_sub_group = __OPENCL_MEMORY_SCOPE_SUB_GROUP,
} memory_scope;

typedef enum memory_order {
    memory_order_relaxed = __ATOMIC_RELAXED,
    memory_order_acquire = __ATOMIC_ACQUIRE,
    memory_order_release = __ATOMIC_RELEASE,
    memory_order_acq_rel = __ATOMIC_ACQ_REL,
    memory_order_seq_cst = __ATOMIC_SEQ_CST,
} memory_order;

int printf(constant const char *format, ...);

#ifdef __PUMICE_DEVICE_LIBRARIES
/* Versions of clang spell a generic pointer differently in symbols, so prefer the other kinds. */
#define __opencl_c_named_address_space_builtins 1
#else
#include "opencl_builtins.h"
#endif

/* LLVM has each printf ask for room here. The buffer starts with its used and its total size. */
#ifdef __PUMICE_PRINTS
global char *__printf_alloc(uint size)
{
    global uint *buffer = (global uint *)__HIDDEN(ulong, 72);
    uint used = __atomic_load_n(buffer, __ATOMIC_RELAXED);
    do {
        if (used + size + 8 > buffer[1])
            return 0;
    } while (!__atomic_compare_exchange_n(buffer, &used, used + size, false, __ATOMIC_RELAXED,
                                          __ATOMIC_RELAXED));
    return (global char *)(buffer + 2) + used;
}
#endif
