"""Tries calling conventions from the plainest on, and keeps the one that best fits a function."""

import dataclasses
import itertools
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from lossprobe.backends import FRAMEWORKS
from lossprobe.calling import matches
from lossprobe.calling.caller import BadOutput, Caller, Raised, load
from lossprobe.calling.convention import Candidate, Convention
from lossprobe.calling.identify import Fit, Identity, identify
from lossprobe.calling.observe import Observation, observe
from lossprobe.calling.registry import is_installed
from lossprobe.catalog.functions import Function
from lossprobe.errors import LossprobeError
from lossprobe.workers.guard import guard
from lossprobe_references.formats import FLOAT32, FLOAT64, Format


class Attempt(NamedTuple):
    observation: Observation
    identity: Identity
    native: bool

    @property
    def rank(self) -> tuple[Fit, float, bool, bool]:
        looped = self.observation.caller.convention.looped
        return self.identity.fit, self.identity.share, self.native, not looped

    @property
    def settles(self) -> bool:
        return self.identity.fit >= Fit.MULTIPLE and self.native


@dataclass
class Attempts:
    """A death reports the number of its attempt, and `fatal` ones are skipped."""

    candidate: Candidate
    function: Function | None
    """The one that the user named, if any."""
    params: dict[str, float | None]
    formats: tuple[Format, ...]
    timeout: float
    fatal: tuple[int, ...]
    failures: list[Exception] = field(default_factory=list)
    _redirect: str | None = None
    _within: Function | None = None
    """The one function that the present search tries, if any."""

    def best(self, function: Function | None) -> Attempt | None:
        self._within = function
        for format in dict.fromkeys((FLOAT32, FLOAT64, *self.formats)):
            best = self._best_attempt(format)
            if best is not None:
                return self._with_exact_scale(self._on_mlx_arrays(format, best) or best)
        return None

    def _with_exact_scale(self, best: Attempt) -> Attempt:
        """A factor that is no round number must be known to float64's last digit."""
        if best.identity.fit != Fit.MULTIPLE:
            return best
        wide = self._attempt(FLOAT64, best.observation.caller.convention)
        fits = wide is not None and wide.identity.fit == Fit.MULTIPLE
        return best._replace(identity=wide.identity) if wide and fits else best

    def _on_mlx_arrays(self, format: Format, best: Attempt) -> Attempt | None:
        """NumPy's operators take in MLX arrays, so MLX code can pass for NumPy code."""
        caller, mlx = best.observation.caller, sys.modules.get("mlx.core")
        if mlx is None or caller.adapter.name != "numpy" or self.candidate.hints.library:
            return None
        mlx.reset_peak_memory()
        if self._attempt(format, caller.convention) is None or not mlx.get_peak_memory():
            return None
        own = self._attempt(format, dataclasses.replace(caller.convention, library="mlx"))
        returns_mlx = own is not None and own.observation.caller.output_library == "mlx"
        return own if own and returns_mlx and own.rank >= best.rank else None

    def make(self, format: Format, convention: Convention, quantity: str | None = None) -> Caller:
        loaded = load(self.candidate, self.function)
        return Caller(loaded, self.candidate, convention, format, self.timeout, quantity)

    def _best_attempt(self, format: Format) -> Attempt | None:
        best: Attempt | None = None
        for library in self._libraries():
            for convention in self._with_python_floats(self._conventions(library, format)):
                if best is not None and best.settles and not _column_form(convention, best):
                    continue
                attempt = self._attempt(format, convention)
                if attempt is None:
                    continue
                best = attempt if best is None or attempt.rank > best.rank else best
                if best.settles and best.rank[-1]:
                    return best
                returned = attempt.observation.caller.output_library
                if (
                    library == "numpy"
                    and returned in FRAMEWORKS
                    and not self.candidate.hints.library
                ):
                    self._redirect = returned
                    break
            if best is not None and best.settles:
                break
        return best

    def _with_python_floats(self, conventions: Iterator[Convention]) -> Iterator[Convention]:
        """Code that uses `math` also runs on NumPy scalars, in a mix of precisions nobody meant."""
        for convention in conventions:
            if (convention.library, convention.shape) == (
                "numpy",
                "scalar",
            ) and not self.candidate.hints.library:
                yield dataclasses.replace(convention, library="math")
            yield convention

    def _libraries(self) -> Iterator[str]:
        if self.candidate.hints.library is not None:
            yield self.candidate.hints.library
            return
        if self.candidate.hints.device != "cpu":
            imported = [library for library in ("torch", "jax") if library in sys.modules]
            if not imported:
                raise LossprobeError(
                    "--device is for torch and JAX candidates; if it is one, pass --library"
                )
            yield from imported
            return
        yield "numpy"
        if self._redirect is not None:  # it took NumPy arrays, and returned its own library's
            yield self._redirect
            return
        yield "math"
        yield from [library for library in FRAMEWORKS if library in sys.modules]
        # Code such as `x.relu()` names no library, and only torch has such methods.
        wants_methods = any(
            "ndarray' object has no attr" in str(failure) for failure in self.failures
        )
        if wants_methods and "torch" not in sys.modules and is_installed("torch"):
            yield "torch"

    def _conventions(self, library: str, format: Format) -> Iterator[Convention]:
        hints, function = self.candidate.hints, self._within
        params = tuple((name, value) for name, value in self.params.items())
        for asks_reduction, as_arrays in itertools.product(
            (True, False), (False, True) if params else (False,)
        ):
            base = Convention(
                library, asks_reduction=asks_reduction, params=params, params_as_arrays=as_arrays
            )
            guard.count_call()
            try:
                binding = None if guard.calls in self.fatal else self.make(format, base).binding
            except Raised as error:
                self.failures.append(error)
                continue
            if binding is None:
                continue
            arities = (2, 1) if binding.inputs is None else (len(binding.inputs),)
            if function is not None and 1 + function.labelled not in arities:
                wanted = "an input and labels" if function.labelled else "one input"
                raise LossprobeError(
                    f"{function.name} takes {wanted}, but {binding.text} takes {binding.inputs}; "
                    "--keywords names the array parameters and --arg sets the others"
                )
            orders = binding.orders
            if hints.order or hints.keywords:
                orders = (hints.order == "labels,logits",)
            for arity, (rows, shape, label_type) in itertools.product(arities, _forms(library)):
                allowed = (
                    hints.shape in (None, shape)
                    and hints.label_type in (None, label_type)
                    and (label_type != "sign" or function is None or hints.label_type)
                    and (arity == 2 or (not rows and label_type == "float"))
                    and (
                        function is None or (function.rows, function.labelled) == (rows, arity == 2)
                    )
                )
                for labels_first in (orders if arity == 2 else (False,)) if allowed else ():
                    yield dataclasses.replace(
                        base,
                        shape=shape,
                        label_type=label_type,
                        labels_first=labels_first,
                        rows=rows,
                        labelled=arity == 2,
                    )
            if "reduction=" not in binding.describe(*["x"] * arities[0]) and not params:
                return  # asking for none changed nothing

    def _attempt(self, format: Format, convention: Convention) -> Attempt | None:
        guard.count_call()
        if guard.calls in self.fatal:
            return None
        sets = matches.probe_sets(self._within, convention.rows)
        try:
            observation = observe(
                lambda *how: self.make(format, *how), convention, self.candidate.hints, sets
            )
        except (Raised, BadOutput) as error:
            self.failures.append(error)
            return None
        caller = observation.caller
        native = caller.output_library == caller.adapter.name or (
            caller.output_library not in FRAMEWORKS and convention.library != "math"
        )
        identity = identify(observation, self._within, self.params, self.candidate.hints.returns)
        return Attempt(observation, identity, native)


def _forms(library: str) -> Iterator[tuple[bool, str, str]]:
    """(rows, shape, label type), plainest first."""
    shapes = ("scalar", "1d") if library == "math" else ("1d", "column", "row", "scalar")
    for shape, label_type in itertools.product(shapes, ("float", "int")):
        yield False, shape, label_type
    if library == "numpy":
        yield False, "1d", "dataset"
    yield False, shapes[0], "sign"
    for shape, label_type in itertools.product(("2d", "1d"), ("float", "index")):
        yield True, shape, label_type


def _column_form(convention: Convention, best: Attempt) -> bool:
    """A mean over the last axis, as in Keras, is elementwise on a column."""
    settled = best.observation.caller.convention
    same = dataclasses.replace(settled, shape="column", reduction="none", returns=("value",))
    return convention == same
