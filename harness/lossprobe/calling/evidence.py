"""What a loss's own text says that its arguments hold: annotations, docstring and names."""

import contextlib
import inspect
import re
from collections.abc import Container
from inspect import Parameter
from typing import Any, NamedTuple

from lossprobe.calling.binding import Binding
from lossprobe.calling.required import annotation_of
from lossprobe.calling.roles import role_by_name
from lossprobe.catalog.signature import ROLES, Interval

_NUMBER = r"[-+]?\d+\.?\d*(?:e[-+]?\d+)?"
_COUNT = r"(?:-1, |classes=|one_hot\(\w+, |eye\(|\] [=!]= )(\d+)"
_MOST_CLASSES = 1000
_SECTION = r"(?m)^ *(?:Args|Arguments|Parameters|Example|>>>)"
_PHRASES = {
    "log-probs": r"log[- _]?(prob|likelihood|softmax)|logarithm\w* prob|in (the )?log[- ]space",
    "logits": r"\blogit|unnormali[sz]ed|unscaled|raw (scores|outputs?)|log[- ]odds",
    "sign": r"(?<!between )-1`*,? (or|and) `*\+?1|1`* (or|and) `*-1|\{-1, ?\+?1\}",
    "simplex": r"one[- ]?hot|(probability|class|valid|soft|target) distribution"
    r"|distribution over|sums? (up )?to (1|one)",
    "index": r"class ind|indices|integer|class (labels?|ids)|token ids|\[0, ?(C|num_classes)\b",
    "binary": r"(?<!between )\b0(\.0)?`* (or|and) `*1\b|\b1 or 0\b|binary|\{0, ?1\}|\b0 for the",
    "probs": r"probabilit|\[0\.?, ?1\.?\]|\(0, ?1\)|between 0 and 1",
    "positive": r"depth map|non-?negative|(be|strictly) positive|positive (var|real|number|values)",
    "boxes": r"\bboxes\b",
    "embedding": r"embedding",
}
# As torch.distributions and NumPyro print them.
_CONSTRAINTS = {
    r"Boolean": "binary",
    r"OneHot|Simplex": "simplex",
    r"IntegerGreaterThan\(lower_bound=0|Nonnegative(Integer)": "count",
    r"Interval\(lower_bound=0.0, upper_bound=1.0": "probs",
    r"GreaterThan(Eq)?\(lower_bound=0.0|Positive\(": "positive",
    r"Real\(": "real",
}
_FAMILIES = {
    "boxes": r"box|[gdc]_?iou",
    "overlap": r"dice|jaccard|iou|tversky|lovasz|ssim",
    "divergence": r"kl_?(d|$)|kullback|jsd|jensen|divergence|distill",
    "vectors": r"cosine|contrast|triplet|nt_?xent|(^|_)nce($|[^a-z])|(arc|cos)_?face",
    "counts": r"poisson|tweedie|deviance|log(arithmic)?_?error|msle",
    "margin": r"hinge|margin|perceptron",
    "binary": r"^(?!.*(categorical|softmax|multi_?class)).*focal"
    r"|bce|binary|sigmoid|logistic|multi_?label|asymmetric|^log_?loss",
    "classes": r"cross_?entropy|xent|softmax|nll|categorical|perplexity|multi_?class|smoothing",
    "regression": r"m[sa]p?e($|[^a-z])|l[12]|huber|cosh|squared|absolute|quantile|pinball|regress"
    r"|charbonnier|wing|tukey|gaussian",
}
_SWITCHES = {
    "from_logits": (False, "logits", "probs"),
    "log_input": (False, "real", "positive"),
    "log_target": (True, "log-probs", "simplex"),
}
"""Whether each is about the target, and the role that it means when on and when off."""


class Evidence(NamedTuple):
    roles: tuple[str, ...]
    """The likeliest first."""
    bounds: Interval | None = None
    axes: tuple[str, ...] | None = None


