/* The limit: each of kernels.cl in plain C with OpenMP. The grid's width comes after its arguments.
 */
#include <math.h>
#include <stdint.h>

#define PARALLEL _Pragma("omp parallel for schedule(guided)")

void stream(float *restrict out, const float *a, const float *b, float scale, int n)
{
    PARALLEL
    for (int i = 0; i < n; i++)
        out[i] = a[i] + scale * b[i];
}

void stencil(float *restrict out, const float *in, int n)
{
    PARALLEL
    for (int y = 1; y < n - 1; y++)
        for (int i = y * n + 1; i < y * n + n - 1; i++)
            out[i] = 0.2f * (in[i] + in[i - 1] + in[i + 1] + in[i - n] + in[i + n]);
}

void matmul(float *restrict c, const float *a, const float *b, int n)
{
    PARALLEL
    for (int row = 0; row < n; row++) {
        for (int start = 0; start < n; start += 64) {
            float sums[64] = {0};
            for (int k = 0; k < n; k++)
                for (int j = 0; j < 64; j++)
                    sums[j] += a[row * n + k] * b[k * n + start + j];
            for (int j = 0; j < 64; j++)
                c[row * n + start + j] = sums[j];
        }
    }
}

void nbody(float (*restrict pull)[4], const float (*bodies)[4], int n)
{
    PARALLEL
    for (int i = 0; i < n; i++) {
        float x = 0, y = 0, z = 0;
#pragma omp simd reduction(+ : x, y, z)
        for (int j = 0; j < n; j++) {
            float dx = bodies[j][0] - bodies[i][0], dy = bodies[j][1] - bodies[i][1],
                  dz = bodies[j][2] - bodies[i][2];
            float inverse = 1 / sqrtf(dx * dx + dy * dy + dz * dz + 0.01f);
            float strength = bodies[j][3] * inverse * inverse * inverse;
            x += dx * strength, y += dy * strength, z += dz * strength;
        }
        pull[i][0] = x, pull[i][1] = y, pull[i][2] = z;
    }
}

void transcendental(float *restrict out, const float *in, int n)
{
    PARALLEL
    for (int i = 0; i < n; i++)
        out[i] = expf(-in[i]) * sinf(7 * in[i]) + logf(1 + in[i]) * cosf(3 * in[i]) + sqrtf(in[i]);
}

void sparse(float *restrict out, const int *starts, const int *columns, const float *values,
            const float *in, int n)
{
    PARALLEL
    for (int row = 0; row < n; row++) {
        float sum = 0;
        for (int k = starts[row]; k < starts[row + 1]; k++)
            sum += values[k] * in[columns[k]];
        out[row] = sum;
    }
}

void scan(uint32_t *restrict out, const uint32_t *in, int n)
{
    PARALLEL
    for (int start = 0; start < n; start += 256) {
        uint32_t sum = 0;
        for (int i = start; i < start + 256; i++)
            out[i] = sum += in[i];
    }
}

void hash(uint32_t *restrict out, const uint32_t *in, int n)
{
    PARALLEL
    for (int start = 0; start < n; start += 64) {
        uint32_t h[64];
        for (int i = 0; i < 64; i++)
            h[i] = in[start + i];
        for (uint32_t round = 0; round < 32; round++) {
#pragma omp simd
            for (int i = 0; i < 64; i++) {
                uint32_t mixed = (h[i] ^ h[i] >> 16) * 0x85EBCA6B;
                h[i] = (mixed << 13 | mixed >> 19) + round;
            }
        }
        for (int i = 0; i < 64; i++)
            out[start + i] = h[i];
    }
}

void histogram(uint32_t *restrict bins, const uint32_t *in, int n)
{
#pragma omp parallel for reduction(+ : bins[ : 256])
    for (int i = 0; i < n; i++)
        bins[in[i] >> 24]++;
}

__attribute__((optimize("fp-contract=off"))) void divergent(int *out, int n)
{
#pragma omp parallel for schedule(dynamic)
    for (int row = 0; row < n; row++) {
        for (int column = 0; column < n; column++) {
            float step = 0x1p-8f * 0.75f, real = column * step - 2, imaginary = row * step - 1.5f;
            float x = 0, y = 0;
            int count = 0;
            for (; count < 200 && x * x + y * y < 4; count++) {
                float next = x * x - y * y + real;
                y = 2 * x * y + imaginary;
                x = next;
            }
            out[row * n + column] = count;
        }
    }
}

void transpose(float *restrict out, const float *in, int n)
{
    PARALLEL
    for (int top = 0; top < n; top += 16)
        for (int x = 0; x < n; x++)
            for (int y = top; y < top + 16; y++)
                out[x * n + y] = in[y * n + x];
}

void reduction(uint64_t *restrict sums, const uint32_t *in, int n, int grid)
{
    PARALLEL
    for (int first = 0; first < grid; first += 256) {
        uint64_t sum = 0;
        for (int start = first; start < n; start += grid)
            for (int i = start; i < start + 256; i++)
                sum += in[i];
        sums[first / 256] = sum;
    }
}

void blur(uint8_t *restrict out, const uint8_t *in, int n)
{
    PARALLEL
    for (int y = 0; y < n; y++) {
        const uint8_t *row = in + y * n, *above = y ? row - n : row,
                      *below = y < n - 1 ? row + n : row;
        uint16_t columns[n + 2];
        for (int x = 0; x < n; x++)
            columns[x + 1] = above[x] + row[x] + below[x];
        columns[0] = columns[1], columns[n + 1] = columns[n];
        for (int x = 0; x < n; x++)
            out[y * n + x] = (uint16_t)(columns[x] + columns[x + 1] + columns[x + 2]) / 9;
    }
}

void search(int *restrict places, const uint32_t *keys, const uint32_t *sorted, int n, int count)
{
    PARALLEL
    for (int i = 0; i < count; i++) {
        int low = 0;
        for (int size = n; size > 1; size -= size / 2)
            low += sorted[low + size / 2 - 1] < keys[i] ? size / 2 : 0;
        places[i] = low + (sorted[low] < keys[i]);
    }
}

__attribute__((optimize("fp-contract=off"))) void
kmeans(int *restrict nearest, const double (*points)[2], const double (*centres)[2], int k, int n)
{
    PARALLEL
    for (int i = 0; i < n; i++) {
        double least = INFINITY;
        int best = 0;
        for (int c = 0; c < k; c++) {
            double dx = points[i][0] - centres[c][0], dy = points[i][1] - centres[c][1];
            if (dx * dx + dy * dy < least)
                least = dx * dx + dy * dy, best = c;
        }
        nearest[i] = best;
    }
}
