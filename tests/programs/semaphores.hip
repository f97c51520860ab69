// Three waves wait at a semaphore of global wave sync, and the last one lets them go.
extern "C" __global__ void hand_over(volatile int *flag, int *seen, int how)
{
    int wave = threadIdx.x / warpSize;
    if (wave == 0)
        __builtin_amdgcn_ds_gws_init(0, 5);
    __syncthreads();
    if (wave < 3) {
        __builtin_amdgcn_ds_gws_sema_p(5);
        seen[wave] = *flag;
        return;
    }
    for (int turn = 0; turn < 10; turn++)
        __builtin_amdgcn_s_sleep(1);
    *flag = 7;
    for (int each = 0; how == 0 && each < 3; each++)
        __builtin_amdgcn_ds_gws_sema_v(5);
    if (how == 1)
        __builtin_amdgcn_ds_gws_sema_br(3, 5);
    if (how == 2)
        __builtin_amdgcn_ds_gws_sema_release_all(5);
}
