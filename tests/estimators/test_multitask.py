"""Multi-task regression against the dense Gaussian, and on tasks that do inform each other."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.optimize import approx_fprime
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

from mercer import GPRegressor, MultiTaskGPRegressor, load, save
from mercer.engine.resources import SERIAL
from mercer.inference.observations import Observations
from mercer.inference.tasks.evidence import Block
from mercer.inference.tasks.learning import Space
from mercer.kernels import Matern

UNITS = np.array([1, 1e3, 1e-2])
KERNEL = Matern(np.array([0.9, 1.3]), 1.5)
B = np.array([[1, 0.6, -0.4], [0.6, 2, 0], [-0.4, 0, 1]]) * np.outer(UNITS, UNITS)
NOISE, MEAN = np.array([0.1, 0.02, 0.3]) * UNITS**2, UNITS / 5


@parametrize_with_checks([MultiTaskGPRegressor()])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_column_names():
    check_dataframe_column_names_consistency("MultiTaskGPRegressor", MultiTaskGPRegressor())


@pytest.fixture(params=[0, 3], ids=["eigenvectors", "factors"])
def either_algebra(request, monkeypatch):
    for module in ("evidence", "posterior"):
        monkeypatch.setattr(f"mercer.inference.tasks.{module}.FEW_TASKS", request.param)


@pytest.mark.usefixtures("either_algebra")
@pytest.mark.parametrize("method", ["exact", "iterative", "local"])
@pytest.mark.parametrize("form", ["whole", "gaps", "column"])
def test_it_is_the_dense_gaussian(method, form, rng, tmp_path):
    X, T = rng.normal(size=(25, 2))[np.arange(30) % 25], rng.normal(size=(7, 2))
    Y = rng.normal(size=(30, 3)) * UNITS
    Y[rng.random(Y.shape) < 0.3 * (form != "whole")] = np.nan
    rows, task = np.nonzero(~np.isnan(Y))
    C = B[task][:, task] * KERNEL(X[rows]) + np.diag(NOISE[task])
    cross, y = B[:, None, task] * KERNEL(T, X[rows]), Y[rows, task] - MEAN[task]
    mean = MEAN + (cross @ np.linalg.solve(C, y)).T
    variance = 1.5 * B.diagonal() + NOISE - np.vecdot(cross @ np.linalg.inv(C), cross).T
    model = MultiTaskGPRegressor(KERNEL, task_covariance=B, noise=NOISE, mean=MEAN, optimize=False)
    model.set_params(method=method, tol=1e-4)
    if form == "column":
        model.set_params(task_column=0).fit(np.c_[10 * task, X[rows]], Y[rows, task])
        T = np.c_[np.tile([0, 10, 20], 7), T.repeat(3, axis=0)]
    else:
        model.fit(X, Y)
    save(model, tmp_path / "model")
    found = np.reshape(load(tmp_path / "model").predict(T, return_std=True), (2, 7, 3))
    assert_allclose(found / UNITS, [mean, variance**0.5] / UNITS, atol=1e-5)
    normal = stats.multivariate_normal(cov=C / np.outer(UNITS[task], UNITS[task]))
    expected = normal.logpdf(y / UNITS[task]) - np.log(UNITS[task]).sum()
    assert_allclose(model.log_evidence_, expected, rtol=1e-5)
    assert_allclose(model.task_covariance_, B)
    assert (model.method_ == "kronecker") == ((method, form) == ("exact", "whole"))


@pytest.mark.usefixtures("either_algebra")
@pytest.mark.parametrize("stacked", [False, True])
def test_the_gradient(stacked, rng):
    X, y = rng.normal(size=(20, 2))[np.arange(26) % 20], rng.normal(size=(26, 1 if stacked else 3))
    data = Observations.merge(X, y, rng.uniform(1, 2, 26), np.zeros(26), 0)
    blocks = [Block(data, np.arange(20) % 3 if stacked else None)]
    space = Space(
        KERNEL, np.full(3, 0.3), np.ones(3), rng.normal(size=(3, 2)), 0.0, (True,) * 7, True
    )
    position = rng.normal(size=sum(space.sizes)) / 5
    expected = approx_fprime(position, lambda at: space.objective(blocks, SERIAL, at)[0], 1e-7)
    assert_allclose(space.objective(blocks, SERIAL, position)[1], expected, atol=1e-4)


@pytest.mark.parametrize("rows", [150, 2000])
def test_one_task_fills_anothers_gap_in_other_units(rows, waves, rng):
    data = waves(rows)
    Y = np.c_[data.y, 50 - 1e4 * (data.f + 0.3 * rng.normal(size=rows))]
    Y[data.X[:, 0] > 0, 1] = np.nan
    model, expected = MultiTaskGPRegressor().fit(data.X, Y), 50 - 1e4 * data.y_test
    assert model.score(data.X_test, np.c_[data.y_test, expected]) > 0.94
    assert model.task_correlation_[0, 1] < -0.9
    assert_allclose(model.noise_**0.5, [0.1, 3000], rtol=0.3)


def test_small_tasks_borrow_and_each_structure_has_its_form(rng):
    task = np.arange(1200) % 30
    x, slopes = rng.uniform(-2, 2, 1200), 0.2 * rng.normal(size=30)
    X = pd.DataFrame({"site": [f"s{t}" for t in task], "x": x})
    y, scores, forms = np.sin(3 * x) + slopes[task] * x + 0.1 * rng.normal(size=1200), {}, {}
    for name in ("independent", "pooled", "combined", "learned"):
        model = MultiTaskGPRegressor(task_covariance=name, task_column="site", shared_noise=True)
        scores[name] = model.fit(X[:240], y[:240]).score(X[240:], y[240:])
        forms[name] = (
            np.ptp(model.task_covariance_[~np.eye(30, dtype=bool)]),
            model.task_correlation_[0, 1],
        )
        assert np.ptp(model.noise_) == 0
    assert min(scores["learned"], scores["combined"]) > max(scores["pooled"], scores["independent"])
    assert_allclose([forms["independent"], forms["pooled"]], [(0, 0), (0, 1)], atol=1e-9)
    assert forms["combined"][0] < 1e-9 < forms["learned"][0]
    with pytest.raises(ValueError, match="row 1 has the task 'new'"):
        model.predict(pd.DataFrame({"site": ["s1", "new"], "x": [0, 0]}))


def test_jura(shared_data):
    with np.load(shared_data / "jura.npz") as table:
        X, Y = np.r_[table["X"], table["X_test"]], np.r_[table["y"], table["y_test"]][:, [0, 4, 6]]
    true, Y[259:, 0] = Y[259:, 0].copy(), np.nan
    together = MultiTaskGPRegressor().fit(X, Y).predict(X[259:])[:, 0]
    alone = GPRegressor().fit(X[:259], Y[:259, 0]).predict(X[259:])
    assert np.abs(together - true).mean() < 0.85 * np.abs(alone - true).mean()


@pytest.mark.parametrize(
    ("options", "y", "message"),
    [
        ({}, [[1, np.nan]] * 3, "only NaN in column 1"),
        ({"task_column": 0}, np.eye(3), "one column"),
        ({"task_column": "site"}, [1, 2, 3], "needs the task_column"),
        ({"task_covariance": -np.eye(3)}, np.eye(3), "3 x 3 covariance"),
        ({"task_covariance": "full"}, np.eye(3), "pooled or combined"),
    ],
)
def test_errors(options, y, message):
    with pytest.raises(ValueError, match=message):
        MultiTaskGPRegressor(**options).fit(np.eye(3), y)


def test_intervals_from_few_rows_allow_for_what_was_learned(rng):
    covered = []
    for _ in range(20):
        X = rng.normal(size=(230, 3))
        Y = np.sin(X @ rng.normal(size=(3, 2))) + 0.3 * rng.normal(size=(230, 2))
        lower, upper = MultiTaskGPRegressor().fit(X[:30], Y[:30]).predict_interval(X[30:])
        covered.append((lower < Y[30:]) & (Y[30:] < upper))
    assert 0.92 < np.mean(covered) < 0.98
