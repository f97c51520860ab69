"""The back end for NVIDIA GPUs: a kernel, and all that it calls, as PTX.

A warp is a wave. Every thread computes the uniform values, and one lane of each 32: thread `n` has
lane `n` and, in a wave64, lane `n + 32` too. So branches are uniform and the warp stays together.
"""
