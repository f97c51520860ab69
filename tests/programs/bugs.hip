// Small programs, each with a planted bug and its correction: `bugs bad|good [NAME]`.
// A comment names the kind of finding that its line must get.
#include "check.h"

enum { N = 256 };
static bool bad;

template <class T = int> struct Memory {
    T *data;

    explicit Memory(size_t count = N, bool is_written = true)
    {
        HIP(hipMalloc(&data, count * sizeof(T)));
        std::vector<char> bytes(count * sizeof(T), 1);
        if (is_written)
            HIP(hipMemcpy(data, bytes.data(), bytes.size(), hipMemcpyHostToDevice));
    }
    ~Memory()
    {
        HIP(hipFree(data));
    }
    operator T *() const
    {
        return data;
    }
};

static std::vector<std::pair<const char *, void (*)()>> programs;

// `i` is the thread's number in the grid, and `t` in its workgroup.
#define i int(blockIdx.x * blockDim.x + threadIdx.x)
#define t int(threadIdx.x)
#define KERNEL(name, ...) __global__ void name(bool bad, __VA_ARGS__)
#define PROGRAM(name)                                                                              \
    void run_##name();                                                                             \
    auto listed_##name = programs.emplace_back(#name, run_##name);                                 \
    void run_##name()
#define SIMPLE(name, groups, size)                                                                 \
    KERNEL(name, int *in, int *out);                                                               \
    PROGRAM(name)                                                                                  \
    {                                                                                              \
        name<<<groups, size>>>(bad, Memory(), Memory());                                           \
    }                                                                                              \
    KERNEL(name, int *in, int *out)
#define UNWRITTEN(name, Type)                                                                      \
    KERNEL(name, Type *in, Type *out);                                                             \
    PROGRAM(name)                                                                                  \
    {                                                                                              \
        name<<<1, N>>>(bad, Memory<Type>(N, !bad), Memory<Type>());                                \
    }                                                                                              \
    KERNEL(name, Type *in, Type *out)

// clang-format off
SIMPLE(off_by_one, 3, 128) {
    if (i < N + bad)
        out[i] = 1; // out-of-bounds
}
SIMPLE(before_the_start, 1, N) {
    out[i] = in[bad ? i - 1 : i]; // out-of-bounds
}
SIMPLE(far_beyond, 1, N) {
    out[i * (bad ? 40 : 1)] = 1; // out-of-bounds
}
SIMPLE(stray_atomic, 1, N) {
    atomicAdd(&out[i + bad], 1); // out-of-bounds
}
SIMPLE(uniform_load, 1, N) {
    out[i] = in[N - 1 + bad]; // out-of-bounds
}
KERNEL(null_pointer, int *out) {
    out[i] = 1; // out-of-bounds
}
PROGRAM(null_pointer) { Memory a; null_pointer<<<1, N>>>(bad, bad ? nullptr : a.data); }
KERNEL(odd_size, char *out) {
    if (i < 101 + bad)
        out[i] = 1; // out-of-bounds
}
PROGRAM(odd_size) { odd_size<<<1, N>>>(bad, Memory<char>(101)); }
KERNEL(wide_tail, float *in, float *out) {
    float4 v = reinterpret_cast<float4 *>(in)[i]; // out-of-bounds
    out[i] = v.x + v.y + v.z + v.w;
}
PROGRAM(wide_tail) { wide_tail<<<1, 64>>>(bad, Memory<float>(N - bad), Memory<float>()); }
KERNEL(whole_pages, int *out) {
    out[i + bad] = 1; // out-of-bounds
}
PROGRAM(whole_pages) { Memory a(1024), b(1024); whole_pages<<<4, N>>>(bad, a); }
KERNEL(managed, int *out) {
    out[i + bad] = 1; // out-of-bounds
}
PROGRAM(managed) {
    int *p;
    HIP(hipMallocManaged(&p, 4 * N));
    managed<<<1, N>>>(bad, p);
    HIP(hipFree(p));
}
SIMPLE(static_lds, 1, N) {
    __shared__ int tile[N];
    tile[t + bad] = t; // out-of-bounds
    __syncthreads();
    out[i] = tile[t | 1];
}
KERNEL(dynamic_lds, int *out) {
    extern __shared__ int tile[];
    tile[t] = t; // out-of-bounds
    __syncthreads();
    out[i] = tile[t / 4];
}
PROGRAM(dynamic_lds) { dynamic_lds<<<1, N, bad ? N : 4 * N>>>(bad, Memory()); }
KERNEL(lds_padding, int *out) { // A stray store is dropped, and a stray load reads zero.
    extern __shared__ int tile[];
    tile[t] = 1; // out-of-bounds
    __syncthreads();
    int loaded = tile[t]; // out-of-bounds
    out[bad && t >= 100 && loaded ? N : i] = 1;
}
PROGRAM(lds_padding) {
    Memory out;
    lds_padding<<<1, 128, 512>>>(false, out);
    lds_padding<<<1, 128, bad ? 400 : 512>>>(bad, out);
}
SIMPLE(scratch, 1, N) {
    int local[100];
    for (int n = 0; n < 100; n++)
        local[n] = n;
    local[t % 100 + 500 * bad] = 1; // out-of-bounds
    out[i] = local[in[i] % 100];
}

