// Calls vendor.hip's library rightly, or with an argument, on a short and an unwritten buffer.
#include <stddef.h>

int hipMalloc(int **, size_t), hipMemset(int *, int, size_t), hipDeviceSynchronize(void);
void vendor_scale(int *values, int count);

int main(int count, char **words)
{
    int *first, *second, is_bad = count > 1;
    if (hipMalloc(&first, 512 - 4 * is_bad) || hipMemset(first, 0, 512 - 4 * is_bad) ||
        hipMalloc(&second, 512) || hipMemset(second, 0, 512 - 4 * is_bad))
        return 2;
    vendor_scale(first, 128);  // out-of-bounds
    vendor_scale(second, 128); // uninitialized
    return hipDeviceSynchronize();
}
