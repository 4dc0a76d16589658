"""Whatever the readers are fed, they give a result or a clear error."""

import contextlib
import io
import json
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers import TESTS
from lossprobe.calling.examples import read_example
from lossprobe.catalog.signature import ROLES
from lossprobe.config import files, options, pyproject, witnesses
from lossprobe.config.values import takes
from lossprobe.errors import LossprobeError
from lossprobe.gate.baselines import Baseline
from lossprobe.gate.objections import objection
from lossprobe_reports import terminal
from lossprobe_reports.formats import FORMATS, render

pytestmark = pytest.mark.quick

texts = (
    st.text()
    | st.text("0123456789.,:=*-+ einfax")
    | st.sampled_from(["float32", "nan", "a=1", "1e999", "0x1p9999"])
)
scalars = st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | texts
values = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=2),
    max_leaves=4,
)
many = settings(max_examples=300)


@contextlib.contextmanager
def file_with(content):
    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(LossprobeError):
        (Path(folder) / "file").write_bytes(
            content if isinstance(content, bytes) else content.encode()
        )
        yield Path(folder) / "file"


@settings(max_examples=1500)
@given(st.sampled_from(sorted(options.OPTIONS)), values | st.floats())
def test_options(name, value):
    try:
        parsed = options.parse({name: value})
        hash(options.settings_from(parsed))
    except LossprobeError as error:
        assert str(error).startswith(f"--{name}")


@many
@given(
    st.sampled_from(["candidates", "baseline", "out", "inputs", "function", "dtype", "x"]),
    values,
    st.binary(max_size=8),
    st.booleans(),
)
def test_config(key, value, noise, noisy):
    def toml(value):
        if isinstance(value, dict):
            return (
                "{"
                + ", ".join(f"{toml(name)} = {toml(each)}" for name, each in value.items())
                + "}"
            )
        return f"[{', '.join(map(toml, value))}]" if isinstance(value, list) else json.dumps(value)

    with file_with(f"[tool.lossprobe]\n{key} = {toml(value)}\n".encode() + noise * noisy) as path:
        assert all(isinstance(name, str) for name, _ in pyproject.read(path).select((), {}))


@settings(max_examples=600)
@given(
    st.sampled_from(["x", "é", "2", ""]),
    st.sampled_from([*ROLES, "other"]),
    st.just("") | st.text("0123456789.:-einf", max_size=9).map("({})".format),
    st.lists(st.sampled_from(["N", "C", "0", "4", "²", "9999999", ""]), max_size=3).map(",".join),
)
def test_a_printed_signature_reads_back(name, role, bounds, axes):
    try:
        (argument,) = takes(f"{name}={role}{bounds}[{axes}]")
    except ValueError:
        return
    assert takes(str(argument)) == (argument,)
    assert ROLES[role].range[0] <= argument.range[0] <= argument.range[1] <= ROLES[role].range[1]


@many
@given(st.sampled_from([np.savez, np.savez_compressed]), st.data())
def test_a_damaged_example_is_refused_or_read_as_it_was(save, data):
    arrays, saved = {"pred": np.float32([0.25, -3]), "target": np.int64([1, 0])}, io.BytesIO()
    save(saved, **arrays)
    content = bytearray(saved.getvalue())
    at = data.draw(st.integers(0, len(content) - 1))
    content[at : at + data.draw(st.sampled_from([0, 1, 999]))] = data.draw(st.binary(max_size=2))
    with file_with(bytes(content)) as path:
        call = read_example(str(path), options.Hints(), [*arrays])
        assert all(np.array_equal(array, arrays[name]) for name, array in call.arrays.items())


def damaged(data, document):
    """With one value, anywhere in it, replaced."""
    holder = document
    while True:
        key = data.draw(
            st.sampled_from(sorted(holder) if isinstance(holder, dict) else range(len(holder)))
        )
        if (
            not isinstance(holder[key], dict | list)
            or not holder[key]
            or data.draw(st.integers(0, 9)) == 5
        ):
            holder[key] = data.draw(values | st.just([]))
            return json.dumps(document)
        holder = holder[key]


@many
@given(st.data())
def test_baselines(data):
    result = files.read_run(TESTS / "formats" / "result-1.json").results[0]
    with file_with(
        damaged(data, json.loads((TESTS / "formats" / "baseline-1.json").read_text()))
    ) as path:
        baseline = Baseline(path)
        assert all(
            isinstance(objection(baseline, result, each), str | None) for each in result.findings
        )


@many
@given(st.data())
def test_results(data):
    document = json.loads((TESTS / "formats" / "result-1.json").read_text())
    with file_with(damaged(data, {"schema": 1, "results": document["results"]})) as path:
        run = files.read_run(path)
        assert all(render(run, extension) for extension in FORMATS)
        assert isinstance(terminal.render(run), str)


def test_a_stored_baseline_of_version_1_still_opens_whole(tmp_path):
    baseline = Baseline(TESTS / "formats" / "baseline-1.json")
    assert witnesses.read("8,1") in baseline.witnesses_of("naive")[0][2]
    original, baseline.path = baseline.path, tmp_path / "again.json"
    baseline.write()
    assert baseline.path.read_text() == original.read_text().replace('baseline": 1', 'baseline": 2')
