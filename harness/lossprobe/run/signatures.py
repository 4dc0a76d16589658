"""Settles the signature and the library of a loss that is given whole calls, by trial calls."""

import inspect
import itertools
import math
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from lossprobe.backends import FRAMEWORKS, adapter_for
from lossprobe.backends.capture import is_float
from lossprobe.calling import registry, roles
from lossprobe.calling.binding import parameters_of
from lossprobe.calling.caller import PATIENCE_SECONDS, BadOutput, Raised, load
from lossprobe.calling.convention import Candidate, Convention
from lossprobe.calling.examples import Call, read_example
from lossprobe.calling.fingerprints import fingerprint
from lossprobe.calling.infer import Probed
from lossprobe.calling.roles import role_by_name
from lossprobe.calling.whole import WholeCaller
from lossprobe.catalog.functions import OWN, Function
from lossprobe.catalog.signature import CLASSES, REALS, Argument, Interval, Signature
from lossprobe.errors import LossprobeError, NotJudged
from lossprobe.inputs.tensors import Generator, Sizes, sizes_of
from lossprobe.loading import specs
from lossprobe.scoring.example import Block, Shape
from lossprobe.scoring.floats import Array
from lossprobe.workers.guard import guard
from lossprobe_references.formats import FLOAT32, FORMATS

_TRIAL_SIZES = {"N": 4, CLASSES: 3}
_OTHER_TYPES = ("", "int64", "bool")


@dataclass(frozen=True)
class ReadSignature:
    """A task. From the example, then `--takes`, then what the probes found, then the names."""

    candidate: Candidate
    function: str
    timeout: float
    fingerprinted: bool
    known: Signature = ()

    def run(self) -> Probed:
        loaded, hints = load(self.candidate, None), self.candidate.hints
        try:
            parameters = guard.run(lambda: parameters_of(*loaded, hints), PATIENCE_SECONDS)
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
        trials = _Trials(self.candidate, self.timeout, call)
        convention = (
            trials.from_example(call) if call else trials.from_roles(self._by_name(parameters))
        )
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
        )

    def _by_name(self, parameters: dict[str, inspect.Parameter]) -> Signature:
        stated = {
            argument.name: argument for argument in (*self.known, *self.candidate.hints.takes)
        }
        names = [
            name for name, one in parameters.items() if name in stated or one.default is one.empty
        ]
        guessed = {name: role_by_name(name) for name in names if name not in stated}
        if unknown := [name for name, role in guessed.items() if role is None]:
            flags = " ".join(f"--takes '{name}=ROLE[AXES]'" for name in unknown)
            raise NotJudged(
                f"{self.candidate.name}: say what its arguments hold with --example, or {flags}"
            )
        signature = [
            stated.get(name) or Argument(name, str(guessed[name]), ("?",))
            for name in names or stated
        ]
        rows = any(argument.role in ("index", "simplex", "embedding") for argument in signature)
        usual = next(
            (one.axes for one in signature if one.axes != ("?",) and one.role != "index"),
            ("N", CLASSES)[: 1 + rows],
        )
        axes = {"index": tuple(axis for axis in usual if axis != CLASSES), "boxes": ("N", "4")}
        return tuple(
            one._replace(axes=axes.get(one.role, usual)) if one.axes == ("?",) else one
            for one in signature
        )


