// A transposing load has no bounds, and reads a whole tile of a matrix that is narrower.
#include <hip/hip_runtime.h>

#include <cstdlib>

typedef short eight __attribute__((ext_vector_type(8)));

__global__ void load_tile(eight *matrix, eight *out, unsigned last)
{
    auto *place = (__attribute__((address_space(1))) eight *)matrix + min(threadIdx.x, last);
    out[threadIdx.x] = __builtin_amdgcn_global_load_tr_b128_v8i16(place); // HERE
}

int main(int, char **words)
{
    eight *matrix, *out;
    hipMalloc(&matrix, 16 * sizeof *matrix);
    hipMalloc(&out, 32 * sizeof *out);
    hipMemset(matrix, 1, 16 * sizeof *matrix);
    load_tile<<<1, 32>>>(matrix, out, atoi(words[1]) ? 31 : 15);
    return hipDeviceSynchronize();
}
