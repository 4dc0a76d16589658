"""float32 losses for the search-quality benchmark, each with the label at which it is measured."""

import numpy as np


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


TUNING = [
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
]


# Also used in tuning. Most are accurate forms, where very few inputs reach 95% of the maximum.


def _straight_part(x, z):
    return np.where(x > 0, 1 - z, z) * np.abs(x)


def log1p_of_sigmoid(x, z):
    tail = np.exp(-np.abs(x))
    return _straight_part(x, z) - np.log1p(-tail / (1 + tail))


def root_squared(x, z):
    root = np.exp(-np.abs(x) / 2)
    return _straight_part(x, z) + np.log1p(root * root)


def reciprocal(x, z):
    size = np.abs(x)
    return _straight_part(x, z) + np.where(size < 88, np.log1p(1 / np.exp(size)), np.exp(-size))


def corrected_log(x, z):
    tail = np.exp(-np.abs(x))
    total = 1 + tail
    return _straight_part(x, z) + (np.log(total) - ((total - 1) - tail) / total)


def asinh_form(x, z):
    tail = np.exp(-np.abs(x))
    return _straight_part(x, z) + np.arcsinh(tail * (1 + tail / 2) / (1 + tail))


def indicator_form(x, z):
    positive = (x >= 0).astype(x.dtype)
    return np.log(1 + np.exp(x - 2 * x * positive)) - x * (z - positive)


def two_softplus(x, z):
    bend = np.log1p(np.exp(-np.abs(x)))
    return z * (np.maximum(-x, 0) + bend) + (1 - z) * (np.maximum(x, 0) + bend)


def decimal_logarithm(x, z):
    return _straight_part(x, z) + np.float32(np.log(10)) * np.log10(1 + np.exp(-np.abs(x)))


def two_class_softmax(x, z):
    top = np.abs(x) / 2
    log_total = top + np.log(np.exp(x / 2 - top) + np.exp(-x / 2 - top))
    return log_total - z * x / 2 + (1 - z) * x / 2


def smoothed_probability(x, z):
    p = 1e-6 + (1 - 2e-6) / (1 + np.exp(-x))
    return -z * np.log(p) - (1 - z) * np.log(1 - p)


def likelihood_first(x, z):
    p = 1 / (1 + np.exp(-x))
    return -np.log(p**z * (1 - p) ** (1 - z))


def both_sigmoids(x, z):
    return -z * np.log(1 / (1 + np.exp(-x))) - (1 - z) * np.log(1 / (1 + np.exp(x)))


def relu_of_negative(x, z):
    return np.maximum(-x, 0) + np.log1p(np.exp(-np.abs(x))) + x - z * x


def centred(x, z):
    return np.abs(x) / 2 + (0.5 - z) * x + np.log1p(np.exp(-np.abs(x)))


def capped_exponent(x, z):
    margin = (1 - 2 * z) * x
    return np.log1p(np.exp(np.minimum(margin, 30))) + np.maximum(margin - 30, 0)


def tanh_tail(x, z):
    return _straight_part(x, z) - np.log1p((np.tanh(np.abs(x) / 2) - 1) / 2)


def odds_of_expm1(x, z):
    size = np.abs(x)
    return _straight_part(x, z) + np.where(
        size < 80, np.log1p(1 / (1 + np.expm1(size))), np.exp(-size)
    )


def hypot_form(x, z):
    return _straight_part(x, z) + 2 * np.log(np.hypot(1, np.exp(-np.abs(x) / 2)))


def interpolated(x, z):
    at_zero, at_one = np.logaddexp(0, x), np.logaddexp(0, -x)
    return at_zero + z * (at_one - at_zero)


def quartic_near_zero(x, z):
    series = np.float32(np.log(2)) + x * (0.5 - z) + x * x * (0.125 - x * x / 192)
    return np.where(np.abs(x) < 0.4, series, tf_formula(x, z))


def logaddexp_of_products(x, z):
    return np.logaddexp(-z * x, (1 - z) * x)


def log_cosh(x, z):
    return np.where(np.abs(x) < 20, np.log(2 * np.cosh(x / 2)), np.abs(x) / 2) + (0.5 - z) * x


def sum_of_exponentials(x, z):
    total = np.exp(-z * x) + np.exp((1 - z) * x)
    return np.where(np.abs(x) < 60, np.log(total), _straight_part(x, z))


def softplus_less_product(x, z):
    return np.where(x > 0, x + np.log1p(np.exp(-x)), np.log1p(np.exp(x))) - z * x


def four_pieces(x, z):
    pieces = [np.exp(x), np.log1p(np.exp(x)), x + np.exp(-x)]
    return np.select([x <= -12, x <= 6, x <= 14], pieces, x) - z * x


