"""Calls a candidate in its own convention, and gives back one output for each element or row."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from lossprobe.backends import adapter_for, library_of
from lossprobe.backends.adapter import Loss, Native
from lossprobe.calling import registry
from lossprobe.calling.binding import Binding, bind
from lossprobe.calling.convention import Candidate, Convention
from lossprobe.calling.conversions import CONVERSIONS, Dataset, widened
from lossprobe.calling.refusals import Failure, is_our_own
from lossprobe.catalog.functions import Function
from lossprobe.errors import LossprobeError
from lossprobe.loading.specs import describe
from lossprobe.scoring.example import Block, Example
from lossprobe.scoring.floats import Array, dtype_of
from lossprobe.workers.guard import guard
from lossprobe_references.formats import Format

# For an import, or for a compiler's first sight of a shape. TensorFlow can take 16 s to import.
PATIENCE_SECONDS = 120.0


class Raised(Exception):
    """The candidate raised, or called `sys.exit`."""


class BadOutput(LossprobeError):
    """The candidate returned something of the wrong type or shape."""


class Unavailable(LossprobeError):
    """The candidate has no way to give this quantity."""


@functools.cache
def load(candidate: Candidate, function: Function | None) -> tuple[Any, str | None]:
    guard.forget_candidate()
    try:
        return guard.run(lambda: registry.resolve(candidate, function), PATIENCE_SECONDS)
    except LossprobeError:
        raise
    except Exception as error:
        raise LossprobeError(f"{candidate.name} does not load: {describe(error)}") from error


class Caller:
    """A candidate, set up to give one quantity in one format."""

    def __init__(
        self,
        loaded: tuple[Any, str | None],
        candidate: Candidate,
        convention: Convention,
        format: Format,
        timeout: float,
        quantity: str | None = None,
    ) -> None:
        """Without a quantity, the candidate's first output."""
        self.convention, self.format, self.timeout = convention, format, timeout
        self.loaded, self.hints = loaded, candidate.hints
        self._dtype = dtype_of(format)
        self._shapes_seen: set[object] = set()
        self.failure = Failure("", misspelt=False, slip=False, explicit=False)
        """What the candidate last raised."""
        self.negates = candidate.hints.log_likelihood != convention.negated
        self.adapter = guard.run(
            lambda: adapter_for(convention.library, candidate.hints.device), PATIENCE_SECONDS
        )
        self.binding = self.guarded(self._bind, PATIENCE_SECONDS, building=True)
        self.quantity = quantity or convention.measured[0]
        self.uses_sibling = False
        self.output_index, self.derivatives = self._source()
        self.output_library = convention.library
        self.loss = self._elementwise()

    def _bind(self) -> Binding:
        params = dict(self.convention.params)
        if self.convention.params_as_arrays:
            native = self._native
            params = {
                name: native(np.array([value], self._dtype)) for name, value in params.items()
            }
        reduction = (self.hints.reduction or "none") if self.convention.asks_reduction else None
        return bind(*self.loaded, self.hints, params, reduction)

    def arrays_of(self, example: Example) -> list[Array]:
        """The arguments of the one call that an example stands for, as the candidate gets them."""
        block = self.as_given(
            [array.astype(self._dtype) for array in example.block(example.batch or 1)]
        )
        lone = self.convention.one_at_a_time and self.convention.reduction == "none"
        return [array[0, ...] for array in block] if lone else block

    def one_call(self, *natives: Native) -> list[Native]:
        """The quantity, on natives of `arrays_of`."""
        loss: Loss = self._selected
        for _ in range(self.derivatives):
            loss = self.adapter.derivative(loss)
        return [loss(*natives)]

    def _source(self) -> tuple[int, int]:
        """Which output to take, and how many times to differentiate it."""
        returns, order = self.convention.returns, ("value", "grad", "hess")
        if self.quantity in returns:
            return returns.index(self.quantity), 0
        lower = [name for name in order[: order.index(self.quantity)] if name in returns]
        if lower and self.adapter.differentiates:
            return returns.index(lower[-1]), order.index(self.quantity) - order.index(lower[-1])
        method = self.binding.derivative_method(self.quantity) if lower else None
        if method is None:
            raise Unavailable(
                f"it returns {','.join(returns)}"
                + (f" and {self.adapter.name} has no autodiff" if lower else "")
            )
        self.binding, self.uses_sibling = method, True
        return 0, 0

    def guarded(self, call: Callable[[], Any], seconds: float, building: bool = False) -> Any:
        """Raises `Raised` for the candidate's exceptions alone, never for our own."""
        try:
            with self.adapter.scope(self.format):
                try:
                    return guard.run(call, seconds)
                except LossprobeError:
                    raise
                except BaseException as error:
                    if self.adapter.is_lost():
                        guard.abandon_device()
                    if not building:
                        self._note(error)
                    raise Raised(describe(error, with_line=True)) from None
        except LossprobeError, Raised:
            raise
        except Exception as error:
            raise self._unsupported(error) from error

    def _note(self, error: BaseException) -> None:
        if is_our_own(error, Binding.__call__.__code__):
            raise self._unsupported(error) from error
        self.failure = Failure.of(error)

    def _unsupported(self, error: BaseException) -> LossprobeError:
        return LossprobeError(
            f"lossprobe cannot drive this {self.adapter.name} in {self.format.name}, through no "
            f"fault of the candidate: {describe(error)}"
        )

    def _native(self, array: Array) -> Native:
        try:
            return self.adapter.to_native(array)
        except Exception as error:
            raise self._unsupported(error) from error

    def as_given(self, block: Block) -> list[Array]:
        """With the labels in the candidate's own type."""
        convert = CONVERSIONS.get(self.convention.label_type, np.asarray)
        labels = [*map(convert, block[1:])]
        return [block[0], *(map(widened, labels) if self.hints.autocast else labels)]

    def forward(self, *natives: Native) -> Any:
        """The candidate's own call. As in training, autocast ends before the backward pass."""
        autocast = self.hints.autocast
        with self.adapter.autocast(autocast) if autocast else contextlib.nullcontext():
            return self.binding(*natives)

    def natives(self, block: Block) -> list[Native]:
        return [self._native(array) for array in self.as_given(block)]

    def raw(self, *natives: Native) -> Any:
        """One call, on natives shaped (n,) or (rows, classes), or on scalars."""
        convention = self.convention
        if convention.shape in ("column", "row"):
            shape = (-1, 1) if convention.shape == "column" else (1, -1)
            natives = tuple(self.adapter.reshape(native, shape) for native in natives)
        if convention.label_type == "dataset":
            natives = natives[0], Dataset(natives[1])
        return self.forward(*natives[:: -1 if convention.labels_first else 1])

    def _selected(self, *natives: Native) -> Native:
        output = self.raw(*natives)
        return output[self.output_index] if isinstance(output, tuple) else output

    def _elementwise(self) -> Loss:
        """The quantity on natives: for a whole block, or for one item if calls are looped."""
        loss: Loss = self._selected
        if self.convention.vmap:
            as_batch = lambda *items: self._selected(*(item[None] for item in items))  # noqa: E731
            loss = self.adapter.vmap(loss if self.convention.reduction == "none" else as_batch)
        for _ in range(self.derivatives):
            loss = self.adapter.derivative(loss)
        return loss

    @property
    def patience(self) -> float:
        """The time allowed for a call that may have to be compiled."""
        return max(self.timeout, PATIENCE_SECONDS) if self.adapter.compiles else self.timeout

    def _run(self, call: Callable[[Block], Any], block: Block, rehearsed: int) -> Any:
        """A new shape is first rehearsed on harmless inputs, so that compiling is never a hang."""
        first = block[0][:rehearsed]
        key = call.__name__, first.shape, first.strides
        if self.adapter.compiles and key not in self._shapes_seen:
            self._shapes_seen.add(key)
            rest = (array[:rehearsed].copy() for array in block[1:])
            with contextlib.suppress(Raised):
                self.guarded(lambda: call([np.full_like(first, 0.375), *rest]), self.patience)
        return self.guarded(lambda: call(block), self.timeout)

    def to_array(self, output: Any) -> Array:
        self.output_library = library_of(output)
        array: Array = adapter_for(self.output_library).to_numpy(output)
        if array.dtype.kind not in "fiub" and array.dtype.name != "bfloat16":
            kind = array.dtype if array.dtype.kind == "c" else type(output).__name__
            advice = "; if it is a factory, pass --build yes and --arg" if callable(output) else ""
            raise BadOutput(f"it returned {kind}, not real numbers{advice}")
        return array

    def reduced(self, block: Block) -> Array:
        """The candidate's own mean or sum over a batch, or the gradient of that."""
        output, given = self._run(self._reduce, block, len(block[0])), block[0].shape
        return self._signed(self._fit(output, given if self.derivatives else (1,), given))

    def _reduce(self, block: Block) -> Array:
        loss = self.adapter.derivative(self._selected) if self.derivatives else self._selected
        return self.to_array(loss(*self.natives(block)))

    def __call__(self, block: Block) -> tuple[Array, dict[int, str]]:
        """Outputs for arrays of the tested dtype, which the candidate may overwrite.

        A looped candidate's exceptions come back by index; any other's is raised as `Raised`.
        """
        if self.convention.looped:
            output, raised = self._run(self._loop, block, 1)
        else:
            output, raised = self._run(self._whole, block, len(block[0])), {}
        return self._signed(self._fit(output, self.output_shape(block), block[0].shape)), raised

    def on_device(self, first: int, count: int, held: tuple[float, ...], seconds: float) -> Native:
        """Outputs for consecutive float32 bit patterns, with nothing copied to or from the host."""
        adapter, (_, *labels) = self.adapter, self.as_given([np.array(x) for x in (0.0, *held)])

        def call() -> Native:
            natives = adapter.sweep_inputs(first, count, labels[0].item() if held else 0.0)
            output = self.loss(*natives[: 1 + len(held)])
            flat = self._signed(self._fit(adapter.exported(output), (count,), (count,)))
            adapter.wait(flat)
            return flat

        return self.guarded(call, seconds)

    def output_shape(self, block: Block) -> tuple[int, ...]:
        return block[0].shape[:1] if self.quantity == "value" else block[0].shape

    def _whole(self, block: Block) -> Array:
        return self.to_array(self.loss(*self.natives(block)))

    def _loop(self, block: Block) -> tuple[Array, dict[int, str]]:
        shape, count = self.output_shape(block), len(block[0])
        if self.convention.reduction != "none":
            block = [array[:, None] for array in block]
        if self.adapter.compiles:
            items: Any = (self.natives([array[at, ...] for array in block]) for at in range(count))
        else:
            items = zip(*self.natives(block), strict=True)
        outputs: list[Any] = []
        raised: dict[int, str] = {}
        for at, item in enumerate(items):
            try:
                output = self.loss(*item)
                if type(output) is not float:
                    output = self._fit(self.to_array(output), shape[1:], block[0].shape[1:])
                outputs.append(output)
            except LossprobeError:
                raise
            except BaseException as error:
                if not raised:
                    self._note(error)
                raised[at] = describe(error, with_line=not raised)
            guard.beat(self.timeout)
        self.output_library = (
            "math" if outputs and type(outputs[0]) is float else self.output_library
        )
        answered = np.array(outputs).reshape(-1, *shape[1:])
        merged = np.zeros(shape, answered.dtype)
        merged[np.delete(np.arange(count), list(raised))] = answered
        return merged, raised

    def _signed(self, output: Array) -> Array:
        return -output if self.negates else output

    @staticmethod
    def _fit(output: Array, shape: tuple[int, ...], given: tuple[int, ...]) -> Array:
        if output.shape == shape:
            return output
        if [size for size in output.shape if size != 1] != [size for size in shape if size != 1]:
            raise BadOutput(f"it returned shape {output.shape} for inputs of shape {given}")
        return output.reshape(shape)
