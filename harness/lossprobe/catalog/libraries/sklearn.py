from typing import Any

from sklearn._loss import HalfBinomialLoss, HalfMultinomialLoss

_BINOMIAL = HalfBinomialLoss()


def bce_logits(x: Any, z: Any) -> Any:
    return _BINOMIAL.loss(z, x)


def bce_logits_grad(x: Any, z: Any) -> Any:
    return _BINOMIAL.gradient(z, x)


def bce_logits_hess(x: Any, z: Any) -> Any:
    return _BINOMIAL.gradient_hessian(z, x)[1]


def _indices(x: Any, t: Any) -> Any:
    if (t.max(axis=1) != 1).any():
        raise ValueError("HalfMultinomialLoss takes class indices")
    return t.argmax(axis=1).astype(x.dtype)


def softmax_ce(x: Any, t: Any) -> Any:
    return HalfMultinomialLoss(n_classes=x.shape[1]).loss(_indices(x, t), x)


def softmax_ce_grad(x: Any, t: Any) -> Any:
    return HalfMultinomialLoss(n_classes=x.shape[1]).gradient(_indices(x, t), x)
