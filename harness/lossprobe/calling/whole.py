"""Calls a candidate of any signature, once for each example or through `vmap`."""

import contextlib
import copy
import dataclasses
import functools
import inspect
import random
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from lossprobe.backends.adapter import Loss, Native
from lossprobe.calling import conversions
from lossprobe.calling.binding import Binding, bind
from lossprobe.calling.caller import BadOutput, Caller, Raised, Unavailable
from lossprobe.catalog.signature import predictions
from lossprobe.errors import LossprobeError
from lossprobe.loading.specs import describe
from lossprobe.scoring.example import Block, Example
from lossprobe.scoring.floats import Array
from lossprobe.workers.guard import guard
from lossprobe_references.formats import FLOAT32, Format


class WholeCaller(Caller):
    """An example's outputs come back as one row: its losses, or its slopes by each prediction."""

    def _bind(self) -> Binding:
        names = tuple(argument.name for argument in self.convention.signature)
        extras = dict(self.convention.extras) | dict(self.hints.arg)
        hints = dataclasses.replace(self.hints, keywords=names, arg=(*extras.items(),))
        found, method = self.loaded
        if not inspect.isroutine(found):  # its weights are about to be converted
            with contextlib.suppress(Exception):
                found = copy.deepcopy(found)
        seed_weights()
        binding = bind(found, method, hints, {}, self.hints.reduction)
        binding.by_keyword &= binding.names_inputs
        self.adapter.prepared(binding.owner, self.weights_format)
        return binding

    @property
    def weights_format(self) -> Format:
        return FLOAT32 if self.hints.autocast and self.format.bits == 16 else self.format

    @functools.cached_property
    def types(self) -> tuple[str, ...]:
        """Each argument's dtype; empty for the tested one."""
        predicted = predictions(self.convention.signature)
        data = "float32" if self.hints.autocast else ""
        return tuple(
            own or ("" if at in predicted else data) for at, own in enumerate(self.convention.types)
        )

    def _source(self) -> tuple[int, int]:
        if self.quantity != "value" and not self.adapter.differentiates:
            raise Unavailable(f"{self.adapter.name} has no autodiff")
        self.predictions, self._widths = predictions(self.convention.signature), dict[Any, int]()
        return 0, int(self.quantity != "value")

    def as_given(self, block: Block) -> list[Array]:
        pairs = zip(block, self.types, strict=True)
        return [conversions.typed(array, self._dtype, own) for array, own in pairs]

    def arrays_of(self, example: Example) -> list[Array]:
        return [array[0, ...] for array in self.as_given(example.block())]

    def _losses(self, *natives: Native) -> list[Native]:
        output = self.forward(*natives)
        if not (losses := conversions.losses_in(output)):
            raise BadOutput(f"it returned {type(output).__name__}, with no floats in it")
        return losses

    def _of_losses(self, losses: Loss) -> Loss:
        if not self.derivatives:
            return losses
        return self.adapter.derivative(lambda *natives: losses(*natives)[0], self.predictions)

    def one_call(self, *natives: Native) -> list[Native]:
        return [*self._of_losses(self._losses)(*natives)]

    def _elementwise(self) -> Loss:
        if not self.convention.vmap:
            return self.one_call
        return self.adapter.compiled(self._of_losses(self.adapter.vmap(self._losses)))

    def output_shape(self, block: Block) -> tuple[int, ...]:
        return len(block[0]), self._widths.get((*(array.shape[1:] for array in block),), 1)

    def _row(self, outputs: Sequence[Native], count: int) -> Array:
        arrays = [self.to_array(output).reshape(count, -1) for output in outputs]
        self.output_dtype = arrays[0].dtype.name
        return np.concatenate([array.astype(np.float64) for array in arrays], axis=1)

    def mapped(self, block: Block) -> Array:
        return self._row(self.loss(*self.natives(block)), len(block[0]))

    def __call__(self, block: Block) -> tuple[Array, dict[int, str]]:
        """Exceptions come back by index."""
        count, shapes = len(block[0]), (*(array.shape[1:] for array in block),)
        known, raised, got = shapes in self._widths, dict[int, str](), None
        if self.convention.vmap and count > 1:
            with contextlib.suppress(Raised):
                got = self.guarded(lambda: self.mapped(block), self.patience)
        if got is None:
            rows = self.guarded(
                lambda: self._each(block, raised), self.timeout if known else self.patience
            )
            # Where the number of outputs goes by the values, the rest stay NaN and are not judged.
            got = np.full(
                (count, max(map(len, rows.values()), default=self.output_shape(block)[1])), np.nan
            )
            for at, row in rows.items():
                got[at, : len(row)] = row
        if len(raised) < count:
            self._widths[shapes] = got.shape[1]
        return got, raised

    def _each(self, block: Block, raised: dict[int, str]) -> dict[int, Array]:
        arrays, rows = self.as_given(block), {}
        for at in range(len(block[0])):
            natives = [self._native(array[at, ...]) for array in arrays]
            try:
                rows[at] = self._row(self.one_call(*natives), 1)[0]
            except LossprobeError:
                raise
            except BaseException as error:
                if not raised:
                    self._note(error)
                raised[at] = describe(error, with_line=not raised)
            guard.beat(self.timeout)
        return rows


def seed_weights() -> None:
    """So that a module gets the same weights in every worker. Regression tests get a copy."""
    random.seed(0)
    np.random.seed(0)
    if "torch" in sys.modules:
        sys.modules["torch"].manual_seed(0)
    if "keras" in sys.modules:
        sys.modules["keras"].utils.set_random_seed(0)
