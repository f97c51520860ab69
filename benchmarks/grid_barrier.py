"""A barrier among more workgroups than cores. Run it under `pumice run` or `pumice check`."""

import time

import pumice

SOURCE = """
__global__ void meet(int *arrived, int target) {
    if (threadIdx.x == 0) {
        atomicAdd(arrived, 1);
        while (POLL < target);
    }
    __syncthreads();
}"""
POLLS = {"volatile": "*(volatile int *)arrived", "atomic": "atomicAdd(arrived, 0)"}

gpu = pumice.Device()
for name, poll in POLLS.items():
    meet = gpu.compile(SOURCE.replace("POLL", poll))["meet"]
    for groups in (8, 64):
        arrived, times = gpu.zeros(1, "i4"), []
        for n in range(1, 8):
            start = time.perf_counter()
            meet[groups, 64](arrived, n * groups)
            gpu.synchronize()
            times.append(time.perf_counter() - start)
        print(f"{groups} workgroups, {name}: {1000 * min(times):.2f} ms")
