// One step of the wave equation. `damping` is zero in walls, and falls off towards the edges.
__global__ void step(float *next, const float *now, const float *damping, int width, int height,
                     float source)
{
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y + 1;
    if (y >= height - 1)
        return;
    int i = y * width + x;
    float curvature = now[i - 1] + now[i + 1] + now[i - width] + now[i + width] - 4 * now[i];
    float value = damping[i] * (2 * now[i] - damping[i] * next[i] + 0.45f * curvature);
    next[i] = y == height / 8 ? value + source * damping[i] : value;
}
