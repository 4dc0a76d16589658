"""Trains a small classifier in bfloat16 under `jit`. The status is 1 if the loss goes NaN."""

import sys

import jax
import jax.numpy as jnp
from jax_losses import focal_loss

import lossprobe

STEPS = 300

keys = jax.random.split(jax.random.key(0), 4)
features = jax.random.normal(keys[0], (512, 16))
targets = (features @ jax.random.normal(keys[1], (16,)) > 0).astype(jnp.float32)
weights = jax.random.normal(keys[2], (16, 32)) / 4, jax.random.normal(keys[3], (32,)) / 6
criterion = lossprobe.watch(focal_loss, save="call.npz")


def objective(weights):
    x, hidden, last = (array.astype(jnp.bfloat16) for array in (features, *weights))
    return criterion(jax.nn.relu(x @ hidden) @ last, targets)


@jax.jit
def update(weights):
    loss, gradients = jax.value_and_grad(objective)(weights)
    return loss, jax.tree.map(lambda weight, slope: weight - slope, weights, gradients)


for step in range(STEPS):
    loss, weights = update(weights)
    if not jnp.isfinite(loss):
        sys.exit(f"step {step}: the loss is {loss}")
print(f"finished {STEPS} steps with a loss of {loss:.4f}")
