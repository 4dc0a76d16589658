"""Floating-point faults in losses, each publicly reported and rewritten from its mechanism.

NAME has the fault, and NAME_fixed is the same mathematics without it. The fixed forms work in float64
and round once. At a kink they give a finite subgradient. cases.json has the reports and inputs.
"""

import math

import torch
import torch.nn.functional as F

LOG2 = math.log(2.0)
HALF_LOG_2PI = 0.5 * math.log(2 * math.pi)


def _log_softmax(x):
    """Keeps the relative accuracy of the top entry and of its gradient."""
    top = x.argmax(-1, keepdim=True)
    is_top = torch.arange(x.shape[-1], device=x.device) == top
    z = torch.where(is_top, 0.0, x - x.gather(-1, top))
    return z - torch.where(is_top, 0.0, z.exp()).sum(-1, keepdim=True).log1p()


def _log_cosh(x):
    small = x.abs() < 1
    near, far = torch.where(small, x, 0.0), x.abs()
    return torch.where(small, (2 * (near / 2).sinh().square()).log1p(), far - LOG2 + (-2 * far).exp().log1p())


def _unit(x, floor):
    """x over its norm, with the squared norm floored, and 1 minus the squared norm of the result."""
    size = x.square().sum(-1, keepdim=True)
    return x / size.clamp(min=floor).sqrt(), (1 - size.clamp(max=floor) / floor)[..., 0]


def contrastive(left, right, same, margin=1.0):
    """left, right (N, D): within +-1e4, and rows may coincide. same (N,): 0 or 1."""
    distance = (left - right).square().sum(-1).sqrt()
    return (same * distance**2 + (1 - same) * F.relu(margin - distance) ** 2).mean() / 2


def contrastive_fixed(left, right, same, margin=1.0):
    """left, right (N, D): within +-1e4, and rows may coincide. same (N,): 0 or 1."""
    gap, y = left.double() - right.double(), same.double()
    push = F.relu(margin - torch.linalg.vector_norm(gap, dim=-1)) ** 2
    return ((y * gap.square().sum(-1) + (1 - y) * push).mean() / 2).to(left.dtype)


def ciou(pred_boxes, target_boxes):
    """Both (N, 4): centre x, centre y, width and height, each from 0.01 to 1e3. Boxes may coincide."""
    centre_p, size_p = pred_boxes[:, :2], pred_boxes[:, 2:]
    centre_t, size_t = target_boxes[:, :2], target_boxes[:, 2:]
    low_p, high_p = centre_p - size_p / 2, centre_p + size_p / 2
    low_t, high_t = centre_t - size_t / 2, centre_t + size_t / 2
    sides = (torch.minimum(high_p, high_t) - torch.maximum(low_p, low_t)).clamp(min=0)
    hull = torch.maximum(high_p, high_t) - torch.minimum(low_p, low_t)
    overlap = sides[:, 0] * sides[:, 1]
    iou = overlap / (size_p[:, 0] * size_p[:, 1] + size_t[:, 0] * size_t[:, 1] - overlap)
    offset = (centre_p - centre_t).square().sum(-1) / hull.square().sum(-1)
    turn = torch.atan(size_t[:, 0] / size_t[:, 1]) - torch.atan(size_p[:, 0] / size_p[:, 1])
    aspect = (2 / math.pi * turn) ** 2
    weight = aspect / (1 - iou + aspect)
    return (1 - iou + offset + weight * aspect).mean()


def ciou_fixed(pred_boxes, target_boxes):
    """As ciou. The aspect term of two equal boxes is its limit, 0."""
    p, t = pred_boxes.double(), target_boxes.double()
    shift, middle = p[:, :2] - t[:, :2], (p[:, 2:] + t[:, 2:]) / 2
    spread = torch.maximum(shift.abs(), (p[:, 2:] - t[:, 2:]).abs() / 2)
    sides = (middle - spread).clamp(min=0)
    overlap = sides[:, 0] * sides[:, 1]
    areas = p[:, 2] * p[:, 3] + t[:, 2] * t[:, 3]
    miss = (areas - 2 * overlap).clamp(min=0) / (areas - overlap)
    offset = shift.square().sum(-1) / (middle + spread).square().sum(-1)
    turn = torch.atan((t[:, 2] * p[:, 3] - p[:, 2] * t[:, 3]) / (t[:, 2] * p[:, 2] + t[:, 3] * p[:, 3]))
    aspect = (2 / math.pi * turn) ** 2
    return (miss + offset + aspect**2 / torch.where(aspect > 0, miss + aspect, 1.0)).mean().to(pred_boxes.dtype)


