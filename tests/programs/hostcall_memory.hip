// Two workgroups write printf's buffer and mailbox in no order, as they now and then do in printf.
#include <hip/hip_runtime.h>

__global__ void call_the_host(bool prints)
{
    if (prints)
        printf("so that there is a buffer");
    long *buffer = ((long **)__builtin_amdgcn_implicitarg_ptr())[10];
    long *doorbell = (long *)buffer[2], *mailbox = (long *)doorbell[2];
    *mailbox = buffer[2000] = blockIdx.x + 1;
}

int main()
{
    call_the_host<<<2, 1>>>(false);
    return hipDeviceSynchronize();
}
