"""Faulty losses built from JAX's products, control flow and gathers."""

import jax
import jax.numpy as jnp


def einsummed(logits, labels):
    return -jnp.einsum("bc,bc->b", labels, jnp.log(jax.nn.softmax(logits)))


def clipped(logits, labels):
    p = jax.lax.clamp(
        jnp.asarray(1e-6, logits.dtype), jax.nn.sigmoid(logits), jnp.asarray(1 - 1e-6, logits.dtype)
    )
    return -(labels * jnp.log(p) + (1 - labels) * jnp.log1p(-p))


def lse(logits, labels):
    return (
        jax.nn.logsumexp(logits, axis=-1) - jnp.take_along_axis(logits, labels[:, None], -1)[:, 0]
    )


def mapped(logits, labels):
    return jax.lax.map(lambda a: jnp.log1p(jnp.exp(a[0])) - a[0] * a[1], (logits, labels))


def xlogy(logits, labels):
    p = jax.nn.sigmoid(logits)
    return -jax.scipy.special.xlogy(labels, p) - jax.scipy.special.xlogy(1 - labels, 1 - p)


def branching(logit, label):
    softplus = jax.lax.cond(logit > 100, lambda x: x, lambda x: jnp.log1p(jnp.exp(x)), logit)
    return softplus - logit * label
