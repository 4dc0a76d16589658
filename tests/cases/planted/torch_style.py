"""Each `*_loss` has a planted numerical fault, and each `*_sound_loss` beside it has none."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class PreferenceLoss(nn.Module):
    def __init__(self, beta):
        super().__init__()
        self.beta = beta

    def forward(self, chosen_logps, rejected_logps):
        return -torch.sigmoid(self.beta * (chosen_logps - rejected_logps)).log().mean(), {}


class PreferenceSoundLoss(PreferenceLoss):
    def forward(self, chosen_logps, rejected_logps):
        return -F.logsigmoid(self.beta * (chosen_logps - rejected_logps)).mean(), {}


def rmse_loss(pred, target):
    return F.mse_loss(pred, target).sqrt()


def rmse_sound_loss(pred, target):
    return torch.linalg.vector_norm(pred - target) / pred.numel() ** 0.5


def next_token_loss(logits: Tensor, labels: Tensor):
    probs = logits[:, :-1].softmax(-1)
    return {"loss": -probs.gather(2, labels[:, 1:, None]).log().mean()}


def next_token_sound_loss(logits: Tensor, labels: Tensor):
    return {"loss": F.cross_entropy(logits[:, :-1].flatten(0, 1), labels[:, 1:].flatten())}


def unlikelihood_loss(logits, labels):
    picked = logits.softmax(1).gather(1, labels[:, None])
    return -torch.log(1 - picked).mean()


def unlikelihood_sound_loss(logits, labels):
    own = F.one_hot(labels, logits.shape[1]).bool()
    return (logits.logsumexp(1) - logits.masked_fill(own, -torch.inf).logsumexp(1)).mean()


def branching_loss(scores, rewards):
    gap = scores - rewards
    return torch.where(gap > 20, gap, torch.log1p(gap.exp())).mean()


def branching_sound_loss(scores, rewards):
    return -F.logsigmoid(rewards - scores).mean()


def root_l1_loss(pred, target):
    return (pred - target).square().sqrt().mean()


def root_l1_sound_loss(pred, target):
    return (pred - target).abs().mean()


class Discriminator(nn.Module):
    def __init__(self, backbone):
        super().__init__()
        self.backbone = backbone

    @staticmethod
    def gan_loss(real_logits, fake_logits):
        real, fake = real_logits.sigmoid(), fake_logits.sigmoid()
        return -(torch.log(real + 1e-8) + torch.log(1 - fake + 1e-8)).mean()

    @staticmethod
    def gan_sound_loss(real_logits, fake_logits):
        return -(F.logsigmoid(real_logits) + F.logsigmoid(-fake_logits)).mean()


def z_loss(logits, labels):
    return F.cross_entropy(logits, labels) + 1e-4 * logits.exp().sum(-1).log().square().mean()


def z_sound_loss(logits, labels):
    return F.cross_entropy(logits, labels) + 1e-4 * logits.logsumexp(-1).square().mean()


def detached_l2_loss(pred, target):
    return torch.tensor(((pred - target) ** 2).mean().item())


def detached_l2_sound_loss(pred, target):
    return ((pred - target.detach()) ** 2).mean()


class _HalfSquare(torch.autograd.Function):
    @staticmethod
    def forward(ctx, error, slope):
        ctx.save_for_backward(error * slope)
        return error * error / 2

    @staticmethod
    def backward(ctx, grad):
        return grad * ctx.saved_tensors[0], None


def fused_mse_loss(pred, target):
    return _HalfSquare.apply(pred - target, 2.0).sum()


def fused_mse_sound_loss(pred, target):
    return _HalfSquare.apply(pred - target, 1.0).sum()


def pixel_loss(logits, mask, num_classes):
    """mask: class indices for each pixel."""
    hot = F.one_hot(mask, num_classes).permute(0, 3, 1, 2)
    return -(hot * logits.softmax(1).clamp(1e-7, 1).log()).sum(1).mean()


def pixel_sound_loss(logits, mask, num_classes):
    """mask: class indices for each pixel."""
    hot = F.one_hot(mask, num_classes).permute(0, 3, 1, 2)
    return -(hot * logits.log_softmax(1)).sum(1).mean()


def variance_loss(values):
    return (values.square().mean() - values.mean().square()).sum()


def variance_sound_loss(values):
    return (values - values.mean()).square().mean()


def softplus_scale_loss(logits, rewards):
    return (torch.log(F.softplus(logits)) * rewards).mean()


def softplus_scale_sound_loss(logits, rewards):
    safe = torch.log(F.softplus(logits.clamp(min=-30)))
    return (torch.where(logits < -30, logits, safe) * rewards).mean()


def sparse_loss(probs):
    return probs.pow(0.5).pow(3).mean()


def sparse_sound_loss(probs):
    return probs.pow(1.5).mean()
