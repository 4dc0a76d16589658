"""Sound losses whose library may take either side of a tie."""

import torch
import torch.nn.functional as F


def hardest_loss(logits, mask):
    each = F.softplus(logits) * (1 - mask) + F.softplus(-logits) * mask
    return each.topk((len(each) + 1) // 2).values.mean()


def leading_loss(student_logits, teacher_logits):
    leading, at = student_logits.topk(2, dim=-1)
    return (leading - teacher_logits.gather(-1, at)).square().mean()


def cosine_loss(first_embedding, second_embedding):
    unit = first_embedding * torch.rsqrt(first_embedding.square().sum(-1, keepdim=True) + 1e-14)
    return (unit * F.normalize(second_embedding, dim=-1)).sum(-1).mean()


def hinge_loss(probs, mask):
    return (1 - probs * mask).clamp(min=0).mean()
