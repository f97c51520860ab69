// Each wave multiplies 32 rows by 32 columns, in four tiles of 16 by 16. The fragments lie in
// memory as the lanes want them, so nearly all the time goes into the instruction, MULTIPLY.
typedef ELEMENT Factors __attribute__((ext_vector_type(FACTORS)));
typedef float Sums __attribute__((ext_vector_type(SUMS)));

extern "C" __global__ void multiply(Sums *c, const Factors *a, const Factors *b, int steps)
{
    Sums sums[4] = {};
    int lane = threadIdx.x, lanes = blockDim.x;
    for (int k = 0; k < steps; k++)
        for (int tile = 0; tile < 4; tile++)
            sums[tile] = MULTIPLY(a[(2 * k + tile / 2) * lanes + lane],
                                  b[(2 * k + tile % 2) * lanes + lane], sums[tile]);
    for (int tile = 0; tile < 4; tile++)
        c[(4 * blockIdx.x + tile) * lanes + lane] = sums[tile];
}
