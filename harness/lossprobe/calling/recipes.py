"""Python source that calls a candidate as lossprobe did, for a test that needs no lossprobe."""

import ast
import inspect
import sys
from typing import Any

from lossprobe.calling.caller import Caller
from lossprobe.calling.convention import Candidate
from lossprobe.calling.registry import entry_points
from lossprobe.catalog.candidates import is_ours
from lossprobe.loading import specs
from lossprobe.loading.cells import notebook_cells, script_cells
from lossprobe.loading.definitions import definitions_for, standalone_source
from lossprobe.loading.upload import located, relative

# For each library: imports, an array from NumPy, a derivative of `loss`, and float64 NumPy back.
_LIBRARIES = {
    "numpy": ("", "array", "", "np.asarray(output).astype(float)"),
    "math": ("", "array.tolist()", "", "np.asarray(output, float)"),
    "torch": (
        "import torch",
        'torch.from_numpy(array.view(f"i{array.itemsize}")).view(getattr(torch, array.dtype.name))'
        ".to(DEVICE)",
        "x = x.requires_grad_()\n"
        "        return torch.autograd.grad(loss(x.clone(), z).sum(), x, create_graph=True)[0]",
        "output.detach().double().cpu().numpy()",
    ),
    "jax": (
        "import jax",
        "jax.device_put(array, jax.devices(DEVICE)[0])",
        "return jax.grad(lambda x: loss(x, z).sum())(x)",
        "np.asarray(output).astype(float)",
    ),
    "tensorflow": (
        "import tensorflow as tf",
        "tf.constant(array)",
        "with tf.GradientTape() as tape:\n"
        "            tape.watch(x)\n"
        "            output = loss(x, z)\n"
        "        return tape.gradient(output, x)",
        "np.asarray(output).astype(float)",
    ),
    "mlx": (
        "import mlx.core as mx",
        'mx.array(array.view(f"u{array.itemsize}")).view(getattr(mx, array.dtype.name))',
        "return mx.grad(lambda x: loss(x, z).sum())(x)",
        "np.array(output.astype(mx.float64))",
    ),
}


_LABELS = {
    "int": "z.astype(int)",
    "index": "z.argmax(axis=-1)",
    "sign": "np.where(z == 1, 1, -1).astype(z.dtype)",
}


def recipe(caller: Caller, candidate: Candidate) -> str:
    """A function body that takes NumPy arrays x and z, and returns the output as float64."""
    convention, binding = caller.convention, caller.binding
    imports, native, derivative, to_numpy = _LIBRARIES[caller.adapter.name]
    native = native.replace("DEVICE", repr(caller.adapter.device))
    ours = is_ours(candidate.name) and candidate.pickled is None
    loader = _copy_of(binding.function) if ours else _loader(candidate, caller.loaded[1])
    lines = [imports, *loader, "", "def native(array):", f"    return {native}", ""]
    if caller.adapter.name == "jax":
        lines.insert(1, f'jax.config.update("jax_enable_x64", {caller.format.bits == 64})')

    def code(arguments: dict[str, object]) -> list[str]:
        wrapped = dict(convention.params) if convention.params_as_arrays else {}
        return [
            f"{name}=native(np.array([{wrapped[name]!r}], x.dtype))"
            if name in wrapped
            else f"{name}={value!r}"
            for name, value in arguments.items()
        ]

    if binding.built_with is not None:
        lines.append(f"found = found({', '.join(code(binding.built_with))})")
    if binding.set_reduction:
        lines.append(f"found.reduction = {binding.set_reduction!r}")
    shaped = {"column": "{}[:, None]", "row": "{}[None]"}.get(convention.shape, "{}")
    labels = shaped.format("z")
    if convention.label_type == "dataset":
        lines.append("from types import SimpleNamespace")
        labels = "SimpleNamespace(get_label=lambda: z, get_weight=lambda: np.ones_like(z))"
    arrays = [shaped.format("x"), labels][: 1 + convention.labelled][
        :: -1 if convention.labels_first else 1
    ]
    if binding.by_keyword and binding.inputs:
        arrays = [f"{name}={each}" for name, each in zip(binding.inputs, arrays, strict=True)]
    method = f".{binding.method}" if binding.method and not ours else ""
    call = f"found{method}({', '.join([*arrays, *code(binding.extras)])})"
    picked = (
        f"[{caller.output_index}]"
        if len(convention.returns) > 1 and not caller.uses_sibling
        else ""
    )
    lines += [
        "",
        "def loss(x, z):",
        f"    return {'-' * caller.negates}{call}{picked}",
        "",
    ]
    if caller.derivatives:
        lines += [
            "def derivative(loss):",
            "    def slope(x, z):",
            f"        {derivative}",
            "",
            "    return slope",
            "",
        ]
    labels = _LABELS.get(convention.label_type, "z")
    first = "[0]" if convention.one_at_a_time and convention.reduction == "none" else ""
    function = "derivative(" * caller.derivatives + "loss" + ")" * caller.derivatives
    lines += [
        f"output = {function}(native(x){first}, native({labels}){first})",
        f"return {to_numpy}",
    ]
    return "\n".join(lines).strip()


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
            *_executed("\n".join(ast.unparse(each) for _, body in needed for each in body), name),
        ]
    if package:
        return [
            *lines,
            "import importlib",
            f"found = importlib.import_module({'.'.join([*package, path.stem])!r}).{name}",
        ]
    return [*lines, "import runpy", f"found = eval({name!r}, runpy.run_path({relative(path)!r}))"]


def _copy_of(function: Any) -> list[str]:
    source = standalone_source(
        function.__name__, inspect.getsource(sys.modules[function.__module__])
    )
    return [source, f"found = {function.__name__}"]


def _executed(source: str, name: str) -> list[str]:
    return [
        "source = (",
        *(f"    {line!r}" for line in source.splitlines(keepends=True)),
        ")",
        "exec(source, scope := {})",
        f"found = eval({name!r}, scope)",
    ]
