// PyTorch's expandable segments: a tensor lies across handles that were mapped one by one.
#include "check.h"

const size_t segment = 20 << 20, count = 1 << 16;

__global__ void number(int *tensor)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    tensor[i] = i;
}

hipMemGenericAllocationHandle_t map(char *place, const hipMemAllocationProp &kind)
{
    hipMemGenericAllocationHandle_t handle;
    HIP(hipMemCreate(&handle, segment, &kind, 0));
    HIP(hipMemMap(place, segment, 0, handle, 0));
    return handle;
}

int main()
{
    size_t unused, total;
    HIP(hipMemGetInfo(&unused, &total));
    size_t room = (total + total / 8) / segment * segment;
    char *start;
    HIP(hipMemAddressReserve((void **)&start, room, 0, nullptr, 0));

    hipMemAllocationProp kind = {};
    kind.type = hipMemAllocationTypePinned;
    kind.requestedHandleType = hipMemHandleTypePosixFileDescriptor;
    kind.location.type = hipMemLocationTypeDevice;
    hipMemAccessDesc access = {kind.location, hipMemAccessFlagsProtReadWrite};
    int *tensor = (int *)(start + segment) - count / 2;
    for (int round = 0; round < 2; round++) { // as after empty_cache()
        auto first = map(start, kind), second = map(start + segment, kind);
        HIP(hipMemSetAccess(start, 2 * segment, &access, 1));
        number<<<count / 256, 256>>>(tensor);
        std::vector<int> values(count);
        HIP(hipMemcpy(values.data(), tensor, count * sizeof(int), hipMemcpyDeviceToHost));
        expect("the tensor", values, [](size_t i) { return i; });
        HIP(hipMemUnmap(start, segment));
        HIP(hipMemUnmap(start + segment, segment));
        HIP(hipMemRelease(first));
        HIP(hipMemRelease(second));
    }
    HIP(hipMemAddressFree(start, room));
    return finish();
}
