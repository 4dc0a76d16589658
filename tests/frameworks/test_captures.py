"""Each library's operations mean what their captures say."""

import pytest

from agreement import ENTRIES, MATRICES, assert_agrees

COMMON = (
    "negative abs sign square sqrt reciprocal exp expm1 log log1p sin cos tan asin acos atan sinh "
    "cosh tanh asinh acosh atanh floor ceil round"
)
OF_TWO = "add subtract multiply divide pow maximum minimum atan2"
ELEMENTWISE = [
    *(f"m.{name}(a)" for name in COMMON.split()),
    *(f"m.{name}(a, b)" for name in OF_TWO.split()),
    *(f"s.{name}(a)" for name in ("erf", "erfc")),
    "s.digamma(m.abs(a))",
    "s.xlogy(a, b)",
    "s.xlog1py(a, b)",
]
WHOLE = {
    "torch": [
        "a.sigmoid() + F.logsigmoid(b) + F.softplus(a) + F.gelu(b) + F.silu(a) + F.elu(b)",
        "a.softmax(0) + b.log_softmax(1) + a.logsumexp(1) + m.logaddexp(a, b) + a.abs().lgamma()",
        "a @ b + m.cdist(a, b) + m.einsum('ij,kj->ik', a, b) + a.norm(dim=1) + b.var(0) + a.std()",
        "a.cumsum(1) + b.sort(0)[0] + a.topk(2)[0].sum(1) + a.max(1)[0] + b.argmin(1) + a.prod(0)",
        "F.cross_entropy(a, m.tensor([0, 3, -100, 1]), label_smoothing=0.1) + F.mse_loss(a, b)",
        "F.binary_cross_entropy(a.sigmoid(), b.sigmoid()) + F.kl_div(a, b.softmax(1), None, None,"
        " 'sum') + F.binary_cross_entropy_with_logits(a, b.sigmoid(), pos_weight=b[0].abs())",
        "F.huber_loss(a, b) + F.smooth_l1_loss(a, b) + F.l1_loss(a, b) + F.poisson_nll_loss(a, b)",
        "F.cosine_similarity(a, b) + F.normalize(a) + F.pairwise_distance(a, b) + a.clamp(-1, 1)",
        "F.layer_norm(a, (4,)) + F.linear(a, b, b[0]) + F.pad(a, (1, 0))[:, :4] + a.tril()",
        "a.masked_fill(b > 0, 2) + m.where(a > b, a, b) + a.gather(1, b.argsort(1)) + a.roll(1)",
        "F.avg_pool2d(a[None], 2).sum() + F.max_pool2d(b[None], 3, 1, 1)",
        "F.avg_pool2d(a[None, None], 3, 1, 1) + F.unfold(b[None, None], 3).sum()",
        "F.conv2d(m.stack([a, b])[None], b[None, :, :3, None].expand(2, 4, 3, 3)[:, :2], b[0, :2],"
        " padding=1)",
        "F.conv2d(m.stack([a, b])[None], b[:2, None, :2, None], stride=2, groups=2)",
    ],
    "jax": [
        "nn.sigmoid(a) + nn.log_sigmoid(b) + nn.softplus(a) + nn.gelu(b) + nn.relu(a) + nn.elu(b)",
        "nn.softmax(a, 0) + nn.log_softmax(b) + nn.logsumexp(a, 1) + s.gammaln(m.abs(a))",
        "a @ b + m.einsum('ij,kj->ik', a, b) + m.linalg.norm(a, axis=1) + b.var(0) + a.prod(0)",
        "a.cumsum(1) + m.sort(b, 0) + a.max(1) + b.argmin(1) + m.clip(a, -1, 1)",
        "m.take_along_axis(a, b.argsort(1), 1) + a.at[0].add(b[1]) + b.at[1].set(a[0])",
    ],
    "tensorflow": [
        "nn.sigmoid(a) + m.log_sigmoid(b) + nn.softplus(a) + nn.relu(a) + nn.elu(b)",
        "nn.softmax(a) + nn.log_softmax(b) + m.reduce_logsumexp(a, 1) + m.lgamma(m.abs(a))",
        "a @ b + tf.einsum('ij,kj->ik', a, b) + tf.norm(a, axis=1) + m.reduce_mean(b, 0)",
        "m.cumsum(a, 1) + m.reduce_max(a, 1) + tf.clip_by_value(a, -1, 1) + tf.where(a > b, a, b)",
        "nn.sparse_softmax_cross_entropy_with_logits([0, 1, 2, 1], a) + tf.gather(b, [1, 0, 2, 2])"
        " + nn.sigmoid_cross_entropy_with_logits(nn.sigmoid(b), a) + tf.concat([a, b], 0)[2:6]",
    ],
}
IMPORTS = {
    "torch": "import torch as m, torch.special as s, torch.nn.functional as F",
    "jax": "import jax.numpy as m, jax.scipy.special as s, jax.nn as nn",
    "tensorflow": "import tensorflow as tf; m = s = tf.math; nn = tf.nn",
}


@pytest.mark.parametrize(
    ("library", "code"),
    [(library, code) for library, whole in WHOLE.items() for code in (*ELEMENTWISE, *whole)],
)
def test_a_capture_agrees_with_its_library(library, code):
    names = {}
    exec(IMPORTS[library], names)
    arrays = ENTRIES if code in ELEMENTWISE else MATRICES
    function = eval(f"lambda a, b: {code}", names)
    if library != "jax":
        return assert_agrees(library, function, arrays)
    from lossprobe.backends.jax.adapter import enable_x64

    with enable_x64(True):
        return assert_agrees(library, function, arrays)
