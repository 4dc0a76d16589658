"""Framework losses, as different people write them. Each imports only its own library."""


def torch_wrapper(logits, labels):
    import torch

    tensors = torch.from_numpy(logits), torch.from_numpy(labels)
    return torch.nn.functional.binary_cross_entropy_with_logits(*tensors, reduction="none").numpy()


def torch_mean(output, target):
    from torch.nn.functional import logsigmoid

    return -(target * logsigmoid(output) + (1 - target) * logsigmoid(-output)).mean()


def torch_compiled():
    import torch

    @torch.compile
    def loss(x, z):
        return -z * torch.log(x.sigmoid()) - (1 - z) * torch.log(1 - x.sigmoid())

    return loss


def jax_jitted():
    import jax

    @jax.jit
    def loss(labels, logits):
        return (labels * jax.nn.softplus(-logits) + (1 - labels) * jax.nn.softplus(logits)).sum()

    return loss


def tf_function():
    import tensorflow as tf

    @tf.function
    def loss(y_true, y_pred):
        y_pred = tf.clip_by_value(y_pred, 1e-7, 1 - 1e-7)
        each = y_true * tf.math.log(y_pred) + (1 - y_true) * tf.math.log(1 - y_pred)
        return -tf.reduce_mean(each, axis=-1)

    return loss


def mlx_mean(scores, targets):
    import mlx.core as mx

    return mx.mean(mx.logaddexp(0.0, scores) - targets * scores)


def torch_where(x):
    import torch

    small = torch.log1p(torch.exp(x))
    return torch.where(x > 20, x, small)


def jax_where(x):
    import jax.numpy as jnp

    small = jnp.log1p(jnp.exp(x))
    return jnp.where(x > 20, x, small)


def torch_custom_backward():
    import torch

    class Softplus(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return torch.logaddexp(x, torch.zeros_like(x))

        @staticmethod
        def backward(ctx, upstream):
            return upstream * (1 - torch.sigmoid(-ctx.saved_tensors[0]))

    return Softplus


def mlx_behind_its_labels(logits, labels):
    from mlx import nn

    return labels * nn.softplus(-logits) + (1 - labels) * nn.softplus(logits)


def numpy_beside_mlx(logits, labels):
    import mlx.core  # noqa: F401
    import numpy as np

    return labels * np.logaddexp(0, -logits) + (1 - labels) * np.logaddexp(0, logits)


def jax_stopped(logits, labels):
    import jax

    x = jax.lax.stop_gradient(logits)
    return labels * jax.nn.softplus(-x) + (1 - labels) * jax.nn.softplus(x)


def torchvision_focal(inputs, targets, alpha=0.25, gamma=2, reduction="none"):
    """The formula that torchvision documents."""
    from torch.nn.functional import binary_cross_entropy_with_logits

    hit = inputs.sigmoid() * targets + (1 - inputs.sigmoid()) * (1 - targets)
    each = binary_cross_entropy_with_logits(inputs, targets, reduction="none") * (1 - hit) ** gamma
    each = each * (alpha * targets + (1 - alpha) * (1 - targets)) if alpha >= 0 else each
    return each if reduction == "none" else getattr(each, reduction)()


def torch_focal_with_a_detached_weight(logits, labels, gamma=2):
    from torch.nn.functional import binary_cross_entropy_with_logits

    miss = labels * (-logits).sigmoid() + (1 - labels) * logits.sigmoid()
    return miss.detach() ** gamma * binary_cross_entropy_with_logits(
        logits, labels, reduction="none"
    )


def torch_mean_with_an_undivided_gradient():
    import torch

    class Mean(torch.autograd.Function):
        @staticmethod
        def forward(ctx, logits, labels):
            ctx.save_for_backward(logits, labels)
            return torch.nn.functional.binary_cross_entropy_with_logits(logits, labels)

        @staticmethod
        def backward(ctx, upstream):
            logits, labels = ctx.saved_tensors
            return upstream * (logits.sigmoid() - labels), None

    return lambda logits, labels: Mean.apply(logits, labels)