KERNEL(freed_store, int *out) {
    out[i] = 1; // use-after-free
}
KERNEL(freed_load, int *in, int *out) {
    out[i] = in[i]; // use-after-free
}
PROGRAM(freed_store) { Memory kept; int *gone = Memory().data; freed_store<<<1, N>>>(bad, bad ? gone : kept); }
PROGRAM(freed_load) { int *gone = Memory().data; Memory a, b; freed_load<<<1, N>>>(bad, bad ? gone : a, b); }

KERNEL(from_heap, int *in, int *out) {
    out[i] = in[i]; // host-pointer
}
KERNEL(to_stack, int *out) {
    out[i] = 1; // host-pointer
}
PROGRAM(from_heap) { std::vector<int> host(N); Memory a, b; from_heap<<<1, N>>>(bad, bad ? host.data() : a, b); }
PROGRAM(to_stack) { int host[N]; Memory a; to_stack<<<1, N>>>(bad, bad ? host : a); }

UNWRITTEN(sum, float) {
    out[i] = in[i] + 1; // uninitialized
}
UNWRITTEN(doubled, int) {
    out[i] = 2 * in[i]; // uninitialized
}
UNWRITTEN(accumulate, double) {
    in[i] += out[i]; // uninitialized
}
UNWRITTEN(branch, int) {
    if (in[i] > 5) // uninitialized
        atomicAdd(out, 1);
}
UNWRITTEN(address, int) {
    out[i] = out[i / 32 * 32 + (in[i] & 31)]; // uninitialized
}
UNWRITTEN(counter, unsigned) {
    atomicAdd(in, 1); // uninitialized
}
UNWRITTEN(through_lds, int) {
    __shared__ int tile[N];
    tile[t] = in[i] * 3;
    __syncthreads();
    out[i] = tile[N - 1 - t]; // uninitialized
}
UNWRITTEN(across_lanes, int) {
    int other = __shfl_xor(in[i], 1);
    out[i] = other + 1; // uninitialized
}
SIMPLE(half_a_tile, 1, N) {
    __shared__ int tile[N];
    if (t < N / 2 || !bad)
        tile[t] = t;
    __syncthreads();
    out[i] = tile[N - 1 - t] + 1; // uninitialized
}
KERNEL(copy, int *in, int *out) { out[i] = in[i]; }
KERNEL(after_copies, int *in) {
    in[i] -= 7; // uninitialized
}
PROGRAM(after_copies) {
    Memory a(N, !bad), b, c;
    copy<<<1, N>>>(bad, a, b);
    HIP(hipMemcpy(c, b, 4 * N, hipMemcpyDeviceToDevice));
    after_copies<<<1, N>>>(bad, c);
}
KERNEL(short_memset, int *in) {
    in[i] *= 5; // uninitialized
}
PROGRAM(short_memset) {
    Memory a(N, false);
    HIP(hipMemset(a, 0, bad ? N : 4 * N));
    short_memset<<<1, N>>>(bad, a);
}

SIMPLE(no_barrier, 1, N) {
    __shared__ int tile[N];
    tile[t] = t; // race
    if (!bad)
        __syncthreads();
    out[i] = tile[N - 1 - t]; // race
}
SIMPLE(reused_tile, 1, N) {
    __shared__ int tile[N];
    tile[t] = t;
    __syncthreads();
    int other = tile[N - 1 - t]; // race
    if (!bad)
        __syncthreads();
    tile[t] = other; // race
    __syncthreads();
    out[i] = tile[t ^ 64];
}
SIMPLE(lds_counter, 1, N) {
    __shared__ int count;
    count = 0;
    __syncthreads();
    atomicAdd(&count, 1); // race
    if (!bad)
        __syncthreads();
    out[i] = count; // race
}
SIMPLE(lds_flag, 1, 128) {
    __shared__ int flag, message;
    flag = message = 0;
    __syncthreads();
    if (t == 127) {
        message = in[0]; // race
        __threadfence_block();
        atomicOr(&flag, 1);
    }
    if (t == 0) {
        while (!bad && !atomicOr(&flag, 0))
            continue;
        __threadfence_block();
        *out = message; // race
    }
}
SIMPLE(plain_sum, 4, 64) {
    if (t == 0 && bad)
        *out += in[i]; // race
    if (t == 0 && !bad)
        atomicAdd(out, in[i]);
}
__device__ int total;
SIMPLE(module_variable, 4, 64) {
    if (t == 0 && (bad || i == 0))
        total += in[i]; // race
}
SIMPLE(last_writer, 4, 64) {
    out[bad ? t : i] = i; // race
}
SIMPLE(between_waves, 1, N) {
    in[i] = i; // race
    if (!bad)
        __syncthreads();
    out[i] = in[N - 1 - i]; // race
}
SIMPLE(in_place, 4, 64) {
    (bad ? in : out)[i] = in[(i + 1) % N] + 1; // race
}
SIMPLE(fence_alone, 2, 64) {
    in[i] = i; // race
    __threadfence();
    out[i] = in[bad ? i ^ 64 : i]; // race
}
KERNEL(produce, int *out) {
    out[i] = i; // race
}
KERNEL(consume, int *in, int *out) {
    out[i] = in[i]; // race
}
PROGRAM(streams) {
    Memory a, b;
    hipStream_t first, second;
    hipEvent_t event;
    HIP(hipStreamCreate(&first));
    HIP(hipStreamCreate(&second));
    HIP(hipEventCreate(&event));
    produce<<<1, N, 0, first>>>(bad, a);
    if (!bad) {
        HIP(hipEventRecord(event, first));
        HIP(hipStreamWaitEvent(second, event, 0));
    }
    consume<<<1, N, 0, second>>>(bad, a, b);
    HIP(hipDeviceSynchronize());
    copy<<<1, N, 0, first>>>(bad, a, b); // ordered by the host
}

