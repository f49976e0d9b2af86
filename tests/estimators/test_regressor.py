"""GPRegressor against scikit-learn's, its own methods against each other, and its options."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.callback import FitCallback
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process import kernels as theirs
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

from mercer import GPRegressor
from mercer.kernels import RBF, Matern

METHODS = ["exact", "iterative", "local"]


def fixed(**options):
    return GPRegressor(Matern([1.5, 2.0], 2.0), **{"noise": 0.01, "optimize": False} | options)


@parametrize_with_checks([GPRegressor(), *(GPRegressor(method=name) for name in METHODS[1:])])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_column_names():
    check_dataframe_column_names_consistency("GPRegressor", GPRegressor())


@pytest.mark.parametrize("per_row", [False, True])
def test_the_posterior_equals_scikit_learns(per_row, waves, rng):
    data = waves(300)
    known = rng.uniform(0.01, 0.1, 300) if per_row else None
    ours = fixed(mean=0.0, noise=None if per_row else 0.01).fit(data.X, data.y, noise=known)
    reference = GaussianProcessRegressor(
        2.0 * theirs.Matern([1.5, 2.0], nu=2.5), alpha=known if per_row else 0.01, optimizer=None
    ).fit(data.X, data.y)
    queries = data.X_test[:200]
    mean, covariance = reference.predict(queries, return_cov=True)
    noise = np.median(known) if per_row else 0.01
    assert_allclose(ours.predict(queries), mean, atol=1e-9)
    assert_allclose(ours.predict(queries, return_cov=True, latent=True)[1], covariance, atol=1e-10)
    assert_allclose(ours.predict(queries, return_std=True)[1] ** 2, covariance.diagonal() + noise)
    assert_allclose(ours.log_evidence_, reference.log_marginal_likelihood_value_)


@pytest.mark.parametrize("rows", [50, 500])
def test_learning_reaches_scikit_learns_optimum(rows, waves):
    data = waves(rows)
    kernel = theirs.ConstantKernel() * theirs.Matern([1.0, 1.0], nu=2.5) + theirs.WhiteKernel()
    reference = GaussianProcessRegressor(kernel).fit(data.X, data.y - data.y.mean())
    ours = GPRegressor(method="exact").fit(data.X, data.y)
    assert ours.log_evidence_ == pytest.approx(reference.log_marginal_likelihood_value_, abs=0.3)


@pytest.mark.parametrize("latent", [False, True])
@pytest.mark.parametrize("kernel", [RBF(1.0, 1.0), Matern(1.0, 1.0)], ids=repr)
def test_iterative_std_is_within_a_percent_of_cholesky(kernel, latent, waves):
    data = waves(1000)
    exact, iterative = (
        GPRegressor(kernel, noise=0.01, optimize=False, method=method)
        .fit(data.X, data.y)
        .predict(data.X_test, return_std=True, latent=latent)
        for method in METHODS[:2]
    )
    assert_allclose(iterative[0], exact[0], atol=0.02)
    assert_allclose(iterative[1], exact[1], rtol=0.01)


def test_tol_tightens_the_iterative_mean(waves):
    data = waves(3000)
    exact, iterative = (fixed(method=m, tol=1e-8).fit(data.X, data.y) for m in METHODS[:2])
    assert_allclose(iterative.predict(data.X_test), exact.predict(data.X_test), atol=1e-7)
    assert iterative.log_evidence_ == pytest.approx(exact.log_evidence_, rel=0.02)


def test_local_can_only_overstate_the_variance(waves):
    data = waves(2500)
    exact, local = (fixed(method=m).fit(data.X, data.y) for m in ("exact", "local"))
    stds = [model.predict(data.X_test, return_std=True)[1] for model in (exact, local)]
    assert np.all((stds[1] > stds[0] - 1e-10) & (stds[1] < 1.05 * stds[0]))
    assert_allclose(local.predict(data.X_test), exact.predict(data.X_test), atol=0.06)
    assert local.log_evidence_ == pytest.approx(exact.log_evidence_, rel=0.1)


@pytest.mark.parametrize("method", METHODS)
def test_covariances_intervals_and_samples_agree(method, waves):
    data = waves(600)
    model, queries = GPRegressor(method=method).fit(data.X, data.y), 1.2 * data.X_test[:30]
    mean, std = model.predict(queries, return_std=True)
    covariance = model.predict(queries, return_cov=True)[1]
    assert_allclose(covariance.diagonal(), std**2)
    assert_allclose(model.predict_interval(queries, 0.6826894921), [mean - std, mean + std])
    draws = model.sample_y(queries, 40_000)
    assert_allclose((draws.mean(axis=1) - mean) / std, 0, atol=0.03)
    assert_allclose((np.cov(draws) - covariance) / np.outer(std, std), 0, atol=0.03)
    twice = model.sample_y(queries[[0, 0, 1]], 5, latent=True)
    assert_allclose(twice[0], twice[1], atol=1e-4)
    assert_allclose(model.predict(queries[3:4], return_std=True), [mean[3:4], std[3:4]], rtol=1e-8)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("make", [GPRegressor, fixed])
def test_several_targets_equal_separate_fits(make, method, waves):
    data = waves()
    Y, queries = np.column_stack([data.y, 3 * data.X[:, 0] + data.f]), data.X_test[:7]
    model = make(method=method, tol=1e-6).fit(data.X, Y)
    mean, std = model.predict(queries, return_std=True)
    for target in range(2):
        alone = make(method=method, tol=1e-6).fit(data.X, Y[:, target])
        expected = alone.predict(queries, return_std=True)
        assert_allclose([mean[:, target], std[:, target]], expected, atol=1e-5)
        assert repr(model.kernel_[target]) == repr(alone.kernel_)
    assert model.predict(queries, return_cov=True)[1].shape == (7, 7, 2)
    assert model.sample_y(queries, 3).shape == (7, 2, 3)
    assert model.noise_.shape == model.mean_.shape == (2,)


@pytest.mark.parametrize("method", METHODS)
def test_partial_fit_on_chunks_equals_one_fit(method, waves):
    data = waves(240)
    whole, chunked = (
        fixed(method=method, tol=1e-8).fit(data.X, data.y),
        fixed(method=method, tol=1e-8),
    )
    for rows in np.split(np.arange(240), [1, 2, 100]):
        chunked.partial_fit(data.X[rows], data.y[rows])
    expected = whole.predict(data.X_test, return_std=True)
    assert_allclose(chunked.predict(data.X_test, return_std=True), expected, atol=1e-7)
    assert_allclose(chunked.log_evidence_, whole.log_evidence_)


def test_a_tiny_first_batch_does_no_harm_and_then_the_kernel_is_kept(waves):
    data, model = waves(500), GPRegressor()
    for rows in np.split(np.arange(300), [1, 4]):
        model.partial_fit(data.X[rows], data.y[rows])
    kernel = repr(model.kernel_)
    assert kernel == repr(GPRegressor().fit(data.X[:300], data.y[:300]).kernel_)
    assert repr(model.partial_fit(data.X[300:], data.y[300:]).kernel_) == kernel
    assert model.score(data.X_test, data.y_test) > 0.98


def test_a_refused_batch_loses_nothing(waves):
    data = waves()
    model = GPRegressor().fit(data.X, data.y)
    before = model.predict(data.X_test)
    with pytest.raises(ValueError, match="NaN"):
        model.partial_fit(data.X[:2], [1.0, np.nan])
    assert_array_equal(model.predict(data.X_test), before)
    with pytest.raises(ValueError, match="NaN"):
        model.fit(data.X[:2, :1], [1.0, np.nan])
    with pytest.raises(NotFittedError):
        model.predict(data.X_test)


def test_repeatable_and_independent_of_the_callers_arrays(waves):
    data = waves(700)
    model = GPRegressor().fit(data.X, data.y)
    expected = GPRegressor(n_jobs=1).fit(data.X[::-1], data.y[::-1]).predict(data.X_test)
    data.X[:] = data.y[:] = 0
    assert_allclose(pickle.loads(pickle.dumps(model)).predict(data.X_test), expected, atol=1e-5)


def test_grid_search_and_folds(waves):
    data = waves()
    grid = {"kernel__lengthscale": [0.01, 1.0]}
    search = GridSearchCV(GPRegressor(RBF(), optimize=False), grid).fit(data.X, data.y)
    assert search.best_params_ == {"kernel__lengthscale": 1.0}
    params = {"noise": np.full(150, 0.01), "sample_weight": np.ones(150)}
    assert cross_validate(GPRegressor(), data.X, data.y, params=params)["test_score"].min() > 0.95


class Recorder(FitCallback):
    def __init__(self, stop_at=None):
        self.stages, self.stop_at, self.closed = [], stop_at, False

    def on_fit_task_end(self, estimator, context):
        self.stages.append(context.task_name)
        return context.task_name == self.stop_at

    def teardown(self, estimator, context):
        self.closed = True


def test_callbacks_see_each_step_and_can_stop_a_stage(waves, capsys):
    data, full, short = waves(1500), Recorder(), Recorder("learning the kernel")
    model = GPRegressor(verbose=True).set_callbacks(full).fit(data.X, data.y)
    assert full.closed
    assert len(full.stages) - 1 == model.n_iter_ == len(capsys.readouterr().err.splitlines())
    model = GPRegressor().set_callbacks(short).fit(data.X, data.y)
    assert short.stages == ["learning the kernel", "factorising", "fit"]
    assert model.score(data.X_test, data.y_test) > 0.9
    with pytest.warns(ConvergenceWarning, match="short of tol=1e-12"):
        fixed(method="iterative", tol=1e-12).set_callbacks(Recorder("solving")).fit(data.X, data.y)


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({"method": "fast"}, {}, "method must be"),
        ({"noise": -1}, {}, "noise must be"),
        ({"noise": np.ones(150)}, {}, r"fit\(X, y, noise="),
        ({"mean": "zero"}, {}, "mean must be"),
        ({"tol": 0}, {}, "tol must"),
        ({"n_jobs": 0}, {}, "n_jobs must"),
        ({}, {"sample_weight": np.arange(150) - 1}, "sample_weight is negative in row 0"),
        ({}, {"noise": [1, 2]}, r"noise needs one value or shape \(150,\)"),
    ],
)
def test_bad_arguments_are_named(options, arguments, message, waves):
    data = waves()
    with pytest.raises(ValueError, match=message):
        GPRegressor(**options).fit(data.X, data.y, **arguments)
