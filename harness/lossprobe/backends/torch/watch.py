"""Watches a torch loss, eagerly or under `torch.compile`, without waiting for the device.

Each call, and each backward pass through it, leaves a reading: a few extremes, computed on the
device. A reading is looked at when its copy has reached the host, at a later call.
"""

import ast
import collections
import functools
import math
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

from lossprobe.backends.readings import Call, Fault, Listener, Range
from lossprobe.backends.torch.adapter import to_numpy
from lossprobe.scoring.floats import Array

LIBRARY = "torch"
_MOST_PENDING = 4  # readings, each with a copy of its call
_CONSTANT = (bool, str, type(None))
_listeners: weakref.WeakValueDictionary[str, Listener] = weakref.WeakValueDictionary()


class _Reading(NamedTuple):
    listener: Listener
    call: Call
    by: Sequence[str]
    ranged: Sequence[str]
    extremes: Any
    """On the host: a row for each of `ranged`, and then one for each tensor that is checked."""
    copied: Any
    """The event that says when they have arrived; None if they have."""


_pending = collections.deque[_Reading]()


def register(listener: Listener) -> None:
    _listeners[listener.key] = listener


def rank() -> int | None:
    distributed = torch.distributed
    running = distributed.is_available() and distributed.is_initialized()
    return distributed.get_rank() if running and distributed.get_world_size() > 1 else None


def takes(call: Call) -> bool:
    return bool(_tensors(call))


def _tensors(call: Call) -> dict[str, Any]:
    return {name: one for name, one in call.arguments.items() if isinstance(one, torch.Tensor)}


def _name(dtype: Any) -> str:
    return str(dtype).removeprefix("torch.")


def _floats_in(output: Any) -> list[Any]:
    if isinstance(output, dict):
        output = list(output.values())
    if isinstance(output, (tuple, list)):
        return [tensor for part in output for tensor in _floats_in(part)]
    return [output] if isinstance(output, torch.Tensor) and output.is_floating_point() else []


def watched(listener: Listener, call: Call) -> Any:
    """The loss's own output."""
    tensors = _tensors(call)
    device = next(iter(tensors.values())).device.type
    if torch.is_autocast_enabled(device):
        call = Call(call.arguments, call.positional, _name(torch.get_autocast_dtype(device)))
    by = [name for name, one in tensors.items() if one.requires_grad and torch.is_grad_enabled()]
    if torch.compiler.is_compiling():
        return _compiled(listener, call, tensors, by)
    if torch._C._are_functorch_transforms_active() or device == "meta":
        return call.on(listener.loss, {})
    # A hook on a view sees this loss's gradient alone, and goes when the graph does.
    views = {name: tensors[name].view_as(tensors[name]) for name in by}
    detached = {name: one.detach() for name, one in tensors.items()}
    kept, versions = call._replace(arguments={**call.arguments, **detached}), _versions(tensors)
    nodes = {name: view.grad_fn for name, view in views.items()}
    output = call.on(listener.loss, views)
    kept = kept._replace(overwritten=versions != _versions(tensors))
    for name, node in nodes.items():
        node.register_prehook(functools.partial(_on_gradient, listener, [kept], name))
    _read(listener, kept, (), _floats_in(output))
    return output


def _versions(tensors: dict[str, Any]) -> list[int]:
    return [one._version for one in tensors.values() if not one.is_inference()]


def _on_gradient(listener: Listener, held: list[Call], name: str, gradients: Any) -> None:
    """The call is let go, or a loss that is kept for a log would keep its logits too."""
    if held and gradients[0] is not None:
        _read(listener, held.pop(), [name], gradients)


def _compiled(listener: Listener, call: Call, tensors: dict[str, Any], by: list[str]) -> Any:
    """A compiled graph holds only tensors and constants, so the rest of the call goes as text."""
    given = call.arguments.items()
    plain = {name: one for name, one in given if isinstance(one, _CONSTANT)}
    numbers = {  # which may be symbols, once they have changed between calls
        name: torch.full((), one, dtype=torch.int64 if isinstance(one, int) else torch.float64)
        for name, one in given
        if isinstance(one, (int, float)) and name not in plain
    }
    names = list(call.arguments), list(tensors), list(numbers)
    text = f"{(names, plain, call.positional, call.autocast)}"
    detached = [one.detach() for one in (*tensors.values(), *numbers.values())]
    tapped = {name: _Tap.apply(tensors[name], listener.key, text, name, *detached) for name in by}
    output = call.on(listener.loss, tapped)
    _report(listener.key, text, "", detached, [one.detach() for one in _floats_in(output)])
    return output


