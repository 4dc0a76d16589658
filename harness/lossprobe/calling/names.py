"""What a candidate's name declares."""

import re

from lossprobe.catalog.functions import FUNCTIONS, Function

_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
# Words that say how or where a function is written, and not which it is.
_ASIDES = {
    *("my", "our", "custom", "manual", "simple", "plain", "new", "old", "v", "impl", "reference"),
    *("stable", "safe", "naive", "fused", "loss", "fn", "func", "function", "compute"),
    *("np", "numpy", "torch", "pytorch", "jax", "jnp", "tf", "keras", "mlx", "forward", "call"),
}
_ENTROPY, _ON_LOGITS = "(crossentropy|xent|ce)", "((with|from)?logits?)"
_BINARY = f"(bce|binary{_ENTROPY})"
# Each can mean only that function. A bare `bce` or `cross_entropy` can mean several.
_ONLY = {
    "bce-logits": f"{_BINARY}{_ON_LOGITS}|sigmoid({_BINARY}|{_ENTROPY}){_ON_LOGITS}?",
    "softmax-ce": f"softmax{_ENTROPY}{_ON_LOGITS}?",
    "softplus": "softplus",
    "sigmoid": "sigmoid|expit",
    "log-sigmoid": "log(sigmoid|expit)",
}
_OUTSIDE_THE_CATALOGUE = re.compile(
    "(soft|binary)?(dice|jaccard|iou|tversky|hinge|huber|mse|mae|meansquarederror|brier|logcosh"
    "|silu|swish|gelu|relu|elu|mish|tanh|softsign)"
)


def _core(name: str) -> str:
    """`losses.py:StableBCEWithLogitsLoss.forward` is `bcewithlogits`."""
    parts = reversed(name.rpartition(":")[2].split("."))
    cores = (
        "".join(word for word in map(str.lower, _WORDS.findall(part)) if word not in _ASIDES)
        for part in parts
    )
    return next(filter(None, cores), "")


def only_meaning(name: str) -> Function | None:
    core = _core(name)
    found = next((FUNCTIONS[key] for key in _ONLY if re.fullmatch(_ONLY[key], core)), None)
    # A softplus loss is built from softplus, with any sign or margin.
    built_on = found and not found.labelled and "loss" in name.rpartition(":")[2].lower()
    return None if built_on else found


def means_logits(name: str) -> bool:
    """For a candidate, or for its parameter."""
    return "logit" in name.rpartition(":")[2].lower()


def means_probabilities(parameter: str) -> bool:
    return "prob" in parameter.lower() and "log" not in parameter.lower()


def means_focal(name: str) -> bool:
    """There are many focal losses, but plain cross-entropy is none of them."""
    return bool(re.fullmatch(f"(sigmoid|binary)?focal(bce)?{_ON_LOGITS}?", _core(name)))


def means_no_known_function(name: str) -> bool:
    return bool(_OUTSIDE_THE_CATALOGUE.fullmatch(_core(name)))


def means_divergence(name: str) -> bool:
    return bool(re.search("^kl(d|$)|divergence", _core(name)))


def means_log_likelihood(name: str) -> bool:
    words = " ".join(_WORDS.findall(name.rpartition(":")[2])).lower()
    positive = re.search(r"log ?(lik|prob|p[dm]f)|\b(ll|llf|logp)\b", words)
    return bool(positive) and not re.search(r"\b(neg|minus|nll|loss|cost)", words)
