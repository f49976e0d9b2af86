"""The sparse regressors and Student-t noise, against dense formulas and the exact GP."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats
from scipy.optimize import approx_fprime
from sklearn.utils.estimator_checks import parametrize_with_checks

from mercer import GPRegressor, load, save
from mercer.engine.resources import SERIAL
from mercer.inference.inducing.basis import Basis
from mercer.inference.inducing.bound import Gaussian
from mercer.inference.inducing.learning import Space
from mercer.inference.observations import Observations
from mercer.inference.regression.learning import Request
from mercer.inference.sources import Held
from mercer.kernels import RBF, Linear, Matern

KERNEL = Matern(np.array([0.9, 1.3]), 1.5)
FIXED = {"kernel": KERNEL, "noise": 0.05, "mean": 0.2, "optimize": False}
METHODS = ["sparse", "sor", "committee", "subset"]


@parametrize_with_checks([GPRegressor(method="sparse", n_inducing=40)])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("method", METHODS[:3])
def test_the_dense_formulas(method, waves, rng):
    data, weight = waves(200), rng.integers(1, 3, 200)
    X, Z, T = data.X.repeat(weight, 0), data.X_test[:15], data.X_test[20:90]
    y, n = data.y.repeat(weight) - 0.2, weight.sum()

    def low(A, B):
        return KERNEL(A, Z) @ np.linalg.solve(KERNEL(Z), KERNEL(Z, B))

    C = (KERNEL(X) if method == "committee" else low(X, X)) + 0.05 * np.eye(n)  # one member
    trace = (method == "sparse") * np.trace(KERNEL(X) - low(X, X)) / 0.1
    prior = low(T, T) if method == "sor" else KERNEL(T)
    covariance = prior - low(T, X) @ np.linalg.solve(C, low(X, T))
    model = GPRegressor(method=method, inducing=Z, **FIXED).fit(data.X, data.y, weight)
    assert_allclose(model.log_evidence_, stats.multivariate_normal(cov=C).logpdf(y) - trace, 1e-6)
    mean, found = model.predict(T, return_cov=True, latent=True)
    assert_allclose(mean, 0.2 + low(T, X) @ np.linalg.solve(C, y), atol=1e-5)
    assert_allclose(found, covariance, atol=1e-6)
    for rows in (slice(5), slice(None)):  # many rows take another product
        assert_allclose(model.predict(T[rows], True)[1] ** 2, found.diagonal()[rows] + 0.05)


@pytest.mark.parametrize("method", METHODS)
def test_with_every_row_it_is_exact(method, waves):
    data = waves(300)
    exact, model = (GPRegressor(method=m, **FIXED).fit(data.X, data.y) for m in ("exact", method))
    assert_allclose(model.log_evidence_, exact.log_evidence_, atol=1e-3)
    assert_allclose(model.predict(data.X, True), exact.predict(data.X, True), atol=1e-5)


@pytest.mark.parametrize("method", ["sparse", "sor"])
@pytest.mark.parametrize("kernel", [KERNEL, RBF(1.0, 1.0) + Linear(0.3)], ids=repr)
def test_the_gradient(method, kernel, waves, rng):
    data = waves(60)
    rows = Observations.merge(
        data.X[rng.integers(50, size=60)],
        data.y[:, None],
        rng.uniform(1, 2, 60),
        np.full(60, 0.01),
        0,
    )
    model = Gaussian(Basis.of(kernel, data.X_test[:6]), 0.1, 0.2, method)
    space, source = Space(Request(kernel, None, None, True), model, True), Held(rows, SERIAL)
    position = rng.normal(size=len(space.filled(0, 0))) / 10
    expected = approx_fprime(position, lambda at: space.objective(source, at)[0], 1e-7)
    assert_allclose(space.objective(source, position)[1], expected, rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("method", METHODS)
def test_defaults_are_good_in_any_units_and_save(method, waves, tmp_path):
    data, units = waves(1500), np.array([1e4, 1e-2])
    model = GPRegressor(method=method, n_inducing=150 if method == "subset" else 60)
    save(model.fit(data.X * units, 1e6 * data.y), tmp_path / "model")
    mean, std = load(tmp_path / "model").predict(data.X_test * units, return_std=True)
    assert np.sqrt(np.mean((mean / 1e6 - data.y_test) ** 2)) < 0.135
    assert 0.9 < np.mean(np.abs(mean - 1e6 * data.y_test) < 1.96 * std) < 0.99


def test_little_noise_on_many_rows_keeps_its_digits(rng):
    X = rng.uniform(0, 5, (60_000, 1))
    model = GPRegressor(RBF(1.0, 1.0), noise=1e-6, optimize=False, inducing=X[:40])
    mean, std = model.fit(X, np.sin(X[:, 0])).predict(X[:50], return_std=True, latent=True)
    assert_allclose(mean, np.sin(X[:50, 0]), atol=1e-5)
    assert std.max() < 1e-3


@pytest.mark.parametrize("method", METHODS)
def test_repeated_inputs(method, waves, rng):
    data = waves(100)
    y = data.f.repeat(3) + 0.1 * rng.normal(size=300)
    model = GPRegressor(method=method).fit(data.X.repeat(3, axis=0), y)
    lower, upper = model.predict_interval(data.X_test)
    assert 0.9 < np.mean((lower < data.y_test) & (data.y_test < upper)) < 0.99


def test_learned_inputs_raise_the_bound_but_not_past_the_evidence(waves):
    data = waves(400)
    model = GPRegressor(method="sparse", n_inducing=15).fit(data.X, data.y)
    learned = {
        "kernel": model.kernel_,
        "noise": model.noise_,
        "mean": model.mean_,
        "optimize": False,
    }
    chosen, exact = (
        GPRegressor(method=method, n_inducing=15, **learned).fit(data.X, data.y).log_evidence_
        for method in ("sparse", "exact")
    )
    assert chosen + 10 < model.log_evidence_ < exact


def test_batches_equal_one_fit_and_a_tiny_first_does_no_harm(waves):
    data = waves(600)
    whole, parts = (GPRegressor(inducing=data.X_test[:20], **FIXED) for _ in range(2))
    plain = GPRegressor(method="committee", n_inducing=60)
    for rows in np.split(np.arange(600), [3, 100, 400]):
        parts.partial_fit(data.X[rows], data.y[rows])
        plain.partial_fit(data.X[rows], data.y[rows])
    assert_allclose(parts.predict(data.X_test), whole.fit(data.X, data.y).predict(data.X_test))
    assert_allclose(parts.log_evidence_, whole.log_evidence_)
    assert plain.score(data.X_test, data.y_test) > 0.97
    assert plain.early_rows_ is None


def test_sparse_rows_and_several_targets(rng):
    X = sparse.random_array((300, 600), density=0.02, rng=rng).tocsr()
    Y = np.c_[X.sum(axis=1), -1e3 * X.sum(axis=1)]
    model = GPRegressor(Linear(), method="sparse", n_inducing=300).fit(X, Y)
    assert model.score(X, Y) > 0.9
    assert len(model.inducing_points_) == 2


@pytest.mark.parametrize("method", ["sparse", "committee", "subset"])
def test_memory_does_not_grow_with_the_rows(method, rng):
    X, peaks = rng.uniform(-2, 2, (260_000, 2)), []
    y, model = np.sin(X[:, 0]), GPRegressor(method=method, n_inducing=20, n_jobs=1, **FIXED)
    for rows in (1000, len(y) // 2, len(y)):
        tracemalloc.start()
        model.fit(X[:rows], y[:rows])
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.1 * peaks[1] < 30e6


@pytest.mark.parametrize(
    ("method", "rows", "share"),
    [
        ("auto", 150, 0),
        ("auto", 150, 0.1),
        ("local", 400, 0.05),
        ("iterative", 400, 0.05),
        *((method, 1300, 0.05) for method in METHODS),
    ],
)
def test_student_t_ignores_outliers(method, rows, share, waves, rng):
    data = waves(rows)
    y = data.y + (rng.random(rows) < share) * rng.normal(size=rows) * 20
    y[0] = 1000
    model = GPRegressor(
        method=method, likelihood="student-t", n_inducing=200 if method == "subset" else 60
    )
    mean, std = model.fit(data.X, y).predict(data.X_test, return_std=True)
    assert model.score(data.X_test, data.y_test) > 0.97
    assert np.mean(np.abs(mean - data.y_test) < 1.96 * std) > 0.9
    assert np.median(std) < (0.4 if share else 0.15)


@pytest.mark.parametrize("method", ["exact", "sparse"])
def test_student_t_goes_on_and_its_bound_is_tight_for_a_known_function(method, rng):
    X, y = rng.normal(size=(1200, 1)), 0.5 * rng.standard_t(4, 1200)
    model = GPRegressor(RBF(1.0, 1e-10), noise=0.25, mean=0, optimize=False, likelihood="student-t")
    model.set_params(method=method, n_inducing=5).fit(X[:300], y[:300]).partial_fit(
        X[300:], y[300:]
    )
    assert_allclose(model.log_evidence_, stats.t(4, scale=0.5).logpdf(y).sum(), rtol=1e-4)


def test_student_t_keeps_a_true_peak(rng):
    X = np.linspace(-5, 5, 200)[:, None]
    f = 10 * np.exp(-10 * X[:, 0] ** 2)
    found = GPRegressor(likelihood="student-t").fit(X, f + 0.05 * rng.normal(size=200)).predict(X)
    assert np.abs(found - f).max() < 0.3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"likelihood": "t"}, "gaussian or student-t"),
        ({"likelihood": "student-t", "dof": 2}, "exceed 2"),
        ({"inducing": [[1.0]]}, "inducing has 1 columns"),
        ({"method": "sparse", "memory": "16MB"}, "lower n_inducing"),
    ],
)
def test_bad_arguments(options, message, waves):
    with pytest.raises(ValueError, match=message):
        GPRegressor(**options).fit(waves(600).X, waves(600).y)
