"""Settles the signature and the library of a loss that is given whole calls, by trial calls."""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from inspect import Parameter

import numpy as np

from lossprobe.backends import adapter_for
from lossprobe.backends.capture import is_float
from lossprobe.calling import roles
from lossprobe.calling.binding import array_parameters, unbound
from lossprobe.calling.caller import PATIENCE_SECONDS, load
from lossprobe.calling.convention import Candidate, Convention
from lossprobe.calling.evidence import Text
from lossprobe.calling.examples import Call, read_example
from lossprobe.calling.fingerprints import fingerprint
from lossprobe.calling.infer import Probed
from lossprobe.catalog.functions import OWN, Function
from lossprobe.catalog.signature import CLASSES, REALS, Argument, Interval, Signature
from lossprobe.errors import CallNotFound, LossprobeError
from lossprobe.inputs.tensors import sizes_of
from lossprobe.loading import specs
from lossprobe.run.guess import MOST_ARRAYS, Guesser
from lossprobe.run.trial_calls import TrialCalls
from lossprobe.scoring.example import Block, Shape
from lossprobe.workers.guard import guard
from lossprobe_references.formats import FLOAT32, FORMATS

_TRIAL_SIZES = {"N": 4, CLASSES: 3}
_OTHER_TYPES = ("", "int64", "bool")


@dataclass(frozen=True)
class ReadSignature:
    """A task. From the example, `--takes` and what the probes found; the rest is worked out."""

    candidate: Candidate
    function: str
    timeout: float
    fingerprinted: bool
    known: Signature = ()

    def run(self) -> Probed:
        loaded, hints = load(self.candidate, None), self.candidate.hints
        try:
            binding, parameters = guard.run(lambda: unbound(*loaded, hints), PATIENCE_SECONDS)
        except LossprobeError:
            raise
        except Exception as error:
            raise LossprobeError(
                f"{self.candidate.name} cannot be built: {specs.describe(error)}"
            ) from None
        if parameters and (
            unknown := [one.name for one in hints.takes if one.name not in parameters]
        ):
            raise LossprobeError(
                f"--takes names {unknown[0]}, and the loss takes {', '.join(parameters)}"
            )
        call = read_example(hints.example, hints, [*parameters]) if hints.example else None
        trials, guessed = _Trials(self.candidate, self.timeout, call), None
        stated = {argument.name: argument for argument in (*self.known, *hints.takes)}
        arrays = array_parameters(parameters, stated) or {
            name: Parameter(name, Parameter.POSITIONAL_ONLY) for name in stated or ("x0", "x1")
        }
        if call:
            convention = trials.from_example(call)
        elif all(name in stated and stated[name].axes != ("?",) for name in arrays):
            convention = trials.from_roles((*(stated[name] for name in arrays),))
        else:
            text = Text(self.candidate.name, binding)
            convention, guessed = trials.from_text(text, arrays, (*stated.values(),))
        convention, probed_dtype = trials.with_ignored_label(convention), trials.format.name
        function = Function(
            self.function,
            "a loss of whole calls",
            convention.signature,
            REALS,
            compiled=self.function == OWN,
            whole=True,
        )
        if function.own and trials.is_elementwise(convention):
            function = replace(
                function, signature=(convention.signature[0]._replace(axes=()),), whole=False
            )
            convention = Convention(convention.library, asks_reduction=False, labelled=False)
        return Probed(
            convention,
            function,
            (),
            has_gradient=adapter_for(convention.library).differentiates,
            fingerprint=fingerprint(self.candidate, loaded[0], self.function)
            if self.fingerprinted
            else "",
            batched=False,
            dtypes=(probed_dtype,) if call else None,
            sizes=trials.sizes,
            guessed=guessed and (*(str(one) for one in function.signature if one.name in guessed),),
        )