def weighted_form(x, z):
    return (1 - z) * x + (np.log1p(np.exp(-np.abs(x))) + np.maximum(-x, 0))


def from_odds(x, z):
    odds = np.exp(x)
    p = odds / (1 + odds)
    return -z * np.log(p) - (1 - z) * np.log1p(-p)


def two_log1ps(x, z):
    return z * np.log1p(np.exp(-x)) + (1 - z) * np.log1p(np.exp(x))


def pade_tail(x, z):
    tail = np.exp(-np.abs(x))
    rational = tail * (6 + tail) / (6 + 4 * tail)
    return _straight_part(x, z) + np.where(tail < 0.02, rational, np.log1p(tail))


def fourth_power(x, z):
    return _straight_part(x, z) + np.log1p(np.square(np.square(np.exp(-np.abs(x) / 4))))


def half_precision_logits(x, z):
    tail = np.exp(-np.abs(x).astype(np.float16).astype(x.dtype))
    return _straight_part(x, z) + np.log1p(tail)


def divergence_and_entropy(x, z):
    p, q = 1 / (1 + np.exp(-x)), 1 / (1 + np.exp(x))
    entropy = -z * np.log(z) - (1 - z) * np.log(1 - z)
    return z * np.log(z / p) + (1 - z) * np.log((1 - z) / q) + entropy


def in_bits(x, z):
    return np.logaddexp2(0, x * np.float32(np.log2(np.e))) * np.float32(np.log(2)) - z * x


def double_after_exp(x, z):
    tail = np.exp(-np.abs(x)).astype(np.float64)
    return (_straight_part(x.astype(np.float64), z) + np.log1p(tail)).astype(x.dtype)


def two_halves(x, z):
    total = np.exp(x / 2) + np.exp(-x / 2)
    return np.where(np.abs(x) < 60, np.log(total), np.abs(x) / 2) + (0.5 - z) * x


def cubed_root(x, z):
    return _straight_part(x, z) + np.log1p(np.exp(-np.abs(x) / 3) ** 3)


def log_of_complement(x, z):
    tail = np.exp(-np.abs(x))
    return _straight_part(x, z) - np.log(1 - tail / (1 + tail))


def log_of_tanh(x, z):
    return _straight_part(x, z) + np.float32(np.log(2)) - np.log(1 + np.tanh(np.abs(x) / 2))


def there_and_back(x, z):
    at_one = np.logaddexp(0, -x)
    loss = -z * np.log(np.exp(-at_one)) + (1 - z) * (x + at_one)
    return np.where(np.abs(x) < 80, loss, _straight_part(x, z))


def torch_sigmoids(x, z):
    import torch

    x, z = torch.from_numpy(x), torch.from_numpy(z)
    loss = -z * torch.log(torch.sigmoid(x)) - (1 - z) * torch.log(torch.sigmoid(-x))
    return torch.where(x.abs() < 80, loss, x.clamp(min=0) - x * z).numpy()


NEEDLES = [
    (log1p_of_sigmoid, 0),
    (root_squared, 1),
    (root_squared, 0.7),
    (reciprocal, 0),
    (corrected_log, 1),
    (asinh_form, 0),
    (asinh_form, 0.05),
    (indicator_form, 0.25),
    (two_softplus, 0.1),
    (decimal_logarithm, 0.1),
    (two_class_softmax, 0.75),
    (smoothed_probability, 1),
    (likelihood_first, 0.4),
    (both_sigmoids, 0.6),
    (relu_of_negative, 0.15),
    (centred, 0.7),
    (capped_exponent, 0),
    (tanh_tail, 1),
    (odds_of_expm1, 1),
    (hypot_form, 0.025),
    (interpolated, 0.9),
    (quartic_near_zero, 1),
    (logaddexp_of_products, 0.35),
    (log_cosh, 0.4),
    (sum_of_exponentials, 0.3),
    (softplus_less_product, 0.2),
    (four_pieces, 0),
    (weighted_form, 0.65),
    (from_odds, 0.8),
    (two_log1ps, 0.35),
    (pade_tail, 1),
    (fourth_power, 0),
    (half_precision_logits, 1),
    (divergence_and_entropy, 0.3),
    (in_bits, 0.45),
    (double_after_exp, 0.1),
    (hypot_form, 0.45),
    (log_of_powers, 0.3),
    (log_cosh, 0.65),
    (log1p_of_sigmoid, 0.4),
    (two_halves, 0.3),
    (cubed_root, 0.8),
    (log_of_complement, 0.75),
    (log_of_tanh, 0.45),
]
UNSOLVED = [(there_and_back, 0.45), (torch_sigmoids, 0.65)]
"""Their errors follow functions that the search does not watch."""
