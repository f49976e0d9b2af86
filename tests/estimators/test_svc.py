"""SVC against LIBSVM, and LaplacianSVC against its primal problem."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.csgraph import laplacian
from sklearn.callback import FitCallback
from sklearn.datasets import make_classification, make_moons
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neighbors import kneighbors_graph
from sklearn.svm import SVC as Libsvm

from mercer import SVC, LaplacianSVC
from mercer.kernels import RBF, Linear


def rows(n, classes, width=6):
    return make_classification(n, width, n_informative=4, n_classes=classes, random_state=0)


# With little memory the larger pairs take working sets and shared caches.
@pytest.mark.parametrize(
    ("n", "classes", "memory"), [(200, 2, None), (300, 5, None), (1500, 3, "16MB")]
)
def test_it_is_libsvm(n, classes, memory, rng):
    (X, y), weight = rows(n, classes), rng.uniform(0.2, 2, n)
    shared = {"C": 2, "tol": 1e-7, "class_weight": {0: 3}}
    ours = SVC(RBF(2.0), memory=memory, **shared).fit(X, y, weight)
    theirs = Libsvm(gamma=1 / 8, break_ties=True, **shared).fit(X, y, weight)
    assert_allclose(ours.decision_function(X + 0.1), theirs.decision_function(X + 0.1), atol=1e-4)
    assert_array_equal(ours.support_, theirs.support_)
    assert_array_equal(ours.n_support_, theirs.n_support_)
    assert_allclose(ours.dual_coef_, theirs.dual_coef_, atol=5e-3)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-4)


def test_repeats_share_their_coefficient():
    X, y = (part.repeat(2, axis=0) for part in rows(100, 2))
    model = SVC(RBF(2.0)).fit(X, y)
    expected = model.kernel_(X, X[model.support_]) @ model.dual_coef_[0] + model.intercept_
    assert_allclose(model.decision_function(X), expected, atol=1e-9)
    assert np.abs(model.dual_coef_).max() == model.C_ == 1


def test_rows_of_mostly_zeros_in_float32(rng):
    X = rng.normal(size=(2600, 60)) * (rng.random((2600, 60)) < 0.15)
    y = X[:, :20].sum(axis=1) > 0
    expected = Libsvm(gamma=1 / 18).fit(X, y).decision_function(X[:200])
    assert_allclose(SVC(RBF(3.0)).fit(X, y).decision_function(X[:200]), expected, atol=5e-3)
    X[:, 0] = 1e9 + 3 * y  # far from 0, so it must be centred
    assert SVC(RBF(3.0)).fit(X, y).score(X, y) > 0.999


@pytest.mark.parametrize("sweep", ["serial", "parallel"])
@pytest.mark.parametrize("method", ["chunking", "seeded"])
def test_chunks_reach_the_same_optimum_on_sorted_rows(method, sweep):
    X, y = rows(240, 2)
    X, y = X[np.argsort(y)], np.sort(y)
    model = SVC(RBF(2.0), method=method, sweep=sweep, chunk_size=60).fit(X, y)
    expected = Libsvm(gamma=1 / 8).fit(X, y).decision_function(X)
    assert_allclose(model.decision_function(X), expected, atol=5e-3)


@pytest.mark.parametrize(("scale", "most"), [(1e4, 10**5), (1e12, 10**5), (1.0, 3)])
def test_it_ends_and_says_so(scale, most):
    X, y = rows(60, 3)
    with pytest.warns(ConvergenceWarning, match="short of tol"):
        model = SVC(Linear(1.0), C=100, max_iter=most).fit(scale * X, y)
    assert np.isfinite(model.decision_function(X)).all()


def test_a_callback_stops_it():
    class Stop(FitCallback):
        def on_fit_task_end(self, estimator, context):
            return True

    X, y = rows(1500, 2)
    with pytest.warns(ConvergenceWarning):
        assert SVC(RBF(2.0), memory="16MB").set_callbacks(Stop()).fit(X, y).score(X, y) > 0.6


def test_the_width_follows_the_labels(rng):
    X = rng.uniform(0, 4, (1400, 2))
    y = (X // 1).sum(axis=1) % 2
    assert SVC().fit(X[:400], y[:400]).score(X[400:], y[400:]) > 0.87


def test_the_budget_holds():
    X, y = rows(12_000, 2)
    SVC(RBF(2.0), memory="16MB").fit(X[:1500], y[:1500]).predict(X[:500])
    tracemalloc.start()
    SVC(RBF(2.0), memory="40MB").fit(X, y).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40e6


@pytest.mark.parametrize(("classes", "heat"), [(2, None), (3, 2.0)])
def test_the_laplacian_svm_is_an_svm_on_the_bent_kernel(classes, heat):
    X, y = rows(90, classes)
    W = kneighbors_graph(X, 6, mode="distance").toarray()
    W = np.maximum(W, W.T)
    W = (W > 0) * np.exp(-(W**2) / (4 * (heat or np.inf)))
    M = 2 * 0.7 * laplacian(W / np.sqrt(np.outer(W.sum(0), W.sum(0))))
    K = rbf_kernel(X, gamma=1 / 8)
    bent = (K @ np.linalg.inv(np.eye(90) + M @ K))[:, :30]
    expected = [
        Libsvm(C=5, kernel="precomputed", tol=1e-8)
        .fit(bent[:30], y[:30] == k)
        .decision_function(bent)
        for k in range(classes == 2, classes)
    ]
    model = LaplacianSVC(RBF(2.0), C=5, beta=0.7, heat=heat, tol=1e-8)
    found = model.fit(X, np.where(np.arange(90) < 30, y, np.nan)).decision_function(X)
    assert_allclose(found, np.squeeze(expected).T, atol=1e-5)
    own = model.kernel_(X, X[model.support_]) @ model.dual_coef_.T + model.intercept_
    assert_allclose(found, own.squeeze(), atol=1e-9)


@pytest.mark.parametrize(("n", "method"), [(300, "exact"), (3000, "landmarks")])
def test_two_labels_find_two_moons(n, method):
    X, y = make_moons(n, noise=0.06, shuffle=False, random_state=0)
    few = np.where(np.isin(np.arange(n), [n // 4, 3 * n // 4]), y, np.nan)
    model = LaplacianSVC(n_landmarks=400).fit(X, few)
    assert (model.method_, model.score(X, y) > 0.98) == (method, True)


def test_scales_come_from_a_fair_sample_of_many_rows(rng):
    X = rng.uniform(size=(20_000, 2)) * [3, 1]
    scales = SVC().fit(X, X[:, 0] > 1.5).kernel_.lengthscale
    assert scales[0] / scales[1] == pytest.approx(3, rel=0.05)
