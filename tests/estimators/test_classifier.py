"""The classifier's surface: scikit-learn's conventions, weights, arguments and errors."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.callback import FitCallback
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

from mercer import GPClassifier, load, save
from mercer.kernels import RBF, Linear, Matern, Periodic

X, Y = load_iris(return_X_y=True)
NAMES = np.array(["setosa", "versicolor", "virginica"])
MODELS = [
    GPClassifier(),
    GPClassifier(method="variational"),
    GPClassifier(form="full", class_covariance=np.eye(3) + 0.3),
    GPClassifier(method="sparse", n_inducing=12),
    GPClassifier(method="sparse", n_inducing=6, form="full", inducing="d2", nystroem=True),
    GPClassifier(method="iterative"),
    GPClassifier(method="laplace"),
    GPClassifier(link="probit"),
]
each_model = pytest.mark.parametrize(
    "model", MODELS, ids=lambda model: "".join(repr(model).split())
)


def labels_for(model):
    return np.where(Y == 2, 2, 1) if model.method == "laplace" or model.link == "probit" else Y


@parametrize_with_checks([GPClassifier(), GPClassifier(method="iterative")])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_column_names():
    check_dataframe_column_names_consistency("GPClassifier", GPClassifier())


@each_model
def test_every_method(model, tmp_path):
    y = NAMES[labels_for(model)]
    model = clone(model).fit(X[::2], y[::2])
    queries = np.vstack([X[1::2], np.full((1, 4), 50), np.full((1, 4), -1e90)])
    probabilities = model.predict_proba(queries)
    assert model.score(X[1::2], y[1::2]) > 0.92
    assert_allclose(probabilities.sum(axis=1), 1)
    assert probabilities[-2:].max() < 0.75
    assert_array_equal(model.predict(queries), model.classes_[probabilities.argmax(axis=1)])
    assert_allclose(model.predict_proba(queries[3:4]), probabilities[3:4], atol=1e-9)
    mean, variance = model.predict_latent(queries)
    assert mean.shape == variance.shape == ((77,) if len(model.classes_) == 2 else (77, 3))
    assert np.all(variance >= 0)
    assert model.nystroem or np.all(variance[-1] > variance[:75].max(axis=0))
    assert -70 < model.log_evidence_ < 0
    save(model, tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert_allclose(loaded.predict_proba(queries), probabilities, atol=1e-9)
    assert_allclose(loaded.predict_latent(queries), (mean, variance), atol=1e-7)
    assert loaded.log_evidence_ == model.log_evidence_


@each_model
def test_weights_equal_repeats_in_any_order(model, rng):
    rows, y, counts = X[::4], labels_for(model)[::4], rng.integers(0, 4, 38)
    order = rng.permutation(np.repeat(np.arange(38), counts))
    weighted, repeated = clone(model).fit(rows, y, counts), clone(model).fit(rows[order], y[order])
    assert_allclose(weighted.predict_proba(X), repeated.predict_proba(X), atol=1e-9)


@pytest.mark.parametrize("method", ["auto", "sparse", "iterative"])
def test_csr_rows_equal_the_array(method, rng):
    rows = sparse.random_array((220, 600), density=0.02, rng=rng, format="csr")
    y = (rows @ rng.normal(size=600) > 0) * 1
    model = GPClassifier(
        method=method, n_inducing=30, inducing="random" if method != "sparse" else "kmeans"
    )
    thin, thick = clone(model).fit(rows, y), clone(model).fit(rows.toarray(), y)
    assert_allclose(thin.predict_proba(rows), thick.predict_proba(rows), atol=0.03)
    assert_allclose(
        thin.predict_latent(rows[:5].toarray()), thin.predict_latent(rows[:5]), atol=1e-6
    )


def test_class_weights(waves, tmp_path):
    data = waves(300, noise=0.7)
    y, rare = (data.y > 1.4) * 1, data.y_test > 1.4
    plain = GPClassifier().fit(data.X, y)
    balanced = GPClassifier(class_weight="balanced").fit(data.X, y)
    assert (
        balanced.predict(data.X_test)[rare].mean() > plain.predict(data.X_test)[rare].mean() + 0.15
    )
    save(GPClassifier(class_weight={1: 3}).fit(data.X, y), tmp_path / "model")
    given = load(tmp_path / "model")
    assert given.class_weight == {1: 3}
    assert_allclose(
        given.predict_proba(data.X), plain.fit(data.X, y, 1 + 2 * y).predict_proba(data.X)
    )


def test_a_class_without_weight_is_dropped():
    assert GPClassifier().fit(X, NAMES[Y], Y > 0).classes_.tolist() == ["versicolor", "virginica"]


@pytest.mark.parametrize(
    "y", [NAMES[Y].tolist(), pd.Series(NAMES[Y]), pd.Categorical(NAMES[Y]), Y > 0, 2.0 * Y - 1]
)
def test_labels_come_back_as_given(y):
    assert np.mean(GPClassifier().fit(X, y).predict(X) == np.asarray(y)) > 0.95


@pytest.mark.parametrize(
    "kernel",
    [
        "rbf",
        Linear() + 1,
        RBF(columns=[2]) + Linear(),
        RBF() * Periodic(columns=[0], period=9.0),
        RBF(1e-4, 1e-3),
    ],
    ids=repr,
)
@pytest.mark.parametrize("method", ["auto", "iterative"])
def test_other_kernels(kernel, method, rng):
    rows = np.tile(X, (2, 1)) + 0.05 * rng.normal(size=(300, 4))
    assert GPClassifier(kernel, method=method).fit(rows, np.tile(Y, 2)).score(X, Y) > 0.92


def test_fixed_numbers_stay(rng):
    rows, y = rng.normal(size=(300, 3)), np.arange(300) % 3
    for method in ("auto", "iterative"):
        model = GPClassifier(Matern(2.0, fixed=["lengthscale"]), method=method).fit(
            rows + y[:, None], y
        )
        assert model.kernel_.lengthscale == 2.0


def test_the_model_keeps_no_view_of_its_input():
    rows = X.copy()
    model = GPClassifier().fit(rows, Y)
    before = model.predict_proba(X)
    rows[:] = 0
    assert_array_equal(model.predict_proba(X), before)


def test_a_callback_stops_the_solver_which_then_warns(waves):
    class Stop(FitCallback):
        def on_fit_task_end(self, estimator, context):
            return True

    data = waves(1500)
    with pytest.warns(ConvergenceWarning, match="short of tol"):
        model = GPClassifier().set_callbacks(Stop()).fit(data.X, data.y > 0)
    assert model.n_iter_ < 10
    assert np.isfinite(model.predict_proba(data.X_test)).all()


@pytest.mark.parametrize(
    ("arguments", "y", "message"),
    [
        ({}, Y * 0, "one class"),
        ({}, X[:, 0], "use GPRegressor"),
        ({}, np.where(np.arange(150) == 7, np.nan, Y), "nan, which is no class, in row 7"),
        ({}, ["a", None] + ["b"] * 148, "None, which is no class, in row 1"),
        ({}, ["a", np.nan] + ["b"] * 148, "in row 1"),
        ({}, np.array(["a", 1] * 75, dtype=object), "mixes text with"),
        ({"method": "exact"}, Y, "method must be auto, variational"),
        ({"method": "laplace"}, Y, "two classes, not 3"),
        ({"method": "sparse", "link": "probit"}, Y > 0, 'needs method="laplace"'),
        ({"method": "sparse", "form": "coupled"}, Y, '"full" and "factorised"'),
        ({"inducing": X[:3], "form": "coupled"}, Y, '"full" and "factorised"'),
        ({"method": "iterative", "class_covariance": "learn"}, Y, 'needs method="variational"'),
        ({"class_covariance": -np.eye(3)}, Y, "3 x 3 covariance"),
        ({"class_covariance": "learn"}, Y > 0, "needs three classes"),
        ({"inducing": [[1.0]]}, Y, "inducing has 1 columns"),
        ({"n_inducing": 0}, Y, "positive integer"),
        ({"mean": [0, 1]}, Y, "mean must be"),
        ({"class_weight": {"one": 2}}, Y, "names 'one'"),
        ({"class_weight": {1: -2}}, Y, "none negative"),
        ({"form": "full", "memory": "16MB"}, np.arange(150) % 10, 'use method="iterative"'),
    ],
)
def test_errors(arguments, y, message):
    with pytest.raises(ValueError, match=message):
        GPClassifier(**arguments).fit(X, y)
