import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import rosen, rosen_der

from mercer.engine.resources import SERIAL
from mercer.kernels import Matern
from mercer.linalg import cholesky, lbfgs
from mercer.linalg.conjugate_gradients import conjugate_gradients
from mercer.linalg.preconditioner import Plan, Preconditioner
from mercer.linalg.trust_region import Point, maximise


def covariance(order):
    A = np.random.default_rng(order).normal(size=(order, order))
    return A @ A.T / order + np.eye(order)


@given(st.integers(1, 300))
def test_cholesky_equals_numpys(order):
    C = covariance(order)
    L = np.tril(C) + np.triu(np.full_like(C, np.nan), 1)
    assert cholesky.factor(L)
    assert_allclose(np.tril(L), np.linalg.cholesky(C), atol=1e-12)
    assert_allclose(cholesky.log_determinant(L), np.linalg.slogdet(C)[1])
    assert_allclose(cholesky.solve(L, C[:, :2]), np.eye(order)[:, :2], atol=1e-12)
    assert_allclose(cholesky.invert(L), np.tril(np.linalg.inv(C)), atol=1e-12)


def test_jitter_is_added_only_when_needed():
    assert cholesky.factor_with_jitter(lambda: covariance(5))[1] == 0
    assert 0 < cholesky.factor_with_jitter(lambda: np.ones((5, 5)))[1] < 1e-9
    with pytest.raises(ValueError, match="not positive definite"):
        cholesky.factor_with_jitter(lambda: np.diag([2.0, -1.0]))


def test_conjugate_gradients_solve_and_never_get_worse(rng):
    C, B = covariance(80), rng.normal(size=(80, 3)) * [1, 1e6, 0]
    seen = []
    found = conjugate_gradients(C.dot, np.copy, B, np.array([1e-10, 1e-4, 0]), report=seen.append)
    assert_allclose(found.x, np.linalg.solve(C, B), rtol=1e-6)
    assert np.all(np.diff(seen, axis=0) <= 0)
    short = conjugate_gradients(C.dot, np.copy, B, np.zeros(3), most_steps=3)
    assert_allclose(short.residual, np.sqrt(np.mean((B - C @ short.x) ** 2, axis=0)))


def test_the_preconditioner_is_its_definition(rng):
    X, noise, kernel = rng.normal(size=(90, 2)), rng.uniform(0.1, 1, 90), Matern(0.5, 2.0)
    blocks = np.split(rng.permutation(90), 3)
    K = kernel(X)
    P = K[:, :10] @ np.linalg.solve(K[:10, :10], K[:10])
    for block in blocks:
        P[np.ix_(block, block)] = K[np.ix_(block, block)] + np.diag(noise[block])
    preconditioner = Preconditioner(kernel, X, noise, Plan(10, blocks, False), SERIAL)
    assert_allclose(preconditioner(P), np.eye(90), atol=1e-4)
    assert_allclose(preconditioner.log_determinant, np.linalg.slogdet(P)[1], rtol=1e-5)


@pytest.mark.parametrize(("limit", "expected"), [(5.0, [1, 1]), (0.5, [0.5, 0.25])])
def test_the_optimiser_climbs_a_curved_valley_within_bounds(limit, expected):
    def objective(x):
        jacobian = np.array([[-20 * x[0], 10], [-1, 0]])
        return None if x[1] < -1 else Point(-rosen(x), -rosen_der(x), 2 * jacobian.T @ jacobian)

    bounds = np.full(2, -5.0), np.full(2, limit)
    position, _ = maximise(objective, np.array([-1.2, 0.4]), bounds, 1e-12, lambda value: False)
    assert_allclose(position, expected, atol=1e-4)


def test_lbfgs_finds_rosenbrocks_peak_past_points_where_the_algebra_fails():
    def objective(x):
        if x.max() > 1.2:
            raise np.linalg.LinAlgError
        return -rosen(x), -rosen_der(x)

    start = np.array([-1.2, 1.0, 0.5])
    assert_allclose(lbfgs.climb(objective, start, np.copy, 200).position, 1, atol=1e-6)
    assert lbfgs.climb(objective, start, np.copy, 7).taken == 7
    assert lbfgs.climb(objective, start, np.copy, 200, least_rise=np.inf).taken == 5
    assert lbfgs.climb(objective, start, np.copy, 200, report=lambda s: s.taken == 2).taken == 2
