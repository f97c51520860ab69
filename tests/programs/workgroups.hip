// Lanes and waves that work together: LDS, barriers, shuffles, ballots, atomics, and grids.
#include <algorithm>
#include <numeric>

#include "check.h"

__global__ void reverse_static(const double *in, double *out)
{
    __shared__ double tile[200];
    tile[threadIdx.x] = in[blockIdx.x * 200 + threadIdx.x];
    __syncthreads();
    out[blockIdx.x * 200 + threadIdx.x] = tile[199 - threadIdx.x];
}

__global__ void scan_dynamic(const uint32_t *in, uint32_t *out)
{
    extern __shared__ uint32_t sums[];
    uint32_t i = threadIdx.x;
    sums[i] = in[blockIdx.x * blockDim.x + i];
    for (uint32_t step = 1; step < blockDim.x; step *= 2) {
        __syncthreads();
        uint32_t earlier = i >= step ? sums[i - step] : 0;
        __syncthreads();
        sums[i] += earlier;
    }
    out[blockIdx.x * blockDim.x + i] = sums[i];
}

// No barrier: the lanes of a wave are in lockstep.
__global__ void rotate_in_wave(const uint32_t *in, uint32_t *out)
{
    __shared__ volatile uint32_t slots[32];
    slots[threadIdx.x] = in[threadIdx.x];
    for (int turn = 0; turn < 5; turn++)
        slots[threadIdx.x] = slots[(threadIdx.x + 1) % 32];
    out[threadIdx.x] = slots[threadIdx.x];
}

void lds()
{
    auto words = random_integers<uint32_t>(3 * 1024);
    std::vector<double> reals(words.begin(), words.begin() + 1000);
    Buffer<double> in(reals), out(1000);
    reverse_static<<<5, 200>>>(in.data, out.data);
    expect("static LDS", out.read(),
           [&](size_t i) { return reals[i / 200 * 200 + 199 - i % 200]; });

    Buffer<uint32_t> input(words), sums(words.size()), rotated(32);
    scan_dynamic<<<3, 1024, 4096>>>(input.data, sums.data);
    expect("dynamic LDS", sums.read(),
           [&](size_t i) { return std::accumulate(&words[i / 1024 * 1024], &words[i] + 1, 0u); });
    rotate_in_wave<<<1, 32>>>(input.data, rotated.data);
    expect("lockstep", rotated.read(), [&](size_t i) { return words[(i + 5) % 32]; });
}

#define CASE(device, host)                                                                         \
    expect(#device,                                                                                \
           on_device<uint64_t>(                                                                    \
               v, v, [] __device__(uint64_t x, uint64_t) -> uint64_t { return device; }),          \
           [&](size_t i) -> uint64_t {                                                             \
               size_t lane = i % width;                                                            \
               const uint64_t *wave = &v[i - lane];                                                \
               return host;                                                                        \
           })

void lanes(size_t width)
{
    auto v = random_integers<uint64_t>(512);
    auto ballot = [&](const uint64_t *wave, uint64_t bits) {
        uint64_t mask = 0;
        for (size_t lane = 0; lane < width; lane++)
            mask |= uint64_t((wave[lane] & bits) == bits) << lane;
        return mask;
    };
    CASE(__shfl(x, int(x % 32)), wave[wave[lane] % 32]);
    CASE(__shfl_xor(uint32_t(x), 5), uint32_t(wave[lane ^ 5]));
    CASE(__shfl_up(x, 3), wave[lane < 3 ? lane : lane - 3]);
    CASE(__shfl_down(x, 2, 16), wave[lane % 16 > 13 ? lane : lane + 2]);
    CASE(__ballot(x & 1), ballot(wave, 1));
    CASE(x & 2 ? __ballot(x & 1) : 7, wave[lane] & 2 ? ballot(wave, 3) : 7);
    CASE(__any((x & 63) == 63) + 2 * __all(x != 1),
         !!ballot(wave, 63) + 2 * !std::count(wave, wave + width, 1));
    CASE(__lane_id() + (x & 0), lane + (*wave & 0));
    CASE(uint32_t(__builtin_amdgcn_update_dpp(9, int(x), 0x111, 15, 15, false)),
         lane % 16 ? uint32_t(wave[lane - 1]) : 9);
    CASE(uint32_t(__builtin_amdgcn_readlane(int(x), 17)), uint32_t(wave[17]));
    CASE(uint32_t(__builtin_amdgcn_ds_swizzle(int(x), 0x041F)), uint32_t(wave[lane ^ 1]));
}

