__global__ void note_xcc(int *found)
{
    const int XCC_ID = 20, FOUR_BITS = 3 << 11;
    int workgroup = blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z);
    found[workgroup * blockDim.x + threadIdx.x] = __builtin_amdgcn_s_getreg(FOUR_BITS | XCC_ID);
}
