// Loops in which each lane walks along a row of its own. rows.py runs them.

#define KERNEL(name)                                                                               \
    extern "C" __global__ void name(int *out, const int *starts, const int *columns, const int *x)
#define ROW (blockIdx.x * blockDim.x + threadIdx.x)
#define ALONG_ROW _Pragma("nounroll") for (int k = starts[ROW], end = starts[ROW + 1]; k < end; k++)

KERNEL(product)
{
    float sum = 0;
    ALONG_ROW sum += (float)x[columns[k]] * 0.5f;
    out[ROW] = 2 * sum;
}

// A double that is there before the loop, and loads of one and of eight bytes.
KERNEL(wide)
{
    double sum = x[ROW] * 0.25;
    __syncthreads();
    ALONG_ROW sum += ((const int2 *)x)[columns[k]].y * 0.25 + ((const signed char *)x)[k];
    out[ROW] = 4 * sum;
}

// Where the load is left out, its address is wild.
KERNEL(branching)
{
    int sum = 0;
    ALONG_ROW
    {
        if (columns[k] % 4 == 0)
            sum += x[columns[k] + ((long)(columns[k] % 4) << 30)];
        else
            sum ^= k;
    }
    out[ROW] = sum;
}

// How a lane has left the loop is a bit of a mask.
KERNEL(finding)
{
    ALONG_ROW
    {
        if (x[columns[k]] < 50) {
            out[ROW] = k - starts[ROW];
            return;
        }
    }
    out[ROW] = -1;
}

// The counter is a scalar register.
KERNEL(counting)
{
    int sum = 0;
    const int *row = columns + starts[ROW];
#pragma nounroll
    for (int k = 0, length = starts[ROW + 1] - starts[ROW]; k < length; k++)
        sum += (k + 1) * x[row[k]];
    out[ROW] = sum;
}

// Of the stores to one place, that of the last round stays, and in it that of the last lane.
KERNEL(scattering)
{
    ALONG_ROW
    {
        int column = columns[k];
        if (column % 2)
            out[ROW / 32 * 32 + column % 32] = k;
    }
}

// A lane loads what its neighbour has stored in an earlier round.
KERNEL(passing)
{
    ALONG_ROW
    {
        int row = ROW + (columns[k] >> 30);
        out[row ^ 1] = out[row] + 1;
    }
}

// The rest must stay with the wave.

KERNEL(voting)
{
    int sum = 0;
    ALONG_ROW sum += __builtin_popcountll(__builtin_amdgcn_ballot_w64(true)) * columns[k];
    out[ROW] = sum;
}

KERNEL(chasing)
{
    int node = ROW;
    ALONG_ROW node = x[node + columns[k]];
    out[ROW] = node;
}
