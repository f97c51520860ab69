// Prints the seconds that memcpy, and then hipMemcpy in each direction, takes for 256 MiB.
#include <hip/hip_runtime.h>

#include <chrono>
#include <cstdio>
#include <cstring>
#include <functional>
#include <vector>

int main()
{
    const size_t size = 256 << 20;
    std::vector<char> host(size, 1), other(size, 2);
    char *first, *second;
    if (hipMalloc(&first, size) || hipMalloc(&second, size))
        return 1;
    std::function<bool()> copies[] = {
        [&] { return !memcpy(other.data(), host.data(), size); },
        [&] { return hipMemcpy(first, host.data(), size, hipMemcpyHostToDevice); },
        [&] {
            return hipMemcpy(second, first, size, hipMemcpyDeviceToDevice) ||
                   hipDeviceSynchronize();
        },
        [&] { return hipMemcpy(other.data(), second, size, hipMemcpyDeviceToHost); },
    };
    std::vector<double> best(std::size(copies), 1e9);
    for (int round = 0; round < 12; round++) {
        host[size - 1] = round;
        for (size_t i = 0; i < std::size(copies); i++) {
            other[size - 1] = -1;
            auto start = std::chrono::steady_clock::now();
            if (copies[i]())
                return 1;
            best[i] = std::min(
                best[i],
                std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
        }
    }
    for (double seconds : best)
        printf("%g\n", seconds);
    return host != other;
}