def arcface(embeddings, weight, labels, scale=30.0, margin=0.5):
    """embeddings (N, D), weight (C, D): within +-1e4. labels (N,) int64: in [0, C). Norms are floored at 1e-12."""
    cosine = F.normalize(embeddings, dim=-1) @ F.normalize(weight, dim=-1).T
    sine = (1 - cosine**2).clamp(min=0).sqrt()
    shifted = cosine * math.cos(margin) - sine * math.sin(margin)
    own = F.one_hot(labels, weight.shape[0]).bool()
    return F.cross_entropy(scale * torch.where(own, shifted, cosine), labels)


def arcface_fixed(embeddings, weight, labels, scale=30.0, margin=0.5):
    """embeddings (N, D), weight (C, D): within +-1e4. labels (N,) int64: in [0, C). Norms are floored at 1e-12."""
    (u, short_u), (w, short_w) = _unit(embeddings.double(), 1e-24), _unit(weight.double(), 1e-24)
    cosine, centre, short = u @ w.T, w[labels], short_u + short_w[labels]
    sine2 = ((u - centre).square().sum(-1) + short) * ((u + centre).square().sum(-1) + short) / 4
    sine = torch.where(sine2 > 0, torch.where(sine2 > 0, sine2, 1.0).sqrt(), 0.0)
    shifted = cosine * math.cos(margin) - sine[:, None] * math.sin(margin)
    own = F.one_hot(labels, weight.shape[0]).bool()
    logp = _log_softmax(scale * torch.where(own, shifted, cosine))
    return -logp.gather(-1, labels[:, None]).mean().to(embeddings.dtype)


def log_cosh(pred, target):
    """Both (N,): within +-1e4."""
    error = pred - target
    return ((error.exp() + (-error).exp()) / 2).log().mean()


def log_cosh_fixed(pred, target):
    """Both (N,): within +-1e4."""
    return _log_cosh(pred.double() - target.double()).mean().to(pred.dtype)


def negative_binomial(mean, theta, counts):
    """All (N,). mean: 0.01 to 1e4. theta, the inverse dispersion: 0.01 to 1e8. counts int64: 0 to 1000."""
    k = counts.to(mean.dtype)
    ways = torch.lgamma(k + theta) - torch.lgamma(theta) - torch.lgamma(k + 1)
    log_total = (theta + mean).log()
    return -(ways + theta * (theta.log() - log_total) + k * (mean.log() - log_total)).mean()


def negative_binomial_fixed(mean, theta, counts):
    """All (N,). mean: 0.01 to 1e4. theta, the inverse dispersion: 0.01 to 1e8. counts int64: 0 to 1000."""
    m, r, k = mean.double(), theta.double(), counts.double()
    steps = torch.arange(int(counts.max()), dtype=m.dtype, device=m.device)
    rising = (torch.where(steps < k[:, None], steps, 0.0) / r[:, None]).log1p().sum(-1)
    return (torch.lgamma(k + 1) - rising - k * m.log() + (r + k) * (m / r).log1p()).mean().to(mean.dtype)


def normal_kl(mean, std, prior_mean, prior_std):
    """All (N, D). Means: within +-4. std: 1e-4 to 4. prior_std: 0.25 to 4. A VAE's KL term, per element."""
    spread = (std / prior_std) ** 2
    shift = ((mean - prior_mean) / prior_std) ** 2
    return ((spread - spread.log() - 1 + shift) / 2).mean()


def normal_kl_fixed(mean, std, prior_mean, prior_std):
    """All (N, D). Means: within +-4. std: 1e-4 to 4. prior_std: 0.25 to 4. A VAE's KL term, per element."""
    log_spread = 2 * (std.double() / prior_std.double()).log()
    shift = ((mean.double() - prior_mean.double()) / prior_std.double()) ** 2
    return ((log_spread.expm1() - log_spread + shift) / 2).mean().to(mean.dtype)


