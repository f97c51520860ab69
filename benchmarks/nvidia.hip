// kernels.cl as HIP or as CUDA, and a host for `nvidia.py`, which sends it a command on each line:
//
//     load KERNEL GRID_X GRID_Y SIZE_X SIZE_Y ARGUMENT...   each a number, or a buffer's file
//     run LAUNCHES                                          prints the seconds that each took
//     save FILE                                             the first buffer
//     copy BYTES                                            prints the seconds there and back
#ifdef __HIP__
#include <hip/hip_runtime.h>
#define API(name) hip##name
#define PINNED_MALLOC hipHostMalloc
#else
#define API(name) cuda##name
#define PINNED_MALLOC cudaMallocHost
__device__ double2 operator-(double2 a, double2 b)
{
    return {a.x - b.x, a.y - b.y};
}
#endif

#include <cassert>
#include <chrono>
#include <deque>
#include <fstream>
#include <iostream>
#include <map>
#include <sstream>
#include <vector>

#define CHECK(call)                                                                                \
    if (auto error = (call)) {                                                                     \
        std::cerr << #call ": " << API(GetErrorString)(error) << "\n";                             \
        exit(1);                                                                                   \
    }

typedef unsigned char uchar;
#define AXIS(vector, n) ((n) ? vector.y : vector.x)
#define get_local_id(n) AXIS(threadIdx, n)
#define get_group_id(n) AXIS(blockIdx, n)
#define get_global_id(n) (get_group_id(n) * AXIS(blockDim, n) + get_local_id(n))
#define get_global_size(n) (AXIS(gridDim, n) * AXIS(blockDim, n))
#define barrier(flags) __syncthreads()
#define atomic_inc(pointer) atomicAdd(pointer, 1)
#define atomic_add atomicAdd
#define clamp(x, low, high) min(max(x, low), high)
#define rsqrt rsqrtf

// Indices that depend on the data keep its array in private memory.
__global__ void sort(unsigned *out, const unsigned *in, int length)
{
    int first = get_global_id(0), stride = get_global_size(0);
    unsigned sorted[64];
    for (int i = 0; i < length; i++) {
        unsigned key = in[first + i * stride];
        int place = i;
        for (; place > 0 && sorted[place - 1] > key; place--)
            sorted[place] = sorted[place - 1];
        sorted[place] = key;
    }
    for (int i = 0; i < length; i++)
        out[first + i * stride] = sorted[i];
}

// For its first launch. It is given nothing to complain of.
__global__ void complain(const float *values)
{
    float value = values[get_global_id(0)];
    if (value < 0)
        printf("%s %d is %f\n", "value", get_global_id(0), value);
    assert(value < 1);
}

#include "kernels.h" // kernels.cl with C++'s qualifiers, and a table of its kernels

static double seconds_since(std::chrono::steady_clock::time_point start)
{
    CHECK(API(DeviceSynchronize)());
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

static const void *kernel;
static dim3 grid, size;
static std::deque<uint64_t> values;
static std::vector<void *> arguments;
static std::vector<std::pair<char *, size_t>> buffers;

static uint64_t argument(const std::string &word)
{
    if (word[0] == '/') {
        std::ifstream file(word, std::ios::binary | std::ios::ate);
        std::vector<char> bytes(file.tellg());
        file.seekg(0).read(bytes.data(), bytes.size());
        char *buffer;
        CHECK(API(Malloc)(&buffer, bytes.size()));
        CHECK(API(Memcpy)(buffer, bytes.data(), bytes.size(), API(MemcpyHostToDevice)));
        buffers.emplace_back(buffer, bytes.size());
        return (uint64_t)buffer;
    }
    if (word.find('.') == word.npos)
        return std::stoi(word);
    union {
        float real;
        uint32_t bits;
    } number = {std::stof(word)};
    return number.bits;
}

static double load(std::istream &words)
{
    for (auto [buffer, bytes] : buffers)
        CHECK(API(Free)(buffer));
    buffers.clear(), values.clear(), arguments.clear();
    std::string word;
    words >> word >> grid.x >> grid.y >> size.x >> size.y;
    kernel = kernels.at(word);
    while (words >> word)
        arguments.push_back(&values.emplace_back(argument(word)));
    return 0;
}

static double run(int launches)
{
    auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < launches; i++)
        CHECK(API(LaunchKernel)(kernel, grid, size, arguments.data(), 0, nullptr));
    return seconds_since(start) / launches;
}

static double save(const std::string &path)
{
    std::vector<char> bytes(buffers[0].second);
    CHECK(API(Memcpy)(bytes.data(), buffers[0].first, bytes.size(), API(MemcpyDeviceToHost)));
    std::ofstream(path, std::ios::binary).write(bytes.data(), bytes.size());
    return 0;
}

static double copy(size_t bytes)
{
    static char *pinned, *buffer;
    if (!pinned) {
        CHECK(PINNED_MALLOC(&pinned, bytes));
        CHECK(API(Malloc)(&buffer, bytes));
    }
    auto start = std::chrono::steady_clock::now();
    CHECK(API(Memcpy)(buffer, pinned, bytes, API(MemcpyHostToDevice)));
    CHECK(API(Memcpy)(pinned, buffer, bytes, API(MemcpyDeviceToHost)));
    return seconds_since(start);
}

int main()
{
    for (std::string line, command, word; std::getline(std::cin, line);) {
        std::istringstream words(line);
        words >> command;
        if (command != "load")
            words >> word;
        std::cout << (command == "load"   ? load(words)
                      : command == "run"  ? run(std::stoi(word))
                      : command == "save" ? save(word)
                                          : copy(std::stoul(word)))
                  << std::endl;
    }
}
