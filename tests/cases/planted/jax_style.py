"""Each `*_loss` has a planted numerical fault, and each `*_sound_loss` beside it has none."""

from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp

if TYPE_CHECKING:
    from jaxtyping import Array, Float, Int


def policy_loss(logits: Float[Array, "b a"], actions: Int[Array, "b"], advantages: Float[Array, "b"]):
    picked = jnp.take_along_axis(jax.nn.softmax(logits), actions[:, None], 1)[:, 0]
    return -(jnp.log(picked) * advantages).mean()


def policy_sound_loss(logits: Float[Array, "b a"], actions: Int[Array, "b"], advantages: Float[Array, "b"]):
    picked = jnp.take_along_axis(jax.nn.log_softmax(logits), actions[:, None], 1)[:, 0]
    return -(picked * advantages).mean()


@jax.jit
def l2_norm_loss(pred, target):
    return jnp.linalg.norm(pred - target)


@jax.jit
def l2_norm_sound_loss(pred, target):
    square = jnp.sum((pred - target) ** 2)
    return jnp.where(square > 0, jnp.sqrt(jnp.where(square > 0, square, 1)), 0)


def squash_loss(logits, rewards):
    return jnp.mean(jnp.log(1 - jnp.tanh(logits) ** 2 + 1e-6) - rewards)


def squash_sound_loss(logits, rewards):
    return jnp.mean(2 * (0.6931471805599453 - jnp.logaddexp(logits, -logits)) - rewards)


def running_loss(logits, mask):
    total, _ = jax.lax.scan(lambda total, row: (total + jnp.exp(row), None), 0.0, logits)
    return jnp.log(total) * mask.mean()


def running_sound_loss(logits, mask):
    return jax.nn.logsumexp(logits) * mask.mean()
