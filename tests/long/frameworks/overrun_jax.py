"""A Pallas kernel that lacks a mask for its last block."""

import jax
import jax.numpy as jnp
from jax.experimental import pallas
from jax.experimental.pallas import triton


def fill(out):
    out[pallas.ds(64 * pallas.program_id(0), 64)] = jnp.ones(64)


shape = jax.ShapeDtypeStruct([127], jnp.float32)
print(pallas.pallas_call(fill, shape, grid=2, compiler_params=triton.CompilerParams())().sum())
