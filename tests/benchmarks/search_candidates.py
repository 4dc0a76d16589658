"""float32 losses for the search-quality benchmark, each with the label at which it is measured."""

import numpy as np
import scipy


def tf_formula(x, z):
    return np.maximum(x, 0) - x * z + np.log1p(np.exp(-np.abs(x)))


def naive(x, z):
    s = 1 / (1 + np.exp(-x))
    return -z * np.log(s) - (1 - z) * np.log(1 - s)


def shifted_log(x, z):
    return x - x * z + np.log(1 + np.exp(-x))


def two_logaddexps(x, z):
    return z * np.logaddexp(0, -x) + (1 - z) * np.logaddexp(0, x)


def early_tail(x, z):
    """Switches to the tail's first term a little too soon."""
    tail = np.exp(-np.abs(x))
    return np.where(x > 0, 1 - z, z) * np.abs(x) + np.where(np.abs(x) > 13.3, tail, np.log1p(tail))


def tanh_sigmoid(x, z):
    p = 0.5 + 0.5 * np.tanh(x / 2)
    return -z * np.log(p) - (1 - z) * np.log1p(-p)


def base_two(x, z):
    tail = np.exp2(-np.abs(x) * np.float32(1.442695))
    return np.where(x > 0, 1 - z, z) * np.abs(x) + np.log1p(tail)


def max_shift(x, z):
    shift = np.maximum(-x, 0)
    return (1 - z) * x + shift + np.log(np.exp(-shift) + np.exp(-x - shift))


def series_near_zero(x, z):
    series = np.float32(np.log(2)) + x * (0.5 - z) + x * x / 8
    return np.where(np.abs(x) < 0.17, series, two_logaddexps(x, z))


def kahan_log1p(x, z):
    tail = np.exp(-np.abs(x))
    total = 1 + tail
    bend = np.where(total == 1, tail, np.log(total) * (tail / (total - 1)))
    return np.where(x > 0, 1 - z, z) * np.abs(x) + bend


def atanh_form(x, z):
    tail = np.exp(-np.abs(x))
    return np.maximum(x, 0) - x * z + 2 * np.arctanh(tail / (2 + tail))


def log_of_powers(x, z):
    return np.log((1 + np.exp(x)) ** (1 - z) * (1 + np.exp(-x)) ** z)


def signed_margins(x, z):
    """As a model with labels of -1 and 1 has it, once for each class."""

    def loss(margin):
        return np.where(margin > 0, np.log1p(np.exp(-margin)), np.log1p(np.exp(margin)) - margin)

    return z * loss(x) + (1 - z) * loss(-x)


def cut_off_at_twenty(x, z):
    tail = np.exp(-x)
    at_one = np.where(x > 20, tail, np.where(x < -20, -x, np.log1p(tail)))
    return at_one + (1 - z) * x


def clipped_probability(x, z):
    p = np.clip(scipy.special.expit(x), 1e-7, 1 - 1e-7)
    return -(z * np.log(p) + (1 - z) * np.log(1 - p))


def epsilon_inside(x, z):
    p = 1 / (1 + np.exp(-x))
    return -z * np.log(p + 1e-12) - (1 - z) * np.log(1 - p + 1e-12)


def log_sum_exp_of_a_pair(x, z):
    scores = np.stack([(1 - z) * x, -z * x])
    top = scores.max(axis=0)
    return top + np.log(np.exp(scores - top).sum(axis=0))


def log_probabilities_by_mask(x, z):
    log_p, above = np.empty_like(x), x >= 0
    log_p[above] = np.log(scipy.special.expit(x[above]))
    log_p[~above] = x[~above] + np.log(scipy.special.expit(-x[~above]))
    return -z * log_p - (1 - z) * (log_p - x)


def log1p_of_expit(x, z):
    return np.where(x > 0, 1 - z, z) * np.abs(x) - np.log1p(-scipy.special.expit(-np.abs(x)))


def tempered_softplus(x, z):
    """A softplus with a sharpness of 1.5, of the logits over 1.5."""
    size = np.abs(x) / 1.5
    softplus = np.maximum(x, 0) / 1.5 + np.log1p(np.exp(-1.5 * size)) / 1.5
    return 1.5 * softplus - z * x


def normalised_odds(x, z):
    up, down = np.exp(np.clip(x / 2, -40, 40)), np.exp(np.clip(-x / 2, -40, 40))
    loss = np.log(up + down) - z * np.log(up) - (1 - z) * np.log(down)
    return np.where(np.abs(x) < 8, loss, np.logaddexp(-z * x, (1 - z) * x))


def ratio_to_one_half(x, z):
    tail = np.exp(-np.abs(x))
    return np.maximum(x, 0) - z * x + (np.float32(np.log(2)) - np.log(2 / (1 + tail)))


def odd_series(x, z):
    """log1p as a series in u = t / (2 + t)."""
    tail = np.exp(-np.abs(x))
    u = tail / (2 + tail)
    series = sum((u * u) ** k / (2 * k + 1) for k in range(7, 0, -1)) + 1
    return np.where(x > 0, 1 - z, z) * np.abs(x) + 2 * u * series


def one_newton_step(x, z):
    tail = np.exp(-np.abs(x))
    guess = np.log(1 + tail)
    return np.where(x > 0, 1 - z, z) * np.abs(x) + (guess - (np.expm1(guess) - tail) / (1 + tail))


def scipy_pair(x, z):
    return -z * scipy.special.log_expit(x) - (1 - z) * scipy.special.log_expit(-x)


CANDIDATES = [
    (tf_formula, 1),
    (tf_formula, 0.999),
    (naive, 1),
    (shifted_log, 0),
    (two_logaddexps, 0.3),
    (early_tail, 0),
    (tanh_sigmoid, 0),
    (base_two, 1),
    (max_shift, 1),
    (series_near_zero, 0),
    (kahan_log1p, 0),
    (atanh_form, 0.9),
    (log_of_powers, 0.5),
    (signed_margins, 0.85),
    (cut_off_at_twenty, 1),
    (clipped_probability, 0),
    (epsilon_inside, 0.1),
    (log_sum_exp_of_a_pair, 0.4),
    (log_probabilities_by_mask, 0.7),
    (log1p_of_expit, 0),
    (tempered_softplus, 0.25),
    (normalised_odds, 0.55),
    (ratio_to_one_half, 0.3),
    (odd_series, 1),
    (one_newton_step, 0.15),
    (scipy_pair, 0.6),
]
