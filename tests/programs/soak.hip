// `soak STREAMS MEGABYTES` keeps its streams busy and checks every result, until its input ends.
// It prints a dot after each round.
#include <poll.h>
#include <unistd.h>

#include "check.h"

BOTH unsigned scramble(unsigned value, unsigned salt)
{
    return (value ^ value >> 15) * 2654435761u + salt;
}

__global__ void step(unsigned *values, size_t stride, unsigned salt)
{
    unsigned *value = values + (blockIdx.x * blockDim.x + threadIdx.x) * stride;
    *value = scramble(*value, salt);
}

struct Lane {
    static constexpr size_t count = 2048;
    hipStream_t stream;
    unsigned *values = nullptr, *copy;
    size_t stride;
    std::vector<unsigned> expected;

    // The buffer is replaced now and then, so that allocations also meet a full GPU.
    void start_round(std::mt19937 &random)
    {
        if (!values || random() % 16 == 0) {
            HIP(hipFree(values));
            HIP(hipMalloc(&values, 4 * count * stride));
            HIP(hipMemset2DAsync(values, 4 * stride, 0, 4, count, stream));
            expected.assign(count, 0);
        }
        for (int launches = 1 + random() % 4; launches--;) {
            unsigned salt = random();
            step<<<count / 256, 256, 0, stream>>>(values, stride, salt);
            for (unsigned &value : expected)
                value = scramble(value, salt);
        }
        HIP(hipMemcpy2DAsync(copy, 4, values, 4 * stride, 4, count, hipMemcpyDeviceToHost, stream));
    }
};

int main(int, char **arguments)
{
    std::vector<Lane> lanes(atoi(arguments[1]));
    std::mt19937 random(getpid());
    for (Lane &lane : lanes) {
        lane.stride = ((size_t)atoi(arguments[2]) << 20) / lanes.size() / Lane::count / 4;
        HIP(hipStreamCreateWithPriority(&lane.stream, hipStreamNonBlocking, random() % 3 - 1));
        HIP(hipHostMalloc(&lane.copy, 4 * Lane::count));
    }
    pollfd input = {STDIN_FILENO, POLLIN};
    do {
        for (Lane &lane : lanes)
            lane.start_round(random);
        for (Lane &lane : lanes) {
            HIP(hipStreamSynchronize(lane.stream));
            expect("a round", std::vector(lane.copy, lane.copy + Lane::count),
                   [&](size_t i) { return lane.expected[i]; });
        }
        fputs(".", stdout);
        fflush(stdout);
    } while (!failures && !poll(&input, 1, 0));
    return finish();
}
