"""Eight textbook formulas, to be written out for any array library."""

FORMULAS = {
    "softplus": "xp.log(1 + xp.exp(x))",
    "bce_at_0": "-xp.log(1 - 1 / (1 + xp.exp(-x)))",
    "bce_at_1": "-xp.log(1 / (1 + xp.exp(-x)))",
    "log1mexp": "xp.log(1 - xp.exp(x))",
    "log_cosh": "xp.log(xp.cosh(x))",
    "squash": "xp.log(1 - xp.tanh(x) ** 2)",
    "linex": "xp.exp(x) - 1 - x",
    "pseudo_huber": "xp.sqrt(1 + x * x) - 1",
}
IMPORTS = {
    "numpy": ("import numpy as np", "np"),
    "torch": ("import torch", "torch"),
    "jax": ("import jax.numpy as jnp", "jnp"),
    "tensorflow": ("import tensorflow as tf", "tf.math"),
}


def written(name, library, folder):
    """The spec of a new file that holds the formula."""
    line, module = IMPORTS[library]
    body = FORMULAS[name].replace("xp.", f"{module}.")
    (folder / f"{name}.py").write_text(f"{line}\n\n\ndef loss(x):\n    return {body}\n")
    return f"{folder}/{name}.py:loss"