class Text:
    """All that can be read of a loss without calling it."""

    def __init__(self, name: str, binding: Binding) -> None:
        function, owner = binding.function, binding.owner
        self._holder = getattr(function, "__wrapped__", None) if binding.built_each_call else None
        instance = not inspect.isroutine(owner)
        parts = [getattr(function, "forward", function), *[type(owner)] * instance]
        # Keras's classes hold the function that says most.
        parts += filter(None, [getattr(owner, "fn", None) if instance else None, self._holder])
        own = (part for part in parts if not _is_generic(part))
        self._docs = [doc for part in own if (doc := inspect.getdoc(part))]
        self._prose = [re.split(_SECTION, doc)[0] for doc in self._docs]
        self._settings = binding.settings()
        self.source = ""
        for part in parts:
            with contextlib.suppress(OSError, TypeError):
                self.source += "" if _is_generic(part) else inspect.getsource(part)
        words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name.rpartition(":")[2]).lower()
        self.family = next((key for key, text in _FAMILIES.items() if re.search(text, words)), "")
        """What the loss's name says that it compares."""
        self._owner = owner

    def counts(self) -> list[int]:
        """Those in its settings, in the shapes of its weights and in its code."""
        sizes: list[object] = []
        for name, value in self._settings.items():
            sizes += [value] if re.search("class|dim|size|feat|vocab|chan|label", name) else []
            sizes += [len(value)] if isinstance(value, list | tuple) else []
        with contextlib.suppress(Exception):
            sizes += [
                size for held in self._owner.state_dict().values() for size in held.shape[::-1]
            ]
        sizes += map(int, re.findall(_COUNT, self.source))
        return [*dict.fromkeys(it for it in sizes if type(it) is int and 1 < it <= _MOST_CLASSES)]

    def of(self, parameter: Parameter, is_target: bool, others: Container[str]) -> Evidence:
        name, annotation = parameter.name, annotation_of(parameter)
        # "Of the same shape as logits" says nothing of what it holds.
        entry = re.sub(r"\w+", lambda word: "" if word[0] in others else word[0], self._entry(name))
        shaped = re.search(r"\[.*, ['\"]([^'\"]*)['\"]\]", annotation)
        named = "binary" if "mask" in name.lower() else role_by_name(name)
        roles = [
            *self._constrained(name),
            *self._switched(is_target),
            *["binary"] * bool(re.match(r"\W*(\w+\.)*Bool", annotation)),
            *filter(None, [named]),
            *_roles_in(entry),
            *["sign"] * (is_target and any(re.search(_PHRASES["sign"], it) for it in self._prose)),
            *_roles_in(self._sentences(name)),
            *["index"] * bool(re.match(r"\W*(\w+\.)*(Int|Long)", annotation)),
        ]
        axes = (*re.findall(r"\w+", shaped[1]),) if shaped else None
        return Evidence((*dict.fromkeys(roles),), _range_in(entry, roles), axes)

    def _constrained(self, name: str) -> list[str]:
        declared = getattr(self._holder, "arg_constraints", None)
        if not isinstance(declared, dict):
            return []
        text = repr(declared.get(name) or getattr(self._holder, "support", None))
        return [role for pattern, role in _CONSTRAINTS.items() if re.search(pattern, text)][:1]

    def _switched(self, is_target: bool) -> list[str]:
        return [
            on if self._settings[name] else off
            for name, (of_target, on, off) in _SWITCHES.items()
            if of_target == is_target and isinstance(self._settings.get(name), bool)
        ]

    def _entry(self, name: str) -> str:
        """In the Google, NumPy or Sphinx style: the line that names it, and those under that."""
        start = rf"(?:[-*] |:param (?:\w+ )?)?[`*]*{name}[`*]*(?: ?\([^\n]*?\))? ?:"
        pattern = rf"(?mi)^( *){start}(.*(?:\n\1 +\S.*)*)"
        return " ".join(match[2] for doc in self._docs if (match := re.search(pattern, doc)))

    def _sentences(self, name: str) -> str:
        """From the name on, as far as the next full stop."""
        if len(name) == 1:
            name = f"`{name}`"
        pattern = rf"(?is)(?<!\w){name}s?(?!\w)((?:(?!\. |\.\n|\n\n| and (?:a|the|`)).){{0,100}})"
        return " ".join(found for text in self._prose for found in re.findall(pattern, text))


def _is_generic(part: Any) -> bool:
    """A base class's `__call__`, whose text is about every loss."""
    return getattr(part, "__qualname__", "").startswith(("Loss.", "Module."))


def _roles_in(text: str) -> list[str]:
    found = {role: re.search(phrase, text, re.IGNORECASE) for role, phrase in _PHRASES.items()}
    starts = {role: match.start() for role, match in found.items() if match}
    if "simplex" in starts:  # "a probability distribution"
        starts["simplex"] = min(starts["simplex"], starts.get("probs", len(text))) - 1
    if "logits" in starts and "log-probs" in starts and re.search("unscaled|unnormal", text, re.I):
        del starts["log-probs"]
    return sorted(starts, key=starts.__getitem__)


def _range_in(entry: str, roles: list[str]) -> Interval | None:
    pattern = (
        rf"(?:in|range|within) `*\[({_NUMBER}), ?({_NUMBER})\]|between ({_NUMBER}) and ({_NUMBER})"
    )
    if not (match := re.search(pattern, entry)):
        return None
    low, high = map(float, filter(None, match.groups()))
    role = ROLES[roles[0] if roles else "real"]
    inside = role.range[0] <= low < high <= role.range[1] and (low, high) != role.range
    return (low, high) if inside and role.continuous else None