SIMPLE(some_lanes, 1, N) {
    if (t % 2 || !bad)
        __syncthreads(); // barrier
    out[i] = 1;
}
SIMPLE(some_waves, 1, N) {
    if (t < 128 || !bad)
        __syncthreads(); // barrier
    out[i] = 1;
}
SIMPLE(early_return, 1, N) {
    if (t >= 100 && bad)
        return;
    __syncthreads(); // barrier
    out[i] = 1;
}
SIMPLE(uneven_loop, 1, N) {
    for (int n = bad ? t : 0; n < 300; n += N) {
        out[i] += n;
        __syncthreads(); // barrier
    }
}

PROGRAM(forgotten) {
    void *memory;
    HIP(hipMalloc(&memory, 1234)); // leak
    if (!bad)
        HIP(hipFree(memory));
}

// What follows is right, and looks wrong to a careless checker.
SIMPLE(within_a_wave, 1, 32) {
    volatile __shared__ int tile[32];
    tile[t] = t;
    out[i] = tile[31 - t];
}
SIMPLE(same_value, 4, 64) { *out = 7; }
SIMPLE(neighbouring_bytes, 3, 67) { reinterpret_cast<char *>(out)[i] = i; }
SIMPLE(unused_tail, 1, N) {
    __shared__ int tile[N];
    if (t < 100)
        tile[t] = t;
    __syncthreads();
    int tripled = 3 * tile[t];
    asm volatile("" : "+v"(tripled));
    out[i] = t < 100 ? tripled : 0;
}
SIMPLE(last_workgroup, 4, 64) {
    static __device__ unsigned done;
    __shared__ bool is_last;
    in[i] = i;
    __threadfence();
    __syncthreads();
    if (t == 0)
        is_last = atomicAdd(&done, 1) == 3;
    __syncthreads();
    __threadfence();
    if (is_last)
        out[t] = in[t] + in[t + 64] + in[t + 128] + in[t + 192];
}
SIMPLE(spin_lock, 4, 64) {
    if (t == 0) {
        while (atomicCAS(in, 0x01010101, 0) == 0)
            continue;
        __threadfence();
        *out += i;
        __threadfence();
        atomicExch(in, 0x01010101);
    }
}
SIMPLE(flags, 4, 64) {
    if (t == 0) {
        while (i && __hip_atomic_load(&in[i - 64], __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_AGENT))
            __builtin_amdgcn_s_sleep(1);
        out[i] = i ? out[i - 64] + 1 : 0;
        __hip_atomic_store(&in[i], 0, __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_AGENT);
    }
}
struct alignas(8) Padded { char c; int n; };
KERNEL(fill_fields, Padded *out) { out[i].c = i, out[i].n = i; }
KERNEL(copy_padding, Padded *in, Padded *out) { Padded p = in[i]; p.n += p.c; out[i] = p; }
PROGRAM(padding) {
    Memory<Padded> a(N, false), b(N, false);
    fill_fields<<<1, N>>>(bad, a);
    copy_padding<<<1, N>>>(bad, a, b);
    copy_padding<<<1, N>>>(bad, b, a);
}
KERNEL(widened, const float *__restrict__ in, const short *__restrict__ last, float *out) {
    in = static_cast<const float *>(__builtin_assume_aligned(in, 16));
    out[i] = in[0] + in[1] + in[2] + *static_cast<const short *>(__builtin_assume_aligned(last, 4));
}
PROGRAM(widened) { widened<<<1, N>>>(bad, Memory<float>(3), Memory<short>(1), Memory<float>()); }
// clang-format on

int main(int count, char **words)
{
    bad = !strcmp(words[1], "bad");
    for (auto [name, run] : programs) {
        if (count < 3 || !strcmp(words[2], name))
            run();
        HIP(hipDeviceSynchronize());
    }
}
