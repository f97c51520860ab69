// Prints what depends on orders that a card is free to choose, and on memory that is not written.
#include "check.h"

#include <thread>

// Each wave of each workgroup takes a ticket.
__global__ void take_tickets(int *next, int *order)
{
    if (threadIdx.x % warpSize == 0)
        order[atomicAdd(next, 1)] = (blockIdx.x * blockDim.x + threadIdx.x) / warpSize;
}

__global__ void mark(int *last, int stream)
{
    *last = stream;
}

void print(const char *name, const std::vector<int> &values)
{
    printf("%s", name);
    for (int value : values)
        printf(" %d", value);
    puts("");
}

int main()
{
    for (auto [name, workgroups] : {std::pair("waves", 1), {"workgroups", 8}}) {
        Buffer<int> next(1), order(8);
        take_tickets<<<workgroups, 8 * 64 / workgroups>>>(next.data, order.data);
        print(name, order.read());
    }
    int *fresh;
    std::vector<int> junk(4);
    HIP(hipMalloc(&fresh, 16));
    HIP(hipMemcpy(junk.data(), fresh, 16, hipMemcpyDeviceToHost));
    print("fresh", junk);

    hipStream_t streams[2];
    Buffer<int> last(1);
    for (hipStream_t &stream : streams)
        HIP(hipStreamCreate(&stream));
    for (int round = 0; round < 2; round++) { // the first creates the queues
        std::this_thread::sleep_for(std::chrono::milliseconds(200));
        for (int n : {0, 1})
            mark<<<1, 1, 0, streams[n]>>>(last.data, n);
        HIP(hipDeviceSynchronize());
    }
    print("streams", last.read());
}
