"""Seeing a NumPy candidate's library calls, however it is written, and their weak spots."""

import dataclasses

import numpy as np
import pytest
from numpy import exp, log1p
from searchers import subject_for

from lossprobe.tasks.bench import Bench
from lossprobe.tasks.searching.watching import library_calls
from lossprobe.tasks.searching.weak_spots import LibraryFunction, weak_spots

X, Z = np.linspace(1, 2, 33), np.full(33, 0.25)
TAIL = np.exp(-X.astype(np.float32))


def calls_of(loss, **convention):
    subject = subject_for(loss)
    convention = dataclasses.replace(subject.convention, **convention)
    return library_calls(Bench(dataclasses.replace(subject, convention=convention)), X, Z)


def imported_names(x, z):
    return log1p(exp(-x)) + (1 - z) * x


def converted(x, z):
    x = np.array(np.asarray(x, dtype=np.float32))
    return np.log1p(np.exp(np.where(x > 0, -x, x))) + (1 - z) * x


def in_place(x, z):
    bend = np.negative(x)
    np.exp(bend, out=bend)
    return np.log1p(bend, out=bend) + (1 - z) * x


def masked(x, z):
    bend, above = np.empty_like(x), x > 0
    bend[above] = np.log1p(np.exp(-x[above]))
    bend[~above] = np.log1p(np.exp(x[~above])) - x[~above]
    return bend + (1 - z) * x


def stacked(x, z):
    return np.log1p(np.exp(np.stack([0 * x, -x], axis=-1))[:, 1]) + (1 - z) * x


def repeated(x, z):
    return (np.log1p(np.exp(-x)) + np.log1p(np.exp(-x))) / 2 + (1 - z) * x


def own_loop(x, z):
    return np.array([imported_names(each, label) for each, label in zip(x, z, strict=True)])


def averaged(x, z):
    return np.mean(imported_names(x, z))


@pytest.mark.parametrize(
    ("loss", "convention"),
    [
        *((each, {}) for each in (imported_names, converted, in_place, masked, stacked)),
        *((each, {}) for each in (repeated, own_loop)),
        (imported_names, {"shape": "column"}),
        (imported_names, {"shape": "row"}),
        (imported_names, {"shape": "scalar"}),
        (averaged, {"reduction": "mean"}),
    ],
)
def test_every_style_shows_the_same_calls(loss, convention):
    first, second = calls_of(loss, **convention)
    assert (first.function.ufunc, second.function.ufunc) == (np.exp, np.log1p)
    assert (first.arguments == -X).all()
    assert (second.arguments == TAIL).all()


def test_a_constant_operand_belongs_to_the_function():
    power, base = calls_of(lambda x, z: x**z + 10**x + x**x)
    assert (power.function.operands, base.function.operands) == ((None, 0.25), (10, None))


def test_calls_in_float64_and_on_a_part_of_the_inputs_are_left_out():
    assert not calls_of(lambda x, z: np.exp(x.astype(np.float64)) + np.log(x[x > 1.5]).sum())


def test_numpy_is_left_as_it_was_after_an_exception():
    before = np.asarray, np.array
    assert not calls_of(lambda x, z: 1 / 0)
    assert (np.asarray, np.array) == before


def test_weak_spots_are_the_worst_arguments_in_the_range():
    step = 2.0**-23
    arguments = np.arange(1.25, 1.27, step).astype(np.float32)
    errors = np.abs(np.exp(arguments) - np.exp(arguments.astype(np.float64))) / np.exp(arguments)
    spots = weak_spots(LibraryFunction(np.exp), 1.25, 1.27, step, 100)
    assert 95 <= len(spots) <= 100
    assert set(spots) <= set(arguments[np.argsort(errors)[-101:]])
