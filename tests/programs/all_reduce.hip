// RCCL's all-reduce over two GPUs, against the sums on the host.
#include "check.h"

#include <rccl/rccl.h>

int main()
{
    const size_t count = 1 << 16;
    ncclComm_t communicators[2];
    bool has_started = ncclCommInitAll(communicators, 2, nullptr) == ncclSuccess;
    expect("a start", has_started);
    if (!has_started)
        return finish();
    std::vector<int> inputs[2];
    Buffer<int> *buffers[2];
    for (int gpu : {0, 1}) {
        HIP(hipSetDevice(gpu));
        for (size_t i = 0; i < count; i++)
            inputs[gpu].push_back(generator() % 1000);
        buffers[gpu] = new Buffer<int>(inputs[gpu]);
    }
    ncclGroupStart();
    for (int gpu : {0, 1}) {
        int *data = buffers[gpu]->data;
        ncclAllReduce(data, data, count, ncclInt, ncclSum, communicators[gpu], nullptr);
    }
    expect("a launch", ncclGroupEnd() == ncclSuccess);
    for (int gpu : {0, 1}) {
        HIP(hipSetDevice(gpu));
        expect("sums", buffers[gpu]->read(), [&](size_t i) { return inputs[0][i] + inputs[1][i]; });
    }
    for (ncclComm_t communicator : communicators)
        ncclCommDestroy(communicator);
    return finish();
}
