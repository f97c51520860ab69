template <class T, int N> __global__ void power(T *values)
{
    T &value = values[blockIdx.x * blockDim.x + threadIdx.x], result = 1;
    for (int i = 0; i < N; i++)
        result *= value;
    value = result;
}
