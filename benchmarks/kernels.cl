// The benchmark's kernels, written as for a GPU. plain.c has each as a CPU programmer would.

kernel void stream(global float *out, global const float *a, global const float *b, float scale,
                   int n)
{
    int i = get_global_id(0);
    if (i < n)
        out[i] = a[i] + scale * b[i];
}

kernel void stencil(global float *out, global const float *in, int n)
{
    int x = get_global_id(0), y = get_global_id(1), i = y * n + x;
    if (x > 0 && y > 0 && x < n - 1 && y < n - 1)
        out[i] = 0.2f * (in[i] + in[i - 1] + in[i + 1] + in[i - n] + in[i + n]);
}

#define TILE 16
kernel void matmul(global float *c, global const float *a, global const float *b, int n)
{
    local float left[TILE][TILE], right[TILE][TILE];
    int x = get_local_id(0), y = get_local_id(1), column = get_global_id(0), row = get_global_id(1);
    float sum = 0;
    for (int start = 0; start < n; start += TILE) {
        left[y][x] = a[row * n + start + x];
        right[y][x] = b[(start + y) * n + column];
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int k = 0; k < TILE; k++)
            sum += left[y][k] * right[k][x];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    c[row * n + column] = sum;
}

kernel void nbody(global float4 *pull, global const float4 *bodies, int n)
{
    float4 me = bodies[get_global_id(0)];
    float x = 0, y = 0, z = 0;
    for (int j = 0; j < n; j++) {
        float4 other = bodies[j];
        float dx = other.x - me.x, dy = other.y - me.y, dz = other.z - me.z;
        float inverse = rsqrt(dx * dx + dy * dy + dz * dz + 0.01f);
        float strength = other.w * inverse * inverse * inverse;
        x += dx * strength, y += dy * strength, z += dz * strength;
    }
    pull[get_global_id(0)] = (float4)(x, y, z, 0);
}

kernel void transcendental(global float *out, global const float *in)
{
    float x = in[get_global_id(0)];
    out[get_global_id(0)] = exp(-x) * sin(7 * x) + log(1 + x) * cos(3 * x) + sqrt(x);
}

kernel void sparse(global float *out, global const int *starts, global const int *columns,
                   global const float *values, global const float *in)
{
    int row = get_global_id(0);
    float sum = 0;
    for (int k = starts[row], end = starts[row + 1]; k < end; k++)
        sum += values[k] * in[columns[k]];
    out[row] = sum;
}

kernel void scan(global uint *out, global const uint *in)
{
    local uint sums[256];
    int i = get_local_id(0);
    sums[i] = in[get_global_id(0)];
    for (int step = 1; step < 256; step *= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        uint earlier = i >= step ? sums[i - step] : 0;
        barrier(CLK_LOCAL_MEM_FENCE);
        sums[i] += earlier;
    }
    out[get_global_id(0)] = sums[i];
}

kernel void hash(global uint *out, global const uint *in)
{
    uint h = in[get_global_id(0)];
    for (uint round = 0; round < 32; round++) {
        h = (h ^ h >> 16) * 0x85EBCA6B;
        h = (h << 13 | h >> 19) + round;
    }
    out[get_global_id(0)] = h;
}

kernel void histogram(global uint *bins, global const uint *in, int n)
{
    local uint counts[256];
    counts[get_local_id(0)] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int i = get_group_id(0) * 16384 + get_local_id(0), k = 0; k < 64 && i < n; i += 256, k++)
        atomic_inc(&counts[in[i] >> 24]);
    barrier(CLK_LOCAL_MEM_FENCE);
    atomic_add(&bins[get_local_id(0)], counts[get_local_id(0)]);
}

kernel void divergent(global int *out, int n)
{
#pragma OPENCL FP_CONTRACT OFF
    float step = 0x1p-8f * 0.75f, real = get_global_id(0) * step - 2,
          imaginary = get_global_id(1) * step - 1.5f;
    float x = 0, y = 0;
    int count = 0;
    for (; count < 200 && x * x + y * y < 4; count++) {
        float next = x * x - y * y + real;
        y = 2 * x * y + imaginary;
        x = next;
    }
    out[get_global_id(1) * n + get_global_id(0)] = count;
}

kernel void transpose(global float *out, global const float *in, int n)
{
    local float tile[TILE][TILE + 1];
    int x = get_local_id(0), y = get_local_id(1), left = get_group_id(0) * TILE,
        top = get_group_id(1) * TILE;
    tile[y][x] = in[(top + y) * n + left + x];
    barrier(CLK_LOCAL_MEM_FENCE);
    out[(left + y) * n + top + x] = tile[x][y];
}

kernel void reduction(global ulong *sums, global const uint *in, int n)
{
    local ulong partial[256];
    int i = get_local_id(0);
    ulong sum = 0;
    for (int k = get_global_id(0); k < n; k += get_global_size(0))
        sum += in[k];
    partial[i] = sum;
    for (int half_size = 128; half_size; half_size /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (i < half_size)
            partial[i] += partial[i + half_size];
    }
    if (i == 0)
        sums[get_group_id(0)] = partial[0];
}

kernel void blur(global uchar *out, global const uchar *in, int n)
{
    int x = get_global_id(0), y = get_global_id(1), sum = 0;
    for (int dy = -1; dy <= 1; dy++)
        for (int dx = -1; dx <= 1; dx++)
            sum += in[clamp(y + dy, 0, n - 1) * n + clamp(x + dx, 0, n - 1)];
    out[y * n + x] = sum / 9;
}

kernel void search(global int *places, global const uint *keys, global const uint *sorted, int n)
{
    uint key = keys[get_global_id(0)];
    int low = 0, high = n;
    while (low < high) {
        int middle = (low + high) / 2;
        if (sorted[middle] < key)
            low = middle + 1;
        else
            high = middle;
    }
    places[get_global_id(0)] = low;
}

kernel void kmeans(global int *nearest, global const double2 *points, constant double2 *centres,
                   int k)
{
#pragma OPENCL FP_CONTRACT OFF
    double2 point = points[get_global_id(0)];
    double least = INFINITY;
    int best = 0;
    for (int c = 0; c < k; c++) {
        double2 d = point - centres[c];
        double distance = d.x * d.x + d.y * d.y;
        if (distance < least)
            least = distance, best = c;
    }
    nearest[get_global_id(0)] = best;
}

kernel void empty(global int *out)
{
}
