// Kernels in the shapes that applications give them. The first argument is the result.

kernel void options(global float2 *prices, global const float *spots, global const float *strikes,
                    global const float *years)
{
    int i = get_global_id(0);
    float spot = 5 + 25 * spots[i], strike = 1 + 99 * strikes[i], time = 0.25f + 9 * years[i];
    float spread = 0.3f * sqrt(time), discounted = strike * exp(-0.02f * time);
    float d[2] = {(log(spot / strike) + 0.065f * time) / spread}, below[2];
    d[1] = d[0] - spread;
    for (int n = 0; n < 2; n++) {
        float k = 1 / (1 + 0.2316419f * fabs(d[n]));
        float series = -0.3565638f + k * (1.781478f + k * (-1.821256f + k * 1.330274f));
        float tail = 0.3989423f * exp(-d[n] * d[n] / 2) * k * (0.3193815f + k * series);
        below[n] = d[n] > 0 ? 1 - tail : tail;
    }
    float call = spot * below[0] - discounted * below[1];
    prices[i] = (float2)(call, call - spot + discounted);
}

kernel void convolution(global float *out, global const float *in, constant float *weights, int n,
                        int channels)
{
    int x = get_global_id(0), y = get_global_id(1), filter = get_global_id(2);
    float sum = 0;
    for (int channel = 0; channel < channels; channel++)
        for (int dy = 0; dy < 3; dy++)
            for (int dx = 0; dx < 3; dx++) {
                int row = y + dy - 1, column = x + dx - 1;
                if (row >= 0 && row < n && column >= 0 && column < n)
                    sum += in[(channel * n + row) * n + column] *
                           weights[((filter * channels + channel) * 3 + dy) * 3 + dx];
            }
    out[(filter * n + y) * n + x] = fmax(sum, 0);
}

constant int east[9] = {0, 1, 0, -1, 0, 1, -1, -1, 1}, north[9] = {0, 0, 1, 0, -1, 1, 1, -1, -1};

kernel void lattice(global float *out, global const float *in, int n)
{
    int x = get_global_id(0), y = get_global_id(1);
    float flows[9], density = 0, u = 0, v = 0;
    for (int k = 0; k < 9; k++) {
        flows[k] = in[(k * n + (y - north[k] + n) % n) * n + (x - east[k] + n) % n];
        density += flows[k], u += east[k] * flows[k], v += north[k] * flows[k];
    }
    u /= density, v /= density;
    for (int k = 0; k < 9; k++) {
        float along = 3 * (east[k] * u + north[k] * v);
        float weight = k == 0 ? 4.f / 9 : k < 5 ? 1.f / 9 : 1.f / 36;
        float rest = weight * density * (1 + along + along * along / 2 - 1.5f * (u * u + v * v));
        out[(k * n + y) * n + x] = flows[k] + 1.2f * (rest - flows[k]);
    }
}

kernel void molecules(global float4 *forces, global const float4 *atoms,
                      global const int *neighbours, int count)
{
    int i = get_global_id(0), n = get_global_size(0);
    float4 me = atoms[i], force = 0;
    for (int k = 0; k < count; k++) {
        float4 apart = me - atoms[neighbours[k * n + i]];
        float square = apart.x * apart.x + apart.y * apart.y + apart.z * apart.z;
        if (square < 0.5f) {
            float inverse = 1 / (square + 0.5f), sixth = inverse * inverse * inverse;
            force += apart * (0.5f - square) * inverse * sixth * (1.5f * sixth - 2);
        }
    }
    forces[i] = force;
}

kernel void heat(global double *out, global const double *in, int n)
{
    int x = get_global_id(0), y = get_global_id(1), plane = n * n;
    if (x == 0 || y == 0 || x == n - 1 || y == n - 1)
        return;
    int i = plane + y * n + x;
    double below = in[i - plane], here = in[i];
    for (int z = 1; z < n - 1; z++, i += plane) {
        double above = in[i + plane];
        out[i] = 0.4 * here + 0.1 * (in[i - 1] + in[i + 1] + in[i - n] + in[i + n] + below + above);
        below = here, here = above;
    }
}

kernel void bitonic(global uint *out, global const uint *in)
{
    local uint keys[512];
    int i = get_local_id(0), first = 512 * get_group_id(0);
    keys[i] = in[first + i], keys[i + 256] = in[first + i + 256];
    for (int size = 2; size <= 512; size *= 2)
        for (int stride = size / 2; stride; stride /= 2) {
            barrier(CLK_LOCAL_MEM_FENCE);
            int at = 2 * i - (i & (stride - 1));
            uint a = keys[at], b = keys[at + stride];
            if ((a > b) == !(at & size))
                keys[at] = b, keys[at + stride] = a;
        }
    barrier(CLK_LOCAL_MEM_FENCE);
    out[first + i] = keys[i], out[first + i + 256] = keys[i + 256];
}

