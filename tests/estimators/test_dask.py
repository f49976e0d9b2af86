"""Fits on real worker processes equal those in one process."""

import os
import signal

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.distributed import Client
from numpy.testing import assert_allclose, assert_array_equal

from mercer import GPClassifier, GPRegressor, KernelPCA, load, save
from mercer.kernels import RBF

RNG = np.random.default_rng(0)
X = RNG.uniform(-2, 2, (3000, 2))
F = np.sin(2 * X[:, 0]) + np.cos(1.5 * X[:, 1])
Y = F + 0.1 * RNG.normal(size=3000)
FIXED = {"kernel": RBF(0.8, 2.0), "optimize": False, "inducing": X[:30]}


@pytest.fixture(autouse=True)
def client(cluster, monkeypatch):
    def refuse(*arguments):
        raise AssertionError("rows came to the driver")

    monkeypatch.setattr(da.Array, "__array__", refuse)
    with Client(cluster) as connected:
        yield connected


def spread(values):
    return da.from_array(values, ((700, 0, 1300, 1000), *[1] * (values.ndim - 1)))


@pytest.mark.parametrize("method", ["auto", "sor"])
def test_regression_equals_one_process_and_predicts_lazily(method, tmp_path):
    weight, model = 1.0 + np.arange(3000) % 3, GPRegressor(method=method, noise=0.01, **FIXED)
    expected = model.fit(X, Y, weight).predict(X, return_std=True)
    model.fit(spread(X), da.from_array(Y, 500), spread(weight))
    save(model, tmp_path / "model")
    found = load(tmp_path / "model").predict(spread(X), return_std=True)
    assert all(isinstance(each, da.Array) for each in found)
    assert_allclose(da.compute(*found), expected, atol=1e-7)


@pytest.mark.parametrize(
    "options",
    [
        {"method": "committee"},
        {"method": "subset", "n_inducing": 200},
        {"likelihood": "student-t", "optimize": False},
    ],
    ids=str,
)
def test_the_other_regressors_on_frames(options):
    frame = dd.from_pandas(pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": Y}), 3)
    model = GPRegressor(RBF(0.8, 2.0), **{"n_inducing": 60} | options).fit(
        frame[["a", "b"]], frame.y
    )
    assert np.std(model.predict(frame[["a", "b"]]).compute() - F) < 0.06
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame[["b", "a"]])


@pytest.mark.parametrize("cuts", [[0], [-0.5, 0.5]])
def test_classes_sorted_across_partitions(cuts):
    order = np.argsort(Y)
    y = np.array(["low", "high", "top"])[np.digitize(Y[order], cuts)]
    model = GPClassifier(
        method="propagation", tol=1e-3, class_weight="balanced", **FIXED | {"inducing": X[:8]}
    )
    expected = model.fit(X[order], y).predict_proba(X)
    model.set_params(method="auto").fit(spread(X[order]), spread(y))
    assert_allclose(model.predict_proba(spread(X)).compute(), expected, atol=1e-4)
    assert_array_equal(model.predict(spread(X)).compute(), model.predict(X))


def test_kernel_pca_equals_the_whole_matrixs():
    whole = KernelPCA(3, kernel=RBF([1.0, 2.0]), tol=1e-4)
    expected, model = whole.fit_transform(X), KernelPCA(3, kernel=whole.kernel, n_landmarks=100)
    assert_allclose(np.abs(model.fit_transform(spread(X)).compute()), np.abs(expected), atol=1e-3)
    assert_allclose(model.explained_variance_ratio_, whole.explained_variance_ratio_, rtol=1e-4)


def test_errors_name_their_cause():
    with pytest.raises(ValueError, match="partition 2: X contains NaN in row 5, column 1"):
        GPRegressor().fit(spread(np.where(X[705, 1] == X, np.nan, X)), spread(Y))
    with pytest.raises(ValueError, match="y must be one too"):
        GPRegressor().fit(spread(X), Y)
    with pytest.raises(ValueError, match="needs its rows in memory"):
        GPRegressor(method="exact").fit(spread(X), spread(Y))


def test_a_worker_killed_in_mid_fit_changes_nothing(client, monkeypatch):
    from mercer.inference.inducing import bound, learning

    monkeypatch.setattr(learning, "ADAM_STEPS", 4)
    monkeypatch.setattr(learning, "LAST_STEPS", 3)
    expected = GPRegressor(n_inducing=20).fit(spread(X), spread(Y)).predict(X, return_std=True)
    calls, gradient, pids = [], bound.gradient, set(client.run(os.getpid).values())

    def killing(*arguments):
        calls.append(1)
        if len(calls) == 3:
            busiest = max((held := client.has_what()), key=lambda worker: len(held[worker]))
            os.kill(client.run(os.getpid)[busiest], signal.SIGKILL)
        return gradient(*arguments)

    monkeypatch.setattr(bound, "gradient", killing)
    found = GPRegressor(n_inducing=20).fit(spread(X), spread(Y)).predict(X, return_std=True)
    client.wait_for_workers(2)
    assert set(client.run(os.getpid).values()) != pids
    assert_array_equal(found, expected)
