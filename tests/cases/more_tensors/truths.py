"""The mathematics of each loss in losses.py, at mpmath's working precision.

Arguments are NumPy object arrays of mpf, or int arrays for int64 arguments. Constants are the same
doubles as the defaults in losses.py.
"""

import mpmath as mp
import numpy as np

ZERO = mp.mpf(0)


def _mean(values):
    values = list(values)
    return mp.fsum(values) / len(values)


def _dot(a, b):
    return mp.fsum(x * y for x, y in zip(a, b))


def _log_softmax(row):
    top = max(range(len(row)), key=lambda i: row[i])
    z = [x - row[top] for x in row]
    rest = mp.log1p(mp.fsum(mp.exp(x) for i, x in enumerate(z) if i != top))
    return [x - rest for x in z]


def _cosine(a, b, floor):
    return _dot(a, b) / mp.sqrt(max(_dot(a, a), mp.mpf(floor)) * max(_dot(b, b), mp.mpf(floor)))


def contrastive(left, right, same):
    sizes = [_dot(row, row) for row in left - right]
    return _mean(y * s + (1 - y) * max(ZERO, 1 - mp.sqrt(s)) ** 2 for s, y in zip(sizes, same)) / 2


def ciou(pred_boxes, target_boxes):
    terms = []
    for p, t in zip(pred_boxes, target_boxes):
        overlap, diagonal, shift = mp.mpf(1), ZERO, ZERO
        for i in (0, 1):
            lows, highs = [b[i] - b[i + 2] / 2 for b in (p, t)], [b[i] + b[i + 2] / 2 for b in (p, t)]
            overlap *= max(ZERO, min(highs) - max(lows))
            diagonal += (max(highs) - min(lows)) ** 2
            shift += (p[i] - t[i]) ** 2
        miss = 1 - overlap / (p[2] * p[3] + t[2] * t[3] - overlap)
        aspect = (2 / mp.pi * (mp.atan2(t[2], t[3]) - mp.atan2(p[2], p[3]))) ** 2
        terms.append(miss + shift / diagonal + (aspect**2 / (miss + aspect) if aspect else ZERO))
    return _mean(terms)


def arcface(embeddings, weight, labels):
    terms = []
    for row, label in zip(embeddings, map(int, labels)):
        cosines = [_cosine(row, w, 1e-24) for w in weight]
        cosines[label] = mp.cos(mp.acos(max(-1, min(1, cosines[label]))) + mp.mpf(0.5))
        terms.append(-_log_softmax([30 * c for c in cosines])[label])
    return _mean(terms)


def log_cosh(pred, target):
    return _mean(mp.log1p(2 * mp.sinh(e / 2) ** 2) for e in (pred - target).flat)


def negative_binomial(mean, theta, counts):
    return -_mean(
        mp.loggamma(k + r) - mp.loggamma(r) - mp.loggamma(k + 1) - r * mp.log1p(m / r) - k * mp.log1p(r / m)
        for m, r, k in zip(mean.flat, theta.flat, map(int, counts.flat))
    )


def normal_kl(mean, std, prior_mean, prior_std):
    return _mean(
        mp.log(t / s) + (s * s - t * t + (m - n) ** 2) / (2 * t * t)
        for m, s, n, t in zip(mean.flat, std.flat, prior_mean.flat, prior_std.flat)
    )


def ssim(pred, target):
    c1, c2, terms = mp.mpf(1e-4), mp.mpf(9e-4), []
    count, height, width = pred.shape
    for n, i, j in np.ndindex(count, height - 2, width - 2):
        p, t = (list(image[n, i : i + 3, j : j + 3].flat) for image in (pred, target))
        a, b = _mean(p), _mean(t)
        p, t = [x - a for x in p], [x - b for x in t]
        light = (2 * a * b + c1) / (a * a + b * b + c1)
        terms.append(1 - light * (2 * _dot(p, t) / 9 + c2) / ((_dot(p, p) + _dot(t, t)) / 9 + c2))
    return _mean(terms)


def jensen_shannon(student_logits, teacher_logits):
    def term(a, b):
        s, t = mp.exp(a), mp.exp(b)
        return (s * mp.log(2 * s / (s + t)) + t * mp.log(2 * t / (s + t))) / 2

    return _mean(mp.fsum(map(term, _log_softmax(s), _log_softmax(t))) for s, t in zip(student_logits, teacher_logits))


def ppo_clip(log_probs, old_log_probs, advantages):
    clip, terms = mp.mpf(0.2), []
    for log_ratio, a in zip((log_probs - old_log_probs).flat, advantages.flat):
        ratio = mp.exp(log_ratio)
        gain = min(ratio * a, max(1 - clip, min(1 + clip, ratio)) * a)
        terms.append(max(gain, 3 * a) if a < 0 else gain)
    return -_mean(terms)


def mixture_density(mix_logits, means, stds, target):
    terms = []
    for logits, centres, widths, point in zip(mix_logits, means, stds, target):
        densities = [mp.fprod(map(mp.npdf, point, m, s)) for m, s in zip(centres, widths)]
        terms.append(-mp.log(_dot(map(mp.exp, _log_softmax(logits)), densities)))
    return _mean(terms)


def supcon(features, labels):
    terms = []
    for i, row in enumerate(features):
        others = [j for j in range(len(features)) if j != i]
        logp = _log_softmax([_dot(row, features[j]) / mp.mpf(0.07) for j in others])
        picked = [x for x, j in zip(logp, others) if labels[j] == labels[i]]
        terms.append(-_mean(picked) if picked else ZERO)
    return _mean(terms)


def cosine_distance(pred, target):
    return _mean(1 - _cosine(p, t, 1e-3) for p, t in zip(pred, target))


def poisson_nll(rate, counts):
    return _mean(r - k * mp.log(r) + mp.loggamma(k + 1) if k else r for r, k in zip(rate.flat, map(int, counts.flat)))


def entropy_bonus(logits):
    return _mean(mp.fsum(mp.exp(x) * x for x in _log_softmax(row) if x != -mp.inf) for row in logits)


def gram_style(features, style_features):
    count, channels = features.shape[:2]
    a, b = features.reshape(count, channels, -1), style_features.reshape(count, channels, -1)
    return _mean(
        ((_dot(a[n, i], a[n, j]) - _dot(b[n, i], b[n, j])) / a[n].size) ** 2
        for n, i, j in np.ndindex(count, channels, channels)
    )
