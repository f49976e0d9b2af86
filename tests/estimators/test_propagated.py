"""GPClassifier by propagation, against scikit-learn's Laplace and multinomial regression."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import gaussian_process
from sklearn.datasets import load_digits, load_iris
from sklearn.linear_model import LogisticRegression
from sklearn.utils.estimator_checks import parametrize_with_checks

from mercer import GPClassifier, load, save
from mercer.kernels import RBF

FIXED = {"kernel": RBF(1.0, 4.0), "optimize": False, "method": "propagation", "tol": 1e-5}


@parametrize_with_checks([GPClassifier(method="propagation")])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_at_full_rank_it_is_laplaces_approximation(waves):
    data, kernels = waves(80), gaussian_process.kernels
    model = GPClassifier(**FIXED).fit(data.X, data.y > 0)
    theirs = gaussian_process.GaussianProcessClassifier(4 * kernels.RBF(1.0), optimizer=None)
    expected = theirs.fit(data.X, data.y > 0).latent_mean_and_variance(data.X_test)
    assert_allclose(model.predict_latent(data.X_test), expected, atol=1e-4)
    assert_allclose(model.log_evidence_, theirs.log_marginal_likelihood_value_, atol=1e-5)


@pytest.mark.parametrize("sweep", ["auto", "serial", "parallel"])
@pytest.mark.parametrize("cuts", [[0], [-0.5, 0.5]])
def test_every_sweep_finds_the_mode(sweep, cuts, waves):
    data = waves(1600, noise=0.5)
    y, Z, kernel = np.digitize(data.y, cuts), data.X_test[:12], FIXED["kernel"]
    features = kernel(data.X, Z) @ np.linalg.inv(np.linalg.cholesky(kernel(Z))).T
    theirs = LogisticRegression(fit_intercept=False, solver="newton-cg", tol=1e-12).fit(features, y)
    model = GPClassifier(**FIXED | {"tol": 0.01}, sweep=sweep, inducing=Z).fit(data.X, y)
    assert_allclose(
        model.predict_proba(data.X, average=False), theirs.predict_proba(features), atol=1e-3
    )


def test_stored_float32_features_equal_a_pass_in_little_memory(rng):
    X = sparse.random_array((9000, 60), density=0.1, rng=rng).tocsr()
    y = X[:, :30].sum(axis=1) > X[:, 30:].sum(axis=1)
    stored, passing = (
        GPClassifier(**FIXED | {"tol": 0.01}, inducing=X[:160], memory=memory)
        .fit(X, y)
        .predict_proba(X[:99])
        for memory in (None, "16MB")
    )
    assert_allclose(stored, passing, atol=1e-4)


def test_one_pass_comes_near_the_whole_fit_and_survives_a_file(waves, tmp_path):
    data = waves(3000, noise=0.5)
    whole, model = (GPClassifier(**FIXED, inducing=data.X_test[:25]) for _ in range(2))
    for rows in np.split(np.arange(3000), 10):
        save(model.partial_fit(data.X[rows], data.y[rows] > 0), tmp_path / "model")
        model = load(tmp_path / "model")
    expected = whole.fit(data.X, data.y > 0).predict_proba(data.X_test)
    assert np.abs(model.predict_proba(data.X_test) - expected).mean() < 0.005
    assert_allclose(model.log_evidence_, whole.log_evidence_, rtol=0.01)
    with pytest.raises(ValueError, match="2 is new, and the model is settled"):
        model.partial_fit(data.X[:1], [2])


def test_a_sorted_stream_with_a_tiny_first_batch():
    X, y = load_iris(return_X_y=True)
    names, model = np.array(["c", "b", "a"])[y], GPClassifier()
    model.partial_fit(X[:1], names[:1], classes=["c", "b"])
    for rows in np.array_split(np.arange(1, 150), 6):
        model.partial_fit(X[rows], names[rows])
    assert_array_equal(model.classes_, ["a", "b", "c"])
    assert model.score(X, names) > 0.93


def test_many_classes_with_defaults_and_more_rows_after_a_dense_fit():
    X, y = load_digits(return_X_y=True)
    model = GPClassifier(n_inducing=200).fit(X[:100], y[:100]).partial_fit(X[100:900], y[100:900])
    given = model.predict_proba(X[900:])[np.arange(897), y[900:]]
    assert (model.method_, -np.log(given).mean() < 0.5) == ("propagation", True)