@torch.library.custom_op("lossprobe::report", mutates_args=(), tags=[torch.Tag.cudagraph_unsafe])  # type: ignore[untyped-decorator]
def _report(
    key: str, text: str, by: str, tensors: list[torch.Tensor], checked: list[torch.Tensor]
) -> None:
    if (listener := _listeners.get(key)) is None:
        return
    (order, names, numbers), plain, positional, autocast = ast.literal_eval(text)
    known = plain | dict(zip([*names, *numbers], tensors, strict=True))
    known |= {name: known[name].item() for name in numbers}
    arguments = {name: known.get(name, ...) for name in order}
    _read(listener, Call(arguments, positional, autocast), [by] * bool(by), checked)


_report.register_fake(lambda *_: None)
if hasattr(_report, "register_effect"):  # 2.9 lacks it, and cannot compile on this Python either
    _report.register_effect(torch.library.EffectType.ORDERED)  # or it is dead code


class _Tap(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, x: Any, key: str, text: str, name: str, *tensors: Any) -> Any:
        ctx.about = key, text, name
        ctx.save_for_backward(*tensors)
        return x.clone()  # which the compiler drops

    @staticmethod
    def backward(ctx: Any, gradient: Any) -> Any:
        _report(*ctx.about, list(ctx.saved_tensors), [gradient])
        return gradient, *[None] * (3 + len(ctx.saved_tensors))


def _read(listener: Listener, call: Call, by: Sequence[str], checked: Sequence[Any]) -> None:
    try:
        with torch.no_grad():
            _take_reading(listener, call, by, checked)
    except Exception as error:
        listener.give_up(error)


def _take_reading(listener: Listener, call: Call, by: Sequence[str], checked: Any) -> None:
    tensors = {name: one for name, one in _tensors(call).items() if one.numel()}
    checked = [one for one in checked if one.numel() and not listener.is_done]
    ranged = {} if by else {n: one for n, one in tensors.items() if one.is_floating_point()}
    for name in listener.masked & ranged.keys():
        ranged[name] = ranged[name].where(ranged[name] > -math.inf, ranged[name].max())
    if not (measured := [*ranged.values(), *checked]):
        return
    device = max((one.device for one in measured), key=lambda one: one.type != "cpu")
    if device.type == "cuda" and torch.cuda.is_current_stream_capturing():
        return
    wide = any(one.dtype == torch.float64 for one in measured)
    dtype = torch.float64 if wide else torch.float32
    rows = [torch.stack(torch.aminmax(one.detach())) for one in measured]
    extremes, copied = torch.stack([row.to(device, dtype, non_blocking=True) for row in rows]), None
    if device.type != "cpu":  # the run may reuse its tensors before the reading is looked at
        copies = {name: one.clone() for name, one in tensors.items() if not listener.is_done}
        call = call._replace(arguments={**call.arguments, **copies})
        extremes, copied = extremes.to("cpu", non_blocking=True), torch.Event(device)
        copied.record(torch.accelerator.current_stream(device))
    reading = _Reading(listener, call, by, [*ranged], extremes, copied)
    if copied is None:
        _look_at(reading)
        return
    _pending.append(reading)
    if not by:  # the device's backward thread could not run a gradient again
        settle(_MOST_PENDING)


def settle(most: int = 0) -> None:
    """Looks at the readings that have arrived, and waits until only `most` are left."""
    while _pending and (len(_pending) > most or _pending[0].copied.query()):
        reading = _pending.popleft()
        reading.copied.synchronize()
        _look_at(reading)


def _on_host(call: Call) -> dict[str, Array]:
    return {name: to_numpy(one).copy() for name, one in _tensors(call).items()}


def _look_at(reading: _Reading) -> None:
    listener, call, rows = reading.listener, reading.call, reading.extremes.tolist()
    if not reading.by:
        ranges = {
            name: Range(low, high, _name(call.arguments[name].dtype))
            for name, (low, high) in zip(reading.ranged, rows, strict=False)
        }
        listener.note_call(LIBRARY, call, ranges)
    ends = [end for row in rows[len(reading.ranged) :] for end in row]
    if not (listener.is_done or all(map(math.isfinite, ends))):
        recurs = functools.partial(_recurs, listener.loss, call, reading.by)
        is_nan = any(map(math.isnan, ends))
        fault = Fault(LIBRARY, call, _on_host(call), reading.by, is_nan, recurs)
        listener.note_fault(fault, waits=True)


def _recurs(loss: Callable[..., Any], call: Call, by: Sequence[str]) -> bool:
    """It leaves the run's random numbers as they were."""
    tensors = {name: one.detach().clone() for name, one in _tensors(call).items()}
    inputs = [tensors[name].requires_grad_() for name in by]
    device = inputs[0].device
    dtype = call.autocast and getattr(torch, call.autocast)
    with torch.random.fork_rng([device] * (device.type == "cuda")):
        with torch.autocast(device.type, dtype, enabled=bool(dtype)):
            output = call.on(loss, {name: one.clone() for name, one in tensors.items()})
        total = sum(one.mean() for one in _floats_in(output) if one.requires_grad)
        slopes = torch.autograd.grad(total, inputs)
    return not all(one.isfinite().all() for one in slopes)