def ssim(pred, target, c1=1e-4, c2=9e-4):
    """Both (N, H, W), H and W at least 3: from 0 to 255. 1 - SSIM over uniform 3 by 3 windows."""

    def blur(image):
        return F.avg_pool2d(image[:, None], 3, stride=1)

    mean_p, mean_t = blur(pred), blur(target)
    var_p, var_t = blur(pred * pred) - mean_p**2, blur(target * target) - mean_t**2
    cov = blur(pred * target) - mean_p * mean_t
    light = (2 * mean_p * mean_t + c1) / (mean_p**2 + mean_t**2 + c1)
    return (1 - light * (2 * cov + c2) / (var_p + var_t + c2)).mean()


def ssim_fixed(pred, target, c1=1e-4, c2=9e-4):
    """Both (N, H, W), H and W at least 3: from 0 to 255. 1 - SSIM over uniform 3 by 3 windows."""

    def moments(image):
        windows = F.unfold(image[:, None], 3)
        rest = windows - windows[:, :1]
        return windows.mean(1), (rest - rest.mean(1, keepdim=True)).square().mean(1)

    p, t = pred.double(), target.double()
    (mean_p, var_p), (mean_t, var_t), (mean_gap, var_gap) = moments(p), moments(t), moments(p - t)
    light = mean_gap**2 / (mean_p**2 + mean_t**2 + c1)
    texture = var_gap / (var_p + var_t + c2)
    return (light + texture * (1 - light)).mean().to(pred.dtype)


def jensen_shannon(student_logits, teacher_logits):
    """Both (N, C): within +-1e4."""
    log_s, log_t = student_logits.log_softmax(-1), teacher_logits.log_softmax(-1)
    s, t = log_s.exp(), log_t.exp()
    mixture = (s + t) / 2
    return ((s * log_s + t * log_t) / 2 - mixture * mixture.log()).sum(-1).mean()


def jensen_shannon_fixed(student_logits, teacher_logits):
    """Both (N, C): within +-1e4."""
    log_s, log_t = _log_softmax(student_logits.double()), _log_softmax(teacher_logits.double())
    half = (log_s - log_t) / 2
    tail = (-2 * half.abs()).exp()
    near = half * half.tanh() - _log_cosh(half)
    slack = tail.log1p() + 2 * half.abs() * tail / (1 + tail)
    mixture = (log_s.exp() + log_t.exp()) / 2
    from_zero = (mixture * torch.where(half.abs() < 1, near, LOG2 - slack)).sum(-1)
    from_log2 = LOG2 - (mixture * torch.where(half.abs() < 1, LOG2 - near, slack)).sum(-1)
    return torch.where(from_zero < LOG2 / 2, from_zero, from_log2).mean().to(student_logits.dtype)


def ppo_clip(log_probs, old_log_probs, advantages, clip=0.2, dual_clip=3.0):
    """All (N,). Log-probabilities: -1e3 to 0. advantages: within +-100. PPO's dual-clip objective."""
    ratio = (log_probs - old_log_probs).exp()
    gain = torch.minimum(ratio * advantages, ratio.clamp(1 - clip, 1 + clip) * advantages)
    return -torch.where(advantages < 0, torch.maximum(gain, dual_clip * advantages), gain).mean()


def ppo_clip_fixed(log_probs, old_log_probs, advantages, clip=0.2, dual_clip=3.0):
    """All (N,). Log-probabilities: -1e3 to 0. advantages: within +-100. PPO's dual-clip objective."""
    log_ratio = log_probs.double() - old_log_probs.double()
    good = log_ratio.clamp(max=math.log1p(clip))
    bad = log_ratio.clamp(math.log1p(-clip), math.log(dual_clip))
    return -(torch.where(advantages < 0, bad, good).exp() * advantages.double()).mean().to(log_probs.dtype)


def mixture_density(mix_logits, means, stds, target):
    """mix_logits (N, K), means (N, K, D), target (N, D): within +-100. stds (N, K, D): 0.01 to 100."""
    z = (target[:, None] - means) / stds
    density = ((-z * z / 2).exp() / (stds * math.sqrt(2 * math.pi))).prod(-1)
    return -(mix_logits.softmax(-1) * density).sum(-1).log().mean()


