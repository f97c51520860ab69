/* Memory that another user of CUDA has lent to kernels, such as PyTorch's tensors. */
#include "nvidia.h"

static struct extent *loans;
static size_t loan_count;
static bool are_in_pages; /* which takes time, so it waits for a kernel that looks there */

static void set_pages(uint8_t kind)
{
    for (const struct extent *loan = loans; loan < loans + loan_count; loan++)
        nvidia_pages_set((struct extent){loan->address & -PAGE, loan->address % PAGE + loan->size},
                         kind);
    are_in_pages = kind;
}

void loans_enter_pages(void)
{
    if (loan_count && !are_in_pages)
        set_pages(PAGE_OF_NVIDIA);
}

bool loans_hold(uint64_t address)
{
    for (const struct extent *loan = loans; loan < loans + loan_count; loan++)
        if (address - loan->address < loan->size)
            return true;
    return false;
}

void cuda_lend(const struct extent *ranges, size_t count)
{
    nvidia_lock();
    if (are_in_pages)
        set_pages(0);
    free(loans);
    loans = count ? memcpy(allocate(count * sizeof *loans), ranges, count * sizeof *loans) : NULL;
    loan_count = count;
    nvidia_unlock();
}
