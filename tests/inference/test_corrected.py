"""Regression beyond the reach of `iterative`."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

from mercer import GPRegressor, load, save
from mercer.inference.regression import choice
from mercer.kernels import RBF


@pytest.fixture
def short_reach(monkeypatch):
    for name, rows in ("EXACT_ROWS", 80), ("LEAST_SOLVED", 20):
        monkeypatch.setattr(choice, name, rows)
    return partial(monkeypatch.setattr, choice, "ITERATIVE_ROWS")


def smooth(rng, rows):
    X = rng.normal(size=(rows, 10))
    return X, np.sin(X[:, :5].sum(axis=1) / 2) + X[:, 5] * X[:, 6] / 2 + 0.1 * rng.normal(size=rows)


def test_with_every_row_a_neighbour_the_correction_is_exact(short_reach, rng, tmp_path):
    short_reach(100)
    (X, y), weight = smooth(rng, 240), rng.integers(1, 4, 240)
    fixed = partial(GPRegressor, RBF(3.0, 1.0), noise=0.01, optimize=False)
    model = fixed().fit(X[:90], y[:90], weight[:90])
    for start, stop in (90, 150), (150, 240):
        save(model.partial_fit(X[start:stop], y[start:stop], weight[start:stop]), tmp_path / "m")
        model = load(tmp_path / "m")
    at_once, exact = fixed().fit(X[:160], y[:160]), fixed(method="exact")
    assert at_once.method_ == model.method_ == "local"
    assert len(at_once.regressions_[0].posterior.alpha) < 160
    for ours, data in (at_once, (X[:160], y[:160])), (model, (X, y, weight)):
        expected = exact.fit(*data).predict(X[:20] + 0.1, return_std=True)
        assert_allclose(ours.predict(X[:20] + 0.1, return_std=True), expected, atol=1e-7)


def test_the_error_does_not_jump_at_the_switch(short_reach, rng):
    short_reach(3000)
    (X, y), (queries, truth) = smooth(rng, 3300), smooth(rng, 600)
    fixed = partial(GPRegressor, RBF(4.0, 4.0), noise=0.01, optimize=False)
    models = [fixed().fit(X[:3000], y[:3000]), fixed().fit(X, y), fixed(method="local").fit(X, y)]
    before, after, alone = (np.std(model.predict(queries) - truth) for model in models)
    assert [model.method_ for model in models] == ["iterative", "local", "local"]
    assert after < 1.02 * before < 0.9 * alone
