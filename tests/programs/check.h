// What the HIP test programs share: buffers, and comparisons with the host's results.
#pragma once

#include <hip/hip_runtime.h>

#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <random>
#include <vector>

#define BOTH __host__ __device__
#define HIP(call)                                                                                  \
    if (hipError_t error = (call)) {                                                               \
        fprintf(stderr, "%s: %s\n", #call, hipGetErrorString(error));                              \
        exit(2);                                                                                   \
    }

template <class T> struct Buffer {
    T *data;
    size_t size;

    explicit Buffer(size_t size) : Buffer(std::vector<T>(size))
    {
    }
    Buffer(const std::vector<T> &values) : size(values.size())
    {
        HIP(hipMalloc(&data, size * sizeof(T)));
        HIP(hipMemcpy(data, values.data(), size * sizeof(T), hipMemcpyHostToDevice));
    }
    Buffer(const Buffer &) = delete;
    ~Buffer()
    {
        HIP(hipFree(data));
    }
    std::vector<T> read() const
    {
        std::vector<T> values(size);
        HIP(hipGetLastError());
        HIP(hipMemcpy(values.data(), data, size * sizeof(T), hipMemcpyDeviceToHost));
        return values;
    }
};

inline int checks, failures;
inline std::mt19937_64 generator;

// `expected` gives the value at an index.
template <class T, class F> void expect(const char *what, const std::vector<T> &got, F expected)
{
    checks++;
    for (size_t i = 0; i < got.size(); i++) {
        T want = expected(i);
        if (memcmp(&got[i], &want, sizeof(T)) && !(got[i] != got[i] && want != want)) {
            printf("FAIL %s[%zu]: %.21Lg, not %.21Lg\n", what, i, (long double)got[i],
                   (long double)want);
            failures++;
            return;
        }
    }
}

inline void expect(const char *what, bool holds)
{
    expect(what, std::vector<int>{holds}, [](size_t) { return 1; });
}

// Random bits of every magnitude, so that small values and the extremes both come up.
template <class T> std::vector<T> random_integers(size_t count)
{
    std::vector<T> values(count);
    for (T &value : values) {
        uint64_t bits = generator() >> (63 - generator() % (8 * sizeof(T)));
        value = generator() % 2 ? bits : ~bits;
    }
    return values;
}

template <class F, class T, class R>
__global__ void apply(F function, const T *a, const T *b, R *out, int count)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count)
        out[i] = function(a[i], b[i]);
}

template <class R, class T, class F>
std::vector<R> on_device(const std::vector<T> &a, const std::vector<T> &b, F function)
{
    Buffer<T> first(a), second(b);
    Buffer<R> out(a.size());
    apply<<<(a.size() + 127) / 128, 128>>>(function, first.data, second.data, out.data, a.size());
    return out.read();
}

template <class T, class F>
void same_as_host(const char *what, const std::vector<T> &a, const std::vector<T> &b, F function)
{
    using R = decltype(function(a[0], b[0]));
    expect(what, on_device<R>(a, b, function), [&](size_t i) { return function(a[i], b[i]); });
}

inline int finish()
{
    printf("%d checks, %d failed\n", checks, failures);
    return failures || !checks;
}