class _Trials:
    def __init__(self, candidate: Candidate, timeout: float, call: Call | None) -> None:
        self._candidate, self._timeout = candidate, timeout
        dtypes = (array.dtype.name for array in (call.arrays.values() if call else ()))
        self.format = next((FORMATS[name] for name in dtypes if name in FORMATS), FLOAT32)
        self.sizes: dict[str, int] = {}
        """Those of a call that is known to work."""
        self._failure = ""

    def _caller(self, convention: Convention) -> WholeCaller:
        loaded = load(self._candidate, None)
        return WholeCaller(loaded, self._candidate, convention, self.format, self._timeout)

    def _output(self, convention: Convention, block: Block) -> Array | None:
        """None if it raises, or answers in another library's arrays."""
        guard.count_call()
        try:
            caller = self._caller(convention)
            got, raised = caller(block)
        except (Raised, BadOutput) as error:
            raised = {0: str(error)}
        if raised:
            self._failure = self._failure or raised[0]
            return None
        return (
            got
            if caller.output_library == caller.adapter.name or caller.adapter.name == "numpy"
            else None
        )

    def _libraries(self, call: Call | None) -> list[str]:
        """A framework first, so that code in plain operators gets its gradient judged."""
        named = self._candidate.hints.library
        if named or (call and call.library):
            return [named or (call and call.library) or ""]
        imported = [library for library in FRAMEWORKS if library in sys.modules]
        return [
            *imported,
            "numpy",
            *["torch"] * ("torch" not in imported and registry.is_installed("torch")),
        ]

    def _settled(
        self,
        signature: Signature,
        call: Call | None,
        block: Block,
        types: Iterable[tuple[str, ...]],
    ) -> Convention:
        failures = []
        for library, own_types in itertools.product(self._libraries(call), types):
            extras = (*call.extras.items(),) if call else ()
            convention = Convention(library, signature=signature, types=own_types, extras=extras)
            self._failure = ""
            if self._output(convention, block) is not None:
                return convention
            failures += [self._failure] * bool(self._failure)
        # An error of the wrong library says less than any other.
        cause = min(
            failures,
            key=lambda text: text.startswith(("TypeError", "AttributeError")),
            default="no answer",
        )
        what = "its example" if call else "arguments of " + " ".join(map(str, signature))
        raise LossprobeError(f"{self._candidate.name} rejects {what}: {cause}")

    def _mild(self, signature: Signature, sizes: Sizes, classes: int = 0) -> Block:
        return Generator(signature, sizes, self.format, np.random.default_rng(0), classes).mild()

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
            signature, None, self._mild(signature, self.sizes), [*itertools.product(*choices)]
        )

    def from_example(self, call: Call) -> Convention:
        arrays, stated = call.arrays, {one.name: one for one in self._candidate.hints.takes}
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

        types = tuple("" if is_float(array) else array.dtype.name for array in arrays.values())
        block = [array.astype(np.float64)[None] for array in arrays.values()]
        convention = self._settled(fixed(shapes), call, block, [types])

        for at, (name, array) in enumerate(arrays.items()):
            if found[name] == "real" and name not in stated and (array > 0).all():
                # A name such as `mean` allows either sign, but this formula may not.
                got = self._output(convention, [*block[:at], -block[at], *block[at + 1 :]])
                found[name] = "positive" if got is None or np.isnan(got).any() else "real"

        def works(shapes: list[Shape]) -> bool:
            count = shapes[classes[0]][classes[1]] if classes else 0
            return self._output(convention, self._mild(fixed(shapes), {}, count)) is not None

        named = roles.name_axes(shapes, classes, works)
        signature = tuple(
            stated[one.name]
            if stated.get(one.name, one).axes not in (("?",), one.axes)
            else one._replace(axes=axes)
            for one, axes in zip(fixed(shapes), named, strict=True)
        )
        if any(len(one.axes) != len(shape) for one, shape in zip(signature, shapes, strict=True)):
            raise LossprobeError("--takes gives an argument other axes than the example has")
        self.sizes = sizes_of(signature, shapes)
        return replace(convention, signature=signature)

    def with_ignored_label(self, convention: Convention) -> Convention:
        """The one that the candidate declares, where it has classes."""
        label = self._caller(convention).binding.settings().get("ignore_index")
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
        (x,) = self._mild((first._replace(axes=("5",)),), {})
        whole, *parts = (self._output(convention, [part]) for part in (x, x[:, :2], x[:, 2:]))
        if whole is None or whole.shape != x.shape or any(part is None for part in parts):
            return False
        joined = np.concatenate([part for part in parts if part is not None], axis=1)
        return joined.shape == whole.shape and np.allclose(joined, whole, 0.02, 0, equal_nan=True)