kernel void fourier(global float2 *out, global const float2 *in)
{
    local float2 points[512];
    int i = get_local_id(0), first = 512 * get_group_id(0);
    float2 a = in[first + i], b = in[first + i + 256];
    for (int span = 1; span < 512; span *= 2) {
        int k = i & (span - 1);
        float angle = -M_PI_F * k / span, c = native_cos(angle), s = native_sin(angle);
        b = (float2)(b.x * c - b.y * s, b.x * s + b.y * c);
        barrier(CLK_LOCAL_MEM_FENCE);
        points[2 * i - k] = a + b, points[2 * i - k + span] = a - b;
        barrier(CLK_LOCAL_MEM_FENCE);
        a = points[i], b = points[i + 256];
    }
    out[first + i] = a, out[first + i + 256] = b;
}

kernel void frontier(global int *next, global const int *levels, global const int *starts,
                     global const int *edges, int level)
{
    int node = get_global_id(0);
    if (levels[node] == level)
        for (int k = starts[node]; k < starts[node + 1]; k++)
            if (levels[edges[k]] > level)
                next[edges[k]] = level + 1;
}

kernel void rows(global float *out, global const float *matrix, global const float *x, int n)
{
    int row = get_global_id(0);
    float sum = 0;
    for (int k = 0; k < n; k++)
        sum += matrix[row * n + k] * x[k];
    out[row] = sum;
}

kernel void softmax(global float *out, global const float *in, int n)
{
    local float partial[256];
    int i = get_local_id(0), first = get_group_id(0) * n;
    float most = -INFINITY, sum = 0;
    for (int k = i; k < n; k += 256)
        most = fmax(most, in[first + k]);
    partial[i] = most;
    for (int step = 128; barrier(CLK_LOCAL_MEM_FENCE), step; step /= 2)
        if (i < step)
            partial[i] = fmax(partial[i], partial[i + step]);
    most = partial[0];
    for (int k = i; k < n; k += 256)
        sum += out[first + k] = exp(in[first + k] - most);
    barrier(CLK_LOCAL_MEM_FENCE);
    partial[i] = sum;
    for (int step = 128; barrier(CLK_LOCAL_MEM_FENCE), step; step /= 2)
        if (i < step)
            partial[i] += partial[i + step];
    for (int k = i; k < n; k += 256)
        out[first + k] /= partial[0];
}

kernel void blocked(global float *c, global const float *a, global const float *b, int n)
{
    local float left[16][64], right[16][64];
    int x = get_local_id(0), y = get_local_id(1);
    int top = 64 * get_group_id(1), side = 64 * get_group_id(0);
    float sums[4][4] = {{0}};
    for (int start = 0; start < n; start += 16) {
        for (int part = 0; part < 64; part += 16) {
            left[x][part + y] = a[(top + part + y) * n + start + x];
            right[y][part + x] = b[(start + y) * n + side + part + x];
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int k = 0; k < 16; k++)
            for (int i = 0; i < 4; i++)
                for (int j = 0; j < 4; j++)
                    sums[i][j] += left[k][y + 16 * i] * right[k][x + 16 * j];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    for (int i = 0; i < 4; i++)
        for (int j = 0; j < 4; j++)
            c[(top + y + 16 * i) * n + side + x + 16 * j] = sums[i][j];
}

kernel void darts(global uint *hits, int rounds)
{
    ulong state = get_global_id(0) * 0x9E3779B97F4A7C15;
    uint count = 0;
    for (int round = 0; round < rounds; round++) {
        state = state * 6364136223846793005 + 1442695040888963407;
        uint x = state >> 49, y = state >> 34 & 0x7FFF;
        count += x * x + y * y < 1 << 30;
    }
    hits[get_global_id(0)] = count;
}

kernel void resize(global uchar4 *out, global const uchar4 *in, int n, int m)
{
    int x = get_global_id(0), y = get_global_id(1);
    float u = x * (m - 1.f) / n, v = y * (m - 1.f) / n;
    int i = (int)v * m + (int)u;
    u -= floor(u), v -= floor(v);
    float4 upper = mix(convert_float4(in[i]), convert_float4(in[i + 1]), u);
    float4 lower = mix(convert_float4(in[i + m]), convert_float4(in[i + m + 1]), u);
    out[y * n + x] = convert_uchar4(mix(upper, lower, v) + 0.5f);
}

kernel void checksum(global uint *out, global const uint *in, global const uint *table, int words)
{
    local uint steps[256];
    steps[get_local_id(0)] = table[get_local_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    uint sum = ~0u;
    for (int k = 0; k < words; k++) {
        sum ^= in[k * get_global_size(0) + get_global_id(0)];
        for (int byte = 0; byte < 4; byte++)
            sum = steps[sum & 0xFF] ^ sum >> 8;
    }
    out[get_global_id(0)] = sum;
}