def mixture_density_fixed(mix_logits, means, stds, target):
    """mix_logits (N, K), means (N, K, D), target (N, D): within +-100. stds (N, K, D): 0.01 to 100."""
    z = (target.double()[:, None] - means.double()) / stds.double()
    log_density = (-z * z / 2 - stds.double().log() - HALF_LOG_2PI).sum(-1)
    top = log_density.amax(-1, keepdim=True).detach()
    rest = (_log_softmax(mix_logits.double()) + (log_density - top)).logsumexp(-1)
    return -(top[:, 0] + rest).mean().to(means.dtype)


def supcon(features, labels, temperature=0.07):
    """features (N, D), N at least 2: within +-100. labels (N,) int64. An anchor with no positive adds 0."""
    others = ~torch.eye(len(labels), dtype=torch.bool, device=labels.device)
    positives = (labels[:, None] == labels) & others
    scores = features @ features.T / temperature
    scores = scores - scores.amax(-1, keepdim=True).detach()
    logp = scores - (scores.exp() * others).sum(-1, keepdim=True).log()
    return -((logp * positives).sum(-1) / positives.sum(-1).clamp(min=1)).mean()


def supcon_fixed(features, labels, temperature=0.07):
    """features (N, D), N at least 2: within +-100. labels (N,) int64. An anchor with no positive adds 0."""
    others = ~torch.eye(len(labels), dtype=torch.bool, device=labels.device)
    positives = (labels[:, None] == labels) & others
    x = features.double()
    logp = _log_softmax(torch.where(others, x @ x.T / temperature, -torch.inf))
    return -(torch.where(positives, logp, 0.0).sum(-1) / positives.sum(-1).clamp(min=1)).mean().to(features.dtype)


def cosine_distance(pred, target, floor=1e-3):
    """Both (N, D), D up to about 1024: within +-100. Each squared norm is floored."""
    size_p, size_t = pred.square().sum(-1).clamp(min=floor), target.square().sum(-1).clamp(min=floor)
    return (1 - (pred * target).sum(-1) / (size_p * size_t).sqrt()).mean()


def cosine_distance_fixed(pred, target, floor=1e-3):
    """Both (N, D), D up to about 1024: within +-100. Each squared norm is floored."""
    (u, short_u), (v, short_v) = _unit(pred.double(), floor), _unit(target.double(), floor)
    return (((u - v).square().sum(-1) + short_u + short_v) / 2).mean().to(pred.dtype)


def poisson_nll(rate, counts):
    """Both (N,). rate: 1e-30 to 1e4, or from 0 where the count is 0. counts int64: 0 to 1000."""
    k = counts.to(rate.dtype)
    return (rate - k * rate.log() + torch.lgamma(k + 1)).mean()


def poisson_nll_fixed(rate, counts):
    """Both (N,). rate: 1e-30 to 1e4, or from 0 where the count is 0. counts int64: 0 to 1000."""
    r, k = rate.double(), counts.double()
    return (r - k * torch.where(counts > 0, r, 1.0).log() + torch.lgamma(k + 1)).mean().to(rate.dtype)


def entropy_bonus(logits):
    """logits (N, C): within +-1e4, or -inf in all but one entry of a row. Minus the mean entropy."""
    logp = logits.log_softmax(-1)
    return (logp.exp() * logp).sum(-1).mean()


def entropy_bonus_fixed(logits):
    """logits (N, C): within +-1e4, or -inf in all but one entry of a row. Minus the mean entropy."""
    logp = _log_softmax(logits.double())
    return (logp.exp() * torch.where(logp == -torch.inf, 0.0, logp)).sum(-1).mean().to(logits.dtype)


def gram_style(features, style_features):
    """Both (N, C, H, W): activations from 0 to 15. H and W go up to about 256."""

    def gram(maps):
        rows = maps.flatten(2)
        return rows @ rows.transpose(1, 2) / (rows.shape[1] * rows.shape[2])

    return (gram(features) - gram(style_features)).square().mean()


def gram_style_fixed(features, style_features):
    """Both (N, C, H, W): activations from 0 to 15. H and W go up to about 256."""
    a, b = features.double().flatten(2), style_features.double().flatten(2)
    gap = ((a - b) @ a.transpose(1, 2) + b @ (a - b).transpose(1, 2)) / (a.shape[1] * a.shape[2])
    return gap.square().mean().to(features.dtype)
