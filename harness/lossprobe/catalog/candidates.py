"""The names that lossprobe ships. A built-in's name, with underscores, is its function's name."""

_PAIR = {
    "naive": "the definition, as written",
    "stable": "the form to use",
}
BUILT_INS = {
    "bce-logits": {
        "naive": "-z*log(s) - (1-z)*log(1-s), with s = sigmoid(x)",
        "tf-step1": "z*-log(1/(1+exp(-x))) + (1-z)*-log(exp(-x)/(1+exp(-x)))",
        "tf-step2": "z*log(1+exp(-x)) + (1-z)*(-log(exp(-x)) + log(1+exp(-x)))",
        "tf-step3": "z*log(1+exp(-x)) + (1-z)*(x + log(1+exp(-x)))",
        "tf-step4": "(1-z)*x + log(1+exp(-x))",
        "tf-step5": "x - x*z + log(1+exp(-x))",
        "tf-formula": "max(x,0) - x*z + log1p(exp(-|x|))",
        "likelihood": "-log(s^z * (1-s)^(1-z))",
        "clipped": "naive, with s clipped to [1e-7, 1-1e-7]",
        "logaddexp": "logaddexp(0,x) - x*z",
        "stable": "log1p(exp(-|x|)) + |x| * (1-z if x>0 else z); the form to use",
        "likelihood-product": "-log of the product of a batch's likelihoods",
        "log-sum": "the sum of a batch's stable losses",
    },
    "bce-probs": _PAIR,
    "sigmoid": _PAIR,
    "log-sigmoid": _PAIR,
    "softplus": _PAIR,
    "focal": _PAIR,
    "softmax-ce": _PAIR,
    "cross-entropy": _PAIR,
}
BATCH_BUILT_INS = ("likelihood-product", "log-sum")
"""Called an element at a time, so `compare` runs them only when they are named."""
WEIGHTED_BUILT_INS = ("naive", "stable")
"""The ones that take a pos_weight."""

LIBRARY_PACKAGES = {
    "torch": "torch",
    "tensorflow": "tensorflow",
    "keras": "keras",
    "optax": "optax",
    "mlx": "mlx[cpu]",
    "sklearn": "scikit-learn",
    "scipy": "scipy",
    "statsmodels": "statsmodels",
}


HARD_LABELS_ONLY = {("mlx", "bce-logits"), ("mlx", "bce-probs"), ("keras", "focal")}
"""Libraries' losses whose documentation defines them for labels of 0 and 1 alone."""


def is_built_in(name: str) -> bool:
    return any(name in names for names in BUILT_INS.values())


def is_ours(name: str) -> bool:
    """Such a name stands for a different callable for each function."""
    return is_built_in(name) or name in LIBRARY_PACKAGES
