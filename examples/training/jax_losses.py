"""A focal loss as it is usually written. Below a gamma of 1 its gradient can be NaN."""

import jax
import jax.numpy as jnp


def focal_loss(logits, targets, gamma=0.5):
    p = jax.nn.sigmoid(logits)
    ce = targets * jax.nn.softplus(-logits) + (1 - targets) * jax.nn.softplus(logits)
    p_t = p * targets + (1 - p) * (1 - targets)
    return jnp.mean(ce * (1 - p_t) ** gamma)
