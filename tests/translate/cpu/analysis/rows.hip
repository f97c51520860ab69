// The ways in which compilers and libraries turn an index into a row and a column.

enum { GIVEN = 0, BY_FACTOR = 1 }; // in the place of a constant divisor

template <class T, int constant>
__global__ void divide(int *rows, int *columns, unsigned first, unsigned step, int n,
                       unsigned factor, unsigned shift)
{
    unsigned i = first + step * threadIdx.x;
    T index = int(i), divisor = constant == GIVEN || constant == BY_FACTOR ? n : constant;
    // PyTorch and ggml divide so.
    T row = constant == BY_FACTOR ? (__umulhi(i, factor) + i) >> shift : index / divisor;
    T column = index - row * divisor;
    rows[threadIdx.x] = row;
    columns[threadIdx.x] = column;
}

template <class T, int constant>
__global__ void padded(float *out, const float *in, int pitch, int n, unsigned factor,
                       unsigned shift)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    T divisor = constant == GIVEN || constant == BY_FACTOR ? n : constant;
    int row = constant == BY_FACTOR ? (__umulhi(i, factor) + i) >> shift : T(i) / divisor;
    out[i] = in[row * pitch + (i - row * int(divisor))];
}

// The steps of a division, with any numbers at all.
extern "C" __global__ void steps(unsigned *out, unsigned first, unsigned step, unsigned factor,
                                 unsigned n, unsigned shift)
{
    unsigned i = first + step * threadIdx.x, estimate = __umulhi(i, factor);
    unsigned rest = i - estimate * n;
    int sign = int(n) >> 31;
    out[threadIdx.x] = rest >= n ? rest - n : rest;
    out[64 + threadIdx.x] = rest < n ? estimate : estimate + 1;
    out[128 + threadIdx.x] = (__mulhi(i, factor) + int(i)) >> shift;
    out[192 + threadIdx.x] = (i ^ sign) + (int(i ^ n) >> 31);
    out[256 + threadIdx.x] = max(int(first + threadIdx.x), int(-(first + threadIdx.x)));
}

// Compilers make one comparison of a minimum or a maximum from each pair.
extern "C" __global__ void within(int *out, int first, int y, int z, int edge)
{
    int x = first + threadIdx.x, other = z - threadIdx.x;
    bool tests[] = {min(x, y) > edge,
                    edge >= min(min(x, other), y),
                    max(x, other) < edge,
                    max(min(x, y), other) >= edge,
                    min(unsigned(x), unsigned(y)) <= unsigned(edge),
                    max(unsigned(x), unsigned(other)) > unsigned(edge),
                    unsigned(min(x, y)) < unsigned(edge),
                    max(x, y) == edge};
    for (int n = 0; n < 8; n++)
        out[64 * n + threadIdx.x] = tests[n];
}

// Away from the edge, each two of these are the same number.
extern "C" __global__ void alike(int *out, int first, int edge, int bound)
{
    int x = first + threadIdx.x;
    int values[] = {max(x, 0), max(x, -x), x <= edge ? x : 0, min(x, edge)};
    asm("" : "+v"(values[0]), "+v"(values[1]), "+v"(values[2]), "+v"(values[3]));
    for (int n = 0; n < 4; n++)
        out[64 * n + threadIdx.x] = values[n] < bound;
}
