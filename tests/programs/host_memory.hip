// Each scene lets the GPU touch host memory that is not mapped for it, which must end in a fault.
// It first does the same within bounds, and says so.
#include <malloc.h>
#include <sys/mman.h>

#include <functional>
#include <map>
#include <string>

#include "check.h"

constexpr long PAGE = 4096, INTS = PAGE / sizeof(int);

__global__ void store_row(int *to)
{
    to[threadIdx.x] = 1;
}

__global__ void load_row(const int *from, int *to)
{
    to[threadIdx.x] = from[threadIdx.x];
}

__global__ void store_rows(int *to, long pitch)
{
    to[threadIdx.y * pitch + threadIdx.x] = 1;
}

__global__ void store_column(int *to, long pitch)
{
    to[threadIdx.x * pitch] = 1;
}

__global__ void scatter(int *to, const int *indices)
{
    to[indices[threadIdx.x]] = 1;
}

__global__ void gather(const int *from, int *indices)
{
    indices[threadIdx.x] = from[indices[threadIdx.x]];
}

__global__ void load_scalars(const int *__restrict__ from, int *__restrict__ to)
{
    to[0] = from[0];
    to[1] = from[100];
}

__global__ void store_unaligned(int4 *to)
{
    to[threadIdx.x] = {1, 1, 1, 1};
}

char *map_pages(long count)
{
    return (char *)mmap(0, count * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1,
                        0);
}

// Pages that the host can use, and that are all open to the GPU but the one numbered `hole`.
int *with_hole(long count, long hole)
{
    char *pages = map_pages(count);
    HIP(hipHostRegister(pages, hole * PAGE, 0));
    if (hole + 1 < count)
        HIP(hipHostRegister(pages + (hole + 1) * PAGE, (count - hole - 1) * PAGE, 0));
    return (int *)pages;
}

void survived(const char *what)
{
    if (hipDeviceSynchronize() == hipSuccess)
        printf("%s\n", what);
    fflush(stdout);
}

template <class F> void attempt(F launch)
{
    launch(false);
    survived("within bounds");
    launch(true);
}

void gather_across(long count, bool stores)
{
    int *pages = with_hole(count, count / 2);
    attempt([&](bool strays) {
        std::vector<int> indices(64, (count - 1) * INTS);
        indices[0] = 0;
        indices[7] = (count / 2 - !strays) * INTS;
        Buffer<int> buffer(indices);
        stores ? scatter<<<1, 64>>>(pages, buffer.data) : gather<<<1, 64>>>(pages, buffer.data);
        (void)hipDeviceSynchronize();
    });
}

// The block is copied to the GPU, which maps it there, and then replaced by one at its address.
void reuse(size_t size, void (*replace)(void *))
{
    Buffer<char> device(size);
    void *volatile room = malloc(size); // for what HIP allocates, so that the block ends the heap
    int *block = (int *)malloc(size), *inside = block + size / 8;
    free(room);
    HIP(hipHostRegister(block, size, 0));
    HIP(hipMemcpy(device.data, block, size, hipMemcpyDefault));
    attempt([&](bool strays) {
        if (strays) {
            HIP(hipHostUnregister(block));
            replace(block);
            void *page = (void *)((uintptr_t)inside & -PAGE);
            mmap(page, 2 * PAGE, PROT_READ | PROT_WRITE,
                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
        }
        store_row<<<1, 64>>>(inside);
        (void)hipDeviceSynchronize();
    });
}

void copy_from_forbidden(size_t size)
{
    char *pages = map_pages(size / PAGE), *device;
    HIP(hipMalloc(&device, size));
    HIP(hipHostRegister(pages, size, 0));
    attempt([&](bool strays) {
        mprotect(pages + size - PAGE, PAGE, strays ? PROT_NONE : PROT_READ);
        (void)hipMemcpyAsync(device, pages, size, hipMemcpyHostToDevice);
    });
}

int main(int, char **argv)
{
    int *pages = with_hole(64, 1), *end = pages + INTS, *out;
    HIP(hipMalloc(&out, PAGE));
    auto at_the_end = [=](int length, auto launch) {
        attempt([=](bool strays) { launch(end - length + strays); });
    };
    const std::map<std::string, std::function<void()>> scenes = {
        {"store_row", [=] { at_the_end(64, [](int *at) { store_row<<<1, 64>>>(at); }); }},
        {"load_row", [=] { at_the_end(64, [=](int *at) { load_row<<<1, 64>>>(at, out); }); }},
        {"scalars", [=] { at_the_end(101, [=](int *at) { load_scalars<<<1, 1>>>(at, out); }); }},
        {"unaligned",
         [=] { at_the_end(4, [](int *at) { store_unaligned<<<1, 1>>>((int4 *)at); }); }},
        {"rows",
         [=] {
             attempt(
                 [=](bool strays) { store_rows<<<1, dim3(8, 8)>>>(pages, INTS * (2 - strays)); });
         }},
        {"column",
         [=] {
             attempt([=](bool strays) { store_column<<<1, 64>>>(pages, strays ? INTS / 2 : 8); });
         }},
        {"gather", [] { gather_across(8, false); }},
        {"wide_gather", [] { gather_across(1000, false); }},
        {"scatter", [] { gather_across(1000, true); }},
        {"free", [] { reuse(64 << 20, free); }},
        {"realloc", [] { reuse(64 << 20, [](void *block) { (void)!realloc(block, 64); }); }},
        {"heap", [] { mallopt(M_MMAP_THRESHOLD, 32 << 20), reuse(16 << 20, free); }},
        {"short_copy", [] { copy_from_forbidden(64 << 10); }},
        {"long_copy", [] { copy_from_forbidden(4 << 20); }},
    };
    scenes.at(argv[1])();
    survived("out of bounds");
}
