// Code in which the compiler must keep instructions apart.
template <class T, int N> using vec = T __attribute__((ext_vector_type(N)));
#define KERNEL(name, ...) extern "C" __global__ void name(__VA_ARGS__)

// Its result is stored, computed with, and taken as a factor or an accumulator by the next.
#define PRODUCT(name, Factor, Sum)                                                                 \
    KERNEL(stored_##name, Factor *in, Sum *out)                                                    \
    {                                                                                              \
        out[0] = __builtin_amdgcn_mfma_##name(in[0], in[1], out[1], 0, 0, 0);                      \
    }                                                                                              \
    KERNEL(chained_##name, Factor *in, Sum *out)                                                   \
    {                                                                                              \
        Sum sum = __builtin_amdgcn_mfma_##name(in[threadIdx.x], in[1], out[1], 0, 0, 0);           \
        sum = __builtin_amdgcn_mfma_##name(in[2], in[threadIdx.x], sum, 0, 0, 0);                  \
        sum = __builtin_amdgcn_mfma_##name(*(Factor *)&sum, in[1], sum, 0, 0, 0);                  \
        asm volatile("" : : "v"(3 * sum));                                                         \
    }

using f4 = vec<float, 4>;
using f16 = vec<float, 16>;
using h4 = vec<_Float16, 4>;
using h8 = vec<_Float16, 8>;
using i4 = vec<int, 4>;
using d4 = vec<double, 4>;

#if __has_builtin(__builtin_amdgcn_mfma_f32_4x4x1f32)
PRODUCT(f32_4x4x1f32, float, f4)
PRODUCT(f32_16x16x4f32, float, f4)
PRODUCT(f32_32x32x2f32, float, f16)
PRODUCT(f32_4x4x4f16, h4, f4)
PRODUCT(f32_16x16x4f16, h4, f16)
PRODUCT(f32_16x16x16f16, h4, f4)
PRODUCT(f32_32x32x8f16, h4, f16)
#endif
#if defined(__gfx90a__) || defined(__gfx942__) || defined(__gfx950__)
PRODUCT(f64_4x4x4f64, double, double)
PRODUCT(f64_16x16x4f64, double, d4)
#endif
#if defined(__gfx942__) || defined(__gfx950__)
PRODUCT(i32_16x16x32_i8, long, i4)
PRODUCT(f32_32x32x16_fp8_bf8, long, f16)
#endif
#if __has_builtin(__builtin_amdgcn_mfma_f32_32x32x16_f16)
PRODUCT(f32_16x16x32_f16, h8, f4)
PRODUCT(f32_32x32x16_f16, h8, f16)
#endif

KERNEL(shuffled, int *data)
{
    data[threadIdx.x] = __builtin_amdgcn_mov_dpp(data[threadIdx.x] + 1, 0x140, 15, 15, true);
}

KERNEL(one_lane, int *data)
{
    int own = data[threadIdx.x];
    data[0] = __builtin_amdgcn_readlane(own, __builtin_amdgcn_readfirstlane(own));
}

KERNEL(root, float *data)
{
    data[threadIdx.x] = __builtin_amdgcn_sqrtf(data[threadIdx.x]) + 1;
}
