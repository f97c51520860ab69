// Copies 1,000 rows of 48 bytes between buffers of different pitches, which the copy engine does.
#include "check.h"

int main()
{
    char *host;
    Buffer<char> device(1000 * 128);
    HIP(hipHostMalloc(&host, 1000 * 64));
    memset(host, 1, 1000 * 64);
    HIP(hipMemcpy2D(device.data, 128, host, 64, 48, 1000, hipMemcpyHostToDevice));
    expect("rows", device.read(), [](size_t i) { return i % 128 < 48; });
    return finish();
}
