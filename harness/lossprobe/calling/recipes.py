"""Python source that calls a candidate as lossprobe did, for a test that needs no lossprobe."""

import ast
import functools
import inspect
import sys
from typing import Any

from lossprobe.calling import conversions
from lossprobe.calling.caller import Caller
from lossprobe.calling.convention import Candidate
from lossprobe.calling.conversions import CONVERSIONS, Dataset
from lossprobe.calling.registry import entry_points
from lossprobe.calling.whole import WholeCaller, seed_weights
from lossprobe.catalog.candidates import is_ours
from lossprobe.catalog.signature import predictions
from lossprobe.loading import specs
from lossprobe.loading.cells import notebook_cells, script_cells
from lossprobe.loading.definitions import definitions_for, standalone_source
from lossprobe.loading.upload import located, relative


def recipe(caller: Caller, candidate: Candidate) -> str:
    """A function body that takes NumPy `arrays`, and returns the output as float64."""
    convention, binding, adapter = caller.convention, caller.binding, caller.adapter
    ours = is_ours(candidate.name) and candidate.pickled is None
    convert = CONVERSIONS.get(convention.label_type)
    wrapper = Dataset if convention.label_type == "dataset" else None
    slope = adapter.derivative if caller.derivatives else None
    used: list[Any] = [adapter.put, adapter.to_numpy, slope, convert, wrapper]
    used += [conversions.typed, conversions.losses_in, seed_weights] * bool(convention.signature)
    used += [conversions.built_each_call] * bool(binding.built_each_call)
    widens = bool(caller.hints.autocast) and convention.labelled and not convention.signature
    used += [conversions.widened] * widens
    lines = [_source_of(*filter(None, used))]
    if adapter.name == "jax":
        lines.append(f'jax.config.update("jax_enable_x64", {caller.format.bits == 64})')
    if ours:
        lines += [_source_of(binding.function), f"found = {binding.function.__name__}"]
    else:
        lines += _loader(candidate, caller.loaded[1])

    def code(arguments: dict[str, object]) -> list[str]:
        wrapped = dict(convention.params) if convention.params_as_arrays else {}
        return [
            f"{name}=put(np.array([{wrapped[name]!r}], arrays[0].dtype), {adapter.device!r})"
            if name in wrapped
            else f"{name}={value!r}"
            for name, value in arguments.items()
        ]

    lines += ["seed_weights()"] * bool(convention.signature)
    if binding.built_each_call:
        lines.append(f"found = built_each_call(found, *{binding.built_each_call!r})")
    if binding.built_with is not None:
        lines.append(f"found = found({', '.join(code(binding.built_with))})")
    if binding.set_reduction:
        lines.append(f"found.reduction = {binding.set_reduction!r}")
    method = f".{binding.method}" if binding.method and not ours else ""
    if isinstance(caller, WholeCaller):
        return "\n".join([*lines, *_whole_call(caller, f"found{method}", code(binding.extras))])
    names = ["x", "z"][: 1 + convention.labelled]
    axis = {"column": "[:, None]", "row": "[None]"}.get(convention.shape, "")
    passed = [
        f"Dataset({name}{axis})" if wrapper and name == "z" else name + axis for name in names
    ]
    passed = binding.passed(passed[:: -1 if convention.labels_first else 1])
    call = f"found{method}({', '.join([*passed, *code(binding.extras)])})"
    picked = f"[{caller.output_index}]" * (len(convention.returns) > 1 and not caller.uses_sibling)
    first = "[0]" * (convention.one_at_a_time and convention.reduction == "none")
    function = "derivative(" * caller.derivatives + "loss" + ")" * caller.derivatives
    lines += [
        _definition(caller, "loss", names, f"{'-' * caller.negates}{call}{picked}"),
        *([f"arrays = arrays[0], {convert.__name__}(arrays[1])"] if convert else []),
        *["arrays = arrays[0], widened(arrays[1])"] * widens,
        f"output = {function}(*(put(array, {adapter.device!r}){first} for array in arrays))",
        "return to_numpy(output).astype(float)",
    ]
    return "\n".join(lines)


def _definition(caller: Caller, name: str, parameters: list[str], result: str) -> str:
    autocast, device = caller.hints.autocast, caller.adapter.device
    decorator = f"@torch.autocast({device!r}, torch.{autocast})\n" if autocast else ""
    return f"\n{decorator}def {name}({', '.join(parameters)}):\n    return {result}\n"


def _whole_call(caller: WholeCaller, function: str, extras: list[str]) -> list[str]:
    convention, device = caller.convention, caller.adapter.device
    names = [argument.name for argument in convention.signature]
    call = f"{function}({', '.join([*caller.binding.passed(names), *extras])})"
    loss = "losses"
    if caller.derivatives:
        loss = f"derivative(lambda *given: losses(*given)[0], {predictions(convention.signature)})"
    module = (
        "if isinstance(found, torch.nn.Module):\n"
        f"    found.to({device!r}, torch.{caller.weights_format.name})"
    )
    return [
        *[module] * (caller.adapter.name == "torch"),
        _definition(caller, "losses", names, f"losses_in({call})"),
        f"types = {caller.types!r}",
        f"output = {loss}(*(put(typed(*pair, own), {device!r}) "
        "for pair, own in zip(arrays, types)))",
        "return np.concatenate([np.ravel(to_numpy(part)).astype(float) for part in output])",
    ]


def _source_of(*definitions: Any) -> str:
    """With what they need from their modules."""
    parts = (part for one in definitions for part in _standalone(one).split("\n\n\n"))
    return "\n\n".join(dict.fromkeys(part.strip() for part in parts)) + "\n"


@functools.cache
def _standalone(definition: Any) -> str:
    module = sys.modules[definition.__module__]
    return standalone_source(definition.__name__, inspect.getsource(module))


def _loader(candidate: Candidate, loaded_method: str | None) -> list[str]:
    """Lines that bind `found`. Source is copied in where the original cannot be imported."""
    spec = candidate.name
    if candidate.pickled is not None and ":" not in spec:
        return ['raise NotImplementedError("bind `found` to the loss here")']
    if ":" not in spec:
        spec = f"{entry_points()[spec].module}:{entry_points()[spec].attr}"
    where, _, name = spec.rpartition(":")
    if loaded_method is not None:
        name = name.removesuffix(f".{loaded_method}")
    if not specs.is_file_spec(spec):
        return ["import importlib", f"found = importlib.import_module({where!r}).{name}"]
    path = located(where)
    root, package = specs.package_of(path)
    lines = [
        "import sys",
        f"sys.path[:0] = {[relative(root), relative(path.parent)][: 1 + bool(package)]!r}",
    ]
    if candidate.hints.extract or path.suffix == ".ipynb":
        cells = notebook_cells(path) if path.suffix == ".ipynb" else script_cells(path)
        needed = definitions_for(name.partition(".")[0], cells)
        return [
            *lines,
            "# A copy: the file cannot be imported.",
            *_executed(
                "\n".join(ast.unparse(statement) for _, body in needed for statement in body), name
            ),
        ]
    if package:
        return [
            *lines,
            "import importlib",
            f"found = importlib.import_module({'.'.join([*package, path.stem])!r}).{name}",
        ]
    return [*lines, "import runpy", f"found = eval({name!r}, runpy.run_path({relative(path)!r}))"]


def _executed(source: str, name: str) -> list[str]:
    return [
        "source = (",
        *(f"    {line!r}" for line in source.splitlines(keepends=True)),
        ")",
        "exec(source, scope := {})",
        f"found = eval({name!r}, scope)",
    ]
