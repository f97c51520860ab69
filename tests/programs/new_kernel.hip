__global__ void count(int *launches)
{
    ++*launches;
}

// Slow to translate and quick to run. It notes how many launches of the other came before it.
__global__ void lengthy(const int *launches, double *seen)
{
    seen[0] = *launches;
    double x = seen[1];
#pragma unroll
    for (int i = 0; i < 2000; i++)
        x = x * x + i;
    seen[1] = x;
}
