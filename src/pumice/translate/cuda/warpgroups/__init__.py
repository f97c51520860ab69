"""A loop's products as Hopper's `wgmma`, which runs beside the additions to the accumulators.

Four warps, a *warpgroup*, issue it together. Each has an A of its own, as for `mma`, but they share
one B. That must lie in shared memory in one of a few layouts, as a *panel*, and A may.
"""
