"""Laplace propagation against Newton's method, ridge regression and the committee's formula."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning

from mercer.propagation import Factor, committee, propagate

RNG = np.random.default_rng(0)
X = RNG.normal(size=(120, 5))
Y = np.sort(RNG.random(120) < 0.4) * 1.0
X[:, 0] += Y


def logistic(X, y, variables=None):
    def function(w):
        p = expit(X @ w)
        return np.sum(np.logaddexp(0, X @ w) - y * (X @ w)), X.T @ (p - y), X.T * (p - p**2) @ X

    return Factor(function, variables)


def newton(factors, size):
    w = np.zeros(size)
    for _ in range(30):
        gradient, hessian = w.copy(), np.eye(size)
        for factor in factors:
            chosen = np.arange(size) if factor.variables is None else np.array(factor.variables)
            _, own, curvature = factor.function(w[chosen])
            gradient[chosen] += own
            hessian[np.ix_(chosen, chosen)] += curvature
        w -= np.linalg.solve(hessian, gradient)
    return w, np.linalg.inv(hessian)


def chunks(count):
    return [logistic(X[rows], Y[rows]) for rows in np.array_split(np.arange(120), count)]


@given(st.integers(1, 12), st.sampled_from(["serial", "parallel"]), st.sampled_from([1, 0.5]))
def test_it_reaches_newtons_answer_on_sorted_chunks(count, sweep, damping):
    found = propagate(chunks(count), 5, sweep=sweep, damping=damping, tol=1e-9)
    mean, covariance = newton(chunks(1), 5)
    assert found.converged
    assert_allclose(found.mean, mean, atol=1e-8)
    assert_allclose(found.covariance, covariance, atol=1e-7)


def test_the_committee_is_tresps_formula():
    members = [newton([factor], 5) for factor in chunks(4)]
    precisions = [np.linalg.inv(covariance) for _, covariance in members]
    pull = sum(H @ mean for H, (mean, _) in zip(precisions, members, strict=True))
    expected = np.linalg.solve(sum(precisions) - 3 * np.eye(5), pull)
    assert_allclose(committee(chunks(4), 5).mean, expected, atol=1e-9)


def test_gaussian_factors_in_any_units_take_one_sweep():
    A, prior = X * 10.0 ** np.arange(-4, 6, 2), np.diag(10.0 ** -np.arange(-8, 12, 4))
    factors = [
        Factor(lambda w, a=a, y=y: ((a @ w - y) ** 2 / 2, a * (a @ w - y), np.outer(a, a)))
        for a, y in zip(A, Y, strict=True)
    ]
    start = prior.diagonal() ** 0.5
    expected = start * (1 + np.linalg.solve(X.T @ X + np.eye(5), X.T @ (Y - X.sum(axis=1))))
    assert_allclose(committee(factors, 5, prior_mean=start, prior_variance=prior).mean, expected)


@pytest.mark.parametrize("messages", ["joint", "local"])
@pytest.mark.parametrize("sweep", ["serial", "parallel"])
@pytest.mark.parametrize("loop", [False, True])
def test_factors_on_subsets(messages, sweep, loop):
    factors = [logistic(X[i::8, :2], Y[i::8], [(i + 1) % 8, i]) for i in range(8 if loop else 7)]
    found = propagate(factors, 8, sweep=sweep, messages=messages, tol=1e-9)
    mean, covariance = newton(factors, 8)
    assert_allclose(found.mean, mean, atol=1e-7)
    assert_allclose(
        found.variance, covariance.diagonal(), atol=0.01 if loop and messages == "local" else 1e-7
    )


def test_factors_that_are_not_convex():
    def cauchy(y):
        def function(w):
            r = w[0] - y
            return np.log1p(r**2), 2 * r / (1 + r**2), 2 * (1 - r**2) / (1 + r**2) ** 2

        return Factor(function)

    factors = [cauchy(y) for y in (0.9, 1.2, 1.0, 0.7, 4.0)]
    assert_allclose(propagate(factors, 1).mean, newton(factors, 1)[0], atol=1e-6)


def test_it_reports_when_it_does_not_converge():
    with pytest.warns(ConvergenceWarning, match=r"2 sweeps: the mode of factor \d.*max_sweeps"):
        found = propagate(chunks(6), 5, sweep="parallel", max_sweeps=2)
    assert (found.converged, len(found.disagreements)) == (False, 2)


@pytest.mark.parametrize(
    ("factor", "options", "message"),
    [
        (Factor(lambda w: (0, w[:1], 0)), {}, "factor 1 must give"),
        (Factor(lambda w: (np.nan, w, np.eye(5))), {}, "factor 1 is not finite"),
        (Factor(lambda w: (-50 * w @ w, -100 * w, -100 * np.eye(5))), {}, "broke down in sweep 1"),
        (logistic(X, Y, [0, 5]), {}, "from 0 to 4"),
        (logistic(X, Y), {"prior_variance": -1}, "positive"),
        (logistic(X, Y), {"damping": 0}, "damping"),
        (print, {}, "must be a mercer"),
    ],
)
def test_errors(factor, options, message):
    with pytest.raises(ValueError, match=message):
        propagate([logistic(X, Y), factor], 5, **options)
