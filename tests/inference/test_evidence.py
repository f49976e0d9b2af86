import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import multivariate_normal

from mercer import GPRegressor
from mercer.engine.resources import SERIAL
from mercer.inference.observations import Observations
from mercer.inference.regression.objective import Model, Objective, Space
from mercer.inference.regression.posterior import variance_scale
from mercer.kernels import RBF, Linear, Matern


@pytest.mark.parametrize("rows", [40, 120])
@pytest.mark.parametrize("tied", [frozenset(), frozenset({"lengthscale", "left__lengthscale"})])
@pytest.mark.parametrize("kernel", [Matern([1.0, 2.0]), RBF([1.0, 2.0]) + Linear()], ids=repr)
def test_the_gradient_matches_differences(kernel, tied, rows, rng):
    X = np.repeat(rng.normal(size=(rows, 2)), 2, axis=0)
    y, weight = rng.normal(size=(2 * rows, 1)), rng.uniform(1, 3, 2 * rows)
    data = Observations.merge(X, y, weight, np.repeat(rng.random(rows), 2), 0)
    space = Space(Model(kernel.resolve(), 0.3, 0.2), 1.5, True, True, tied=tied)
    objective = Objective(space, [(data, data.counts()), (data[:9], data.counts()[:9])], SERIAL)
    position = 0.3 * rng.normal(size=len(space.origin()))
    steps = 1e-5 * np.eye(len(position))
    numeric = [
        (objective.value(position + h) - objective.value(position - h)) / 2e-5 for h in steps
    ]
    point = objective(position)
    assert_allclose(point.gradient, numeric, rtol=1e-6, atol=1e-7)
    assert np.linalg.eigvalsh(point.curvature).min() > 0


@pytest.mark.parametrize("noise", [1e-2, 1e-7])
def test_float32_keeps_the_evidence_or_gives_way(noise, waves, monkeypatch):
    rows = waves(600, noise**0.5)
    data = Observations.merge(rows.X, rows.y[:, None], np.ones(600), np.zeros(600), 0)
    space = Space(Model(Matern([3.0, 4.0], 2.0), noise, 0.0), 1.0, True, True)
    objective = Objective(space, [(data, data.counts())], SERIAL)
    quick = objective(space.origin())
    monkeypatch.setattr("mercer.inference.regression.evidence.SINGLE_ROWS", 10**9)
    precise = objective(space.origin())
    error = quick.gradient - precise.gradient
    assert quick.value == pytest.approx(precise.value, abs=0.1)
    assert error @ np.linalg.solve(precise.curvature, error) < 0.01


@given(st.integers(0, 10**6))
def test_merging_repeats_keeps_the_evidence(seed):
    rng = np.random.default_rng(seed)
    X, y = rng.integers(3, size=(25, 2)).astype(float), rng.integers(3, size=25).astype(float)
    known, kernel = rng.choice([0.0, 0.5], 25), RBF(1.5, 2.0)
    model = GPRegressor(kernel, noise=0.3, optimize=False).fit(X, y, noise=known)
    reference = multivariate_normal(np.full(25, y.mean()), kernel(X) + np.diag(0.3 + known))
    assert_allclose(model.log_evidence_, reference.logpdf(y))


def test_merged_rows_do_not_depend_on_order_or_units(rng):
    X, y = rng.integers(9, size=(200, 3)).astype(float), rng.normal(size=(200, 1))
    order, ones = rng.permutation(200), np.ones(200)
    first = Observations.merge(X, y, ones, 0 * ones, 0)
    second = Observations.merge(X[order] * [1e3, 1, 1e-3] + 7, y[order], ones, 0 * ones, 0)
    assert_array_equal(first.y, second.y)
    assert len(first) == len(np.unique(X, axis=0))


def test_the_variance_is_rescaled_only_when_errors_call_for_it(rng):
    scores = rng.normal(size=4000)
    assert variance_scale(scores) == 1
    assert variance_scale(2 * scores) == pytest.approx(4, rel=0.1)
    assert variance_scale(2 * scores[:50]) == 1
