"""The one dual solver, against SLSQP and LIBSVM, and the engine's parts that it rests on."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import minimize
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC as Libsvm

from mercer.arrays import column_range
from mercer.engine.matrix import KernelMatrix
from mercer.engine.resources import SERIAL, Resources
from mercer.engine.rows import RowCache
from mercer.inference.margin import dual
from mercer.inference.stream.belief import Margin
from mercer.kernels import RBF
from mercer.kernels.sparse_loops import compressed, products


def problem(rng, n=24):
    X = rng.normal(size=(n, 3))
    return X, rbf_kernel(X, gamma=0.5), (X[:, 0] + rng.normal(size=n) > 0).astype(int)


@pytest.mark.parametrize("spread", [None, 1.0])
@pytest.mark.parametrize("C", [1.5, 30])
def test_the_barrier_agrees_with_slsqp_and_the_margin_identity(spread, C, rng):
    _, K, label = problem(rng)
    y, old, weight = 2 * label - 1, 0.3 * rng.normal(size=24), rng.uniform(0.5, 2, 24)
    c, bias, _ = Margin(C, 1e-10, spread).solve(K, np.c_[-old, old], label, weight)
    Q = np.outer(y, y) * (K + (spread or 0))

    def loss(a):
        value = a @ Q @ a / 2 - a @ (1 - y * old) - weight @ np.log1p(-a / (C * weight))
        return value, Q @ a - (1 - y * old) + 1 / (C - a / weight)

    found = minimize(
        loss,
        np.zeros(24),
        jac=True,
        method="SLSQP",
        bounds=[(0, 0.9999 * C * each) for each in weight],
        constraints=[] if spread else [{"type": "eq", "fun": lambda a: a @ y, "jac": lambda a: y}],
        options={"ftol": 1e-15, "maxiter": 1000},
    )
    a = y * c[:, 1]
    assert_allclose(a, found.x, atol=1e-4)
    assert loss(a)[0] <= found.fun + 1e-10
    margins = y * (old + K @ c[:, 1] + bias[1])
    assert_allclose(margins[a > 0], (1 - 1 / (C - a / weight))[a > 0], atol=1e-8)
    assert_allclose(c[:, 0], -c[:, 1], atol=1e-7)


def test_a_wide_prior_on_the_intercept_is_the_flat_one(rng):
    _, K, label = problem(rng)
    flat, wide = (
        Margin(5, 1e-9, spread).solve(K, np.zeros((24, 2)), label, np.ones(24))[:2]
        for spread in (None, 1e6)
    )
    assert_allclose(np.vstack(flat), np.vstack(wide), atol=1e-5)


@pytest.mark.parametrize("cache", [0, 2e5, 1e8])
def test_working_sets_shrinking_and_any_cache_give_libsvms_answer(cache, rng):
    X, K, label = problem(rng, 900)
    state = dual.Dual.hinge(label == 1, np.full(900, 3.0))
    settings = dual.Settings(1e-7, None, Resources(memory=32 * 64**2))
    assert settings.working() == 64
    gram = dual.whole(KernelMatrix(RBF(1.0, 1.0), X), cache)
    dual.solve(gram, state, 1e-7, settings.effort(900))
    assert gram.caches[0].store.nbytes <= cache
    expected = Libsvm(C=3, gamma=0.5, tol=1e-8).fit(X, label).decision_function(X)
    assert_allclose(K @ state.c + np.mean(state.ends()), expected, atol=2e-5)


@given(st.lists(st.sets(st.integers(0, 39), max_size=15), max_size=8), st.integers(0, 12))
def test_a_row_cache_never_changes_a_sum(calls, room):
    rng = np.random.default_rng(room)
    X, K, _ = problem(rng, 40)
    cache = RowCache(KernelMatrix(RBF(1.0, 1.0), X, None, SERIAL), np.arange(5, 30), 200 * room)
    for rows in (np.array(sorted(rows), dtype=int) for rows in calls):
        weights = rng.normal(size=len(rows))
        found = cache.combine(rows, weights, rng.random(len(rows)) < 0.8)
        assert_allclose(found, weights @ K[rows, 5:30], atol=1e-12)
        cache.forget(rows[::4])


@given(st.integers(1, 150), st.integers(1, 150), st.sampled_from([3, 40, 5000]), st.booleans())
def test_sparse_products(rows, columns, width, single):
    rng = np.random.default_rng(rows)
    X = rng.normal(size=(150, width)) * (rng.random((150, width)) < min(0.5, 9 / width))
    assert_array_equal(compressed(X).toarray(), X)
    assert_array_equal(column_range(sparse.csr_array(X[:rows])), column_range(X[:rows]))
    A, chosen = compressed(X).astype("f" if single else "d"), rng.integers(150, size=columns)
    found = products(A, A, slice(rows), chosen)
    assert_allclose(found, X[:rows] @ X[chosen].T, atol=1e-5 if single else 1e-12)