struct Totals {
    uint32_t sum, any, toggled, wrapped, locked;
    int least;
    unsigned long long wide, most;
    float real;
    double precise;
};

__device__ void add_to(Totals *totals, uint32_t x)
{
    atomicAdd(&totals->sum, x);
    atomicOr(&totals->any, 1u << x % 29);
    atomicXor(&totals->toggled, x);
    atomicInc(&totals->wrapped, 99);
    atomicMin(&totals->least, int(x));
    atomicAdd(&totals->wide, x * 0x10001ull);
    atomicMax(&totals->most, x * 0x10001ull);
    atomicAdd(&totals->real, float(x % 16));
    atomicAdd(&totals->precise, double(x));
    for (uint32_t old = 0, seen; (seen = atomicCAS(&totals->locked, old, old + 3)) != old;)
        old = seen;
}

__global__ void total(const uint32_t *in, Totals *totals)
{
    __shared__ Totals mine;
    if (threadIdx.x == 0)
        mine = {};
    __syncthreads();
    add_to(&totals[0], in[blockIdx.x * blockDim.x + threadIdx.x]);
    for (uint32_t i = threadIdx.x; i < gridDim.x * blockDim.x && blockIdx.x == 0; i += blockDim.x)
        add_to(&mine, in[i]);
    __syncthreads();
    if (blockIdx.x + threadIdx.x == 0)
        totals[1] = mine;
}

// Each workgroup waits for the next one, which has not started yet.
__global__ void relay(uint32_t *flags)
{
    uint32_t later = 1;
    while (blockIdx.x + 1 < gridDim.x && !(later = atomicAdd(&flags[blockIdx.x + 1], 0)))
        continue;
    atomicExch(&flags[blockIdx.x], later + 1);
}

void atomics()
{
    auto values = random_integers<uint32_t>(960);
    Totals want = {.wrapped = 60, .locked = 3 * 960};
    for (uint32_t x : values) {
        want.sum += x, want.any |= 1u << x % 29, want.toggled ^= x;
        want.least = std::min(want.least, int(x));
        want.wide += x * 0x10001ull, want.most = std::max(want.most, x * 0x10001ull);
        want.real += x % 16, want.precise += x;
    }
    Buffer<uint32_t> in(values), flags(12);
    Buffer<Totals> totals(2);
    total<<<10, 96>>>(in.data, totals.data);
    for (Totals got : totals.read()) {
        expect("32-bit atomics", !memcmp(&got, &want, offsetof(Totals, wide)));
        expect("64-bit atomics", got.wide == want.wide && got.most == want.most);
        expect("float atomics", got.real == want.real && got.precise == want.precise);
    }
    relay<<<12, 1>>>(flags.data);
    expect("waiting for a later workgroup", flags.read(), [](size_t i) { return 13 - i; });
}

__global__ void locate(uint32_t *out)
{
    uint32_t workgroup = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    uint32_t workitem = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    out[workgroup * blockDim.x * blockDim.y * blockDim.z + workitem] +=
        workgroup << 24 | threadIdx.z << 16 | threadIdx.y << 8 | threadIdx.x;
}

void grids()
{
    for (dim3 size : {dim3(5, 3, 7), dim3(8, 4, 3), dim3(16, 3), dim3(4, 6, 2), dim3(1, 70),
                      dim3(64, 3, 2), dim3(33)}) {
        uint32_t workitems = size.x * size.y * size.z;
        Buffer<uint32_t> out(24 * workitems + 64);
        locate<<<dim3(2, 3, 4), size>>>(out.data);
        expect("3-D grid", out.read(), [&](size_t i) {
            uint32_t n = i % workitems;
            return i >= 24 * workitems ? 0
                                       : i / workitems << 24 | n / size.x / size.y << 16 |
                                             n / size.x % size.y << 8 | n % size.x;
        });
    }
}

int main()
{
    hipDeviceProp_t properties;
    HIP(hipGetDeviceProperties(&properties, 0));
    lds();
    lanes(properties.warpSize);
    atomics();
    grids();
    return finish();
}
