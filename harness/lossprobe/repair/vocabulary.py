"""What the array libraries' functions mean, going by their names.

A wrong guess does no harm: a patch is shown only once it is proven to be the same function.
"""

from collections.abc import Mapping, Sequence

from lossprobe.repair.terms import Term, filled, literal, parsed

LIBRARIES = ("torch", "jax", "numpy", "tensorflow", "keras", "scipy", "math", "mlx")
MOVES = (
    *("gather", "take_along_axis", "take_along_dim", "index_select", "masked_select", "take"),
    *("view", "reshape", "flatten", "ravel", "squeeze", "unsqueeze", "expand_dims", "contiguous"),
    *("transpose", "permute", "diagonal", "diag_part", "gather_nd", "boolean_mask"),
)
"""They only pick or rearrange the entries of their first argument."""

_UNARY = "exp log log1p expm1 sqrt abs tanh cosh sinh cos sin sigmoid softplus arctanh arccos"
_TABLE = {
    **{name: ("x", f"{name}(x)") for name in _UNARY.split()},
    "expit": ("x", "sigmoid(x)"),
    "logsigmoid log_sigmoid log_expit": ("x", "-softplus(-x)"),
    "atanh": ("x", "arctanh(x)"),
    "acos": ("x", "arccos(x)"),
    "absolute fabs": ("x", "abs(x)"),
    "log2": ("x", "log(x) / 0.6931471805599453"),
    "log10": ("x", "log(x) / 2.302585092994046"),
    "neg negative": ("x", "-x"),
    "square": ("x", "x ** 2"),
    "reciprocal": ("x", "1 / x"),
    "relu": ("x", "maximum(x, 0)"),
    "add": ("x other", "x + other"),
    "sub subtract": ("x other", "x - other"),
    "mul multiply": ("x other", "x * other"),
    "div divide true_divide": ("x other", "x / other"),
    "pow power": ("x exponent", "x ** exponent"),
    "maximum": ("x other", "maximum(x, other)"),
    "minimum": ("x other", "minimum(x, other)"),
    "clamp_min": ("x min", "maximum(x, min)"),
    "clamp_max": ("x max", "minimum(x, max)"),
    "clamp clip clip_by_value": ("x min? max?", "minimum(maximum(x, min), max)"),
    "logaddexp": ("x other", "logaddexp(x, other)"),
    "xlogy": ("x other", "xlogy(x, other)"),
    "where": ("condition x other", "where(condition, x, other)"),
    "norm vector_norm": ("x axis? keepdims?", "sqrt(sum(x ** 2, axis, keepdims))"),
    "softmax": ("x axis?", "softmax(x, axis)"),
    "log_softmax": ("x axis?", "log_softmax(x, axis)"),
    **{
        f"{name} reduce_{name}": ("x axis? keepdims?", f"{name}(x, axis, keepdims)")
        for name in ("sum", "mean", "prod", "logsumexp")
    },
}
_MEANINGS = {name: entry for names, entry in _TABLE.items() for name in names.split()}
_KEYWORDS = {"dim": "axis", "keepdim": "keepdims", "input": "x", "a_min": "min", "a_max": "max"}
_KEYWORDS |= {"clip_value_min": "min", "clip_value_max": "max"}
_KERNELS = ("binary_cross_entropy", "kl_div")
_MAKES_ONES = {"ones_like": 1, "zeros_like": 0}


def meaning_of(name: str, given: Sequence[Term], keywords: Mapping[str, Term]) -> Term | None:
    """Of a call, with a method's object as its first argument."""
    if name in _MAKES_ONES:
        return literal(_MAKES_ONES[name])
    if name in _KERNELS and len(given) >= 2 and "log_target" not in keywords:
        names = (*[""] * len(given[2:]), *keywords)
        return Term(name, (*given[:2], Term("keywords", (*given[2:], *keywords.values()), names)))
    if name not in _MEANINGS:
        return None
    parameters, text = _MEANINGS[name]
    order = [parameter.rstrip("?") for parameter in parameters.split()]
    values = dict(zip(order, given, strict=False))
    values |= {_KEYWORDS.get(keyword, keyword): value for keyword, value in keywords.items()}
    needed = {parameter for parameter in parameters.split() if parameter[-1] != "?"}
    if len(given) > len(order) or not needed <= values.keys() <= {*order}:
        return None
    axis = literal(-1 if name.endswith("softmax") else None)
    defaults = {
        "axis": axis,
        "keepdims": literal(False),
        "min": literal(None),
        "max": literal(None),
    }
    return _without_absent_bounds(filled(parsed(text), defaults | values))


def _without_absent_bounds(term: Term) -> Term:
    if term.operation not in ("maximum", "minimum"):
        return term
    inner, bound = _without_absent_bounds(term.arguments[0]), term.arguments[1]
    return inner if bound.key == literal(None).key else term.with_arguments([inner, bound])
