"""Faulty losses built from torch's compound kernels, views and masked writes."""

import torch
import torch.nn.functional as F


def two_class(logits, labels):
    pair = torch.stack([torch.zeros_like(logits), logits], -1)
    logp = torch.log(torch.softmax(pair, -1))
    return -(labels * logp[..., 1] + (1 - labels) * logp[..., 0])


def lse(logits, labels):
    pair = torch.stack([torch.zeros_like(logits), logits])
    return torch.logsumexp(pair, 0) - labels * logits


def lerped(logits, labels):
    p = torch.sigmoid(logits)
    return -torch.lerp(torch.log(1 - p), torch.log(p), labels)


def addcmul(logits, labels):
    return torch.addcmul(F.softplus(logits), logits, labels, value=-1)


def nll_of_softmax(logits, labels):
    return F.nll_loss(torch.log(F.softmax(logits, dim=1)), labels, reduction="none")


def softmax_eps(logits, labels):
    p = F.softmax(logits, dim=1)
    return -(labels * torch.log(p + 1e-8)).sum(1)


def dotted(logits, labels):
    p = torch.sigmoid(logits)
    return -(labels @ p.log() + torch.dot(1 - labels, (1 - p).log())) / len(labels)


def einsummed(logits, labels):
    return -torch.einsum("bc,bc->b", labels, logits.softmax(-1).log())


def index_put(logits, labels):
    p = torch.sigmoid(logits).clone()
    p[p < 1e-6] = 1e-6
    return -(labels * torch.log(p) + (1 - labels) * F.logsigmoid(-logits))


def beta_softplus(logits, labels):
    return labels * F.softplus(-logits, threshold=10) + (1 - labels) * F.softplus(
        logits, threshold=10
    )


def via_logit(p, labels):
    return F.binary_cross_entropy_with_logits(torch.logit(p, eps=1e-6), labels, reduction="none")


def inplace_view(logits, labels):
    out = torch.zeros(len(logits), 2, dtype=logits.dtype)
    out[:, 1] = logits
    out = out.exp()
    total = out.sum(1).clone()
    total[:].log_()
    return total - labels * logits


def soft_margin(logits, labels):
    return F.soft_margin_loss(logits, 2 * labels - 1, reduction="none")


def clamp_both(logits, labels):
    p = torch.sigmoid(logits).clamp(1e-7, 1 - 1e-7)
    return -(torch.xlogy(labels, p) + torch.special.xlog1py(1 - labels, -p))