class _Trials(TrialCalls):
    """Each `from_` method settles a convention, and the `sizes` of a call that works."""

    def __init__(self, candidate: Candidate, timeout: float, call: Call | None) -> None:
        dtypes = (array.dtype.name for array in (call.arrays.values() if call else ()))
        formats = [FORMATS[name] for name in dtypes if name in FORMATS] or [FLOAT32]
        format = min(formats, key=lambda one: one.bits > 16)  # a half-precision one, or the first
        super().__init__(candidate, timeout, format, call.library if call else None)
        self.sizes: dict[str, int] = {}

    def _settled(
        self,
        signature: Signature,
        call: Call | None,
        block: Block,
        types: Iterable[tuple[str, ...]],
    ) -> Convention:
        for library, own_types in itertools.product(self.libraries(), types):
            extras = (*call.extras.items(),) if call else ()
            convention = Convention(library, signature=signature, types=own_types, extras=extras)
            if self.output(convention, block) is not None:
                return self.plainest(convention, block)
        what = "its example" if call else "arguments of " + " ".join(map(str, signature))
        raise LossprobeError(f"{self.candidate.name} rejects {what}: {self.cause}")

    def from_text(
        self, text: Text, parameters: dict[str, Parameter], stated: Signature
    ) -> tuple[Convention, tuple[str, ...]]:
        """With the names of the arguments whose roles are guesses."""
        name = self.candidate.name
        if len(parameters) > MOST_ARRAYS:
            raise CallNotFound(f"{name} takes over {MOST_ARRAYS} arrays: pass --example")
        if (guess := Guesser(self, text, parameters, stated).guess()) is None:
            advice = ". Show an ordinary call with --example" * (not self.has_slip)
            raise CallNotFound(f"{name} could not be called: {self.cause}{advice}")
        convention = self._with_named_axes(guess.convention, guess.classes, stated)
        return convention, guess.guessed

    def _with_named_axes(
        self, convention: Convention, classes: tuple[int, int] | None, stated: Signature
    ) -> Convention:
        """The convention's axes are the sizes of a call that works."""
        fixed, given = convention.signature, {one.name: one for one in stated}
        shapes = [tuple(map(int, one.axes)) for one in fixed]

        def works(shapes: list[Shape]) -> bool:
            count = shapes[classes[0]][classes[1]] if classes else 0
            pairs = zip(fixed, shapes, strict=True)
            signature = tuple(one._replace(axes=(*map(str, shape),)) for one, shape in pairs)
            return self.output(convention, self.mild(signature, {}, count)) is not None

        signature = tuple(
            given[one.name]
            if given.get(one.name, one).axes not in (("?",), one.axes)
            else one._replace(axes=axes)
            for one, axes in zip(fixed, roles.name_axes(shapes, classes, works), strict=True)
        )
        if any(len(one.axes) != len(shape) for one, shape in zip(signature, shapes, strict=True)):
            raise LossprobeError("--takes gives an argument other axes than a call that works has")
        self.sizes = sizes_of(signature, shapes)
        return replace(convention, signature=signature)

    def from_roles(self, signature: Signature) -> Convention:
        if not any(argument.continuous for argument in signature):
            raise LossprobeError("--takes gives no argument that a model could predict")
        if not any(argument.axes for argument in signature):
            signature = tuple(argument._replace(axes=("1",)) for argument in signature)
        axes = {axis for argument in signature for axis in argument.axes if not axis.isdigit()}
        self.sizes = {axis: _TRIAL_SIZES.get(axis, 4) for axis in sorted(axes)}
        choices = [
            ("int64",) if one.role == "index" else ("",) if one.continuous else _OTHER_TYPES
            for one in signature
        ]
        return self._settled(
            signature, None, self.mild(signature, self.sizes), [*itertools.product(*choices)]
        )

    def from_example(self, call: Call) -> Convention:
        arrays, stated = call.arrays, {one.name: one for one in self.candidate.hints.takes}
        if missing := stated.keys() - arrays.keys():
            raise LossprobeError(f"--takes names {missing.pop()}, which is no array of the example")
        if not any(array.ndim for array in arrays.values()):
            arrays = {name: array[None] for name, array in arrays.items()}
        floats = [*filter(is_float, arrays.values())]
        found = {
            name: stated[name].role if name in stated else roles.role_of(name, array, floats)
            for name, array in arrays.items()
        }
        classes, shapes = (
            roles.class_axis(arrays, found),
            [array.shape for array in arrays.values()],
        )

        def fixed(shapes: Sequence[Shape]) -> Signature:
            return tuple(
                Argument(name, found[name], tuple(map(str, shape)), bounds(name))
                for name, shape in zip(arrays, shapes, strict=True)
            )

        def bounds(name: str) -> Interval | None:
            if name in stated or found[name] != "index":
                return stated[name].bounds if name in stated else None
            low, high = float(arrays[name].min()), float(arrays[name].max())
            if classes is None:  # lengths, or classes that no axis counts
                return (low if low < 0 or "len" in name else 0.0), max(high, 1.0)
            return (low, math.inf) if low < 0 else None

        mixed = "float32" * (self.format.bits == 16)
        types = tuple(
            "" if is_float(array) and array.dtype.name != mixed else array.dtype.name
            for array in arrays.values()
        )
        block = [array.astype(np.float64)[None] for array in arrays.values()]
        convention = self._settled(fixed(shapes), call, block, [types])

        for at, (name, array) in enumerate(arrays.items()):
            if found[name] == "real" and name not in stated and (array > 0).all():
                # A name such as `mean` allows either sign, but this formula may not.
                got = self.output(convention, [*block[:at], -block[at], *block[at + 1 :]])
                found[name] = "positive" if got is None or np.isnan(got).any() else "real"

        convention = replace(convention, signature=fixed(shapes))
        return self._with_named_axes(convention, classes, (*stated.values(),))

    def with_ignored_label(self, convention: Convention) -> Convention:
        """The one that the candidate declares, where it has classes."""
        label = self.caller(convention).binding.settings().get("ignore_index")
        if not isinstance(label, int) or label >= 0:
            return convention
        signature = tuple(
            one._replace(bounds=(float(label), math.inf))
            if one.role == "index" and not one.bounds
            else one
            for one in convention.signature
        )
        return replace(convention, signature=signature)

    def is_elementwise(self, convention: Convention) -> bool:
        """Whether it is a function of one number, which can be swept."""
        (first, *others) = convention.signature
        if (
            others
            or convention.extras
            or first.role in ("simplex", "boxes", "embedding", "masked-logits")
        ):
            return False
        (x,) = self.mild((first._replace(axes=("5",)),), {})
        whole, *parts = (self.output(convention, [part]) for part in (x, x[:, :2], x[:, 2:]))
        if whole is None or whole.shape != x.shape or any(part is None for part in parts):
            return False
        joined = np.concatenate([part for part in parts if part is not None], axis=1)
        return joined.shape == whole.shape and np.allclose(joined, whole, 0.02, 0, equal_nan=True)
