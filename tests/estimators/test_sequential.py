"""SequentialMED against the paper's formulas, and on streams as they really come."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.sparse.csgraph import laplacian
from sklearn.datasets import load_digits
from sklearn.neighbors import kneighbors_graph

from mercer import SequentialMED, load, save
from mercer.estimators.scores import classification_scores
from mercer.inference.stream.belief import Margin
from mercer.kernels import RBF, Polynomial


def feed(model, X, y, size):
    for start in range(0, len(y), size):
        model.partial_fit(X[start : start + size], y[start : start + size])
    return model


def noisy(rng, n):
    X = rng.uniform(-2, 2, (n, 2))
    p = 1 / (1 + np.exp(-3 * (np.sin(2 * X[:, 0]) + X[:, 1])))
    return X, (rng.random(n) < p).astype(int), p


def squares(X):
    """The features of the polynomial kernel of degree 2."""
    X = np.c_[np.ones(len(X)), X]
    return (X[:, :, None] * X[:, None]).reshape(len(X), -1)


def graph(X, beta):
    W = kneighbors_graph(X, 6).toarray()
    return 2 * beta * laplacian(np.maximum(W, W.T), normed=True)


@pytest.mark.parametrize("method", ["exact", "approximate"])
def test_the_papers_recursion_in_feature_space(method, rng):
    model = SequentialMED(Polynomial(1.0), C=5, method=method, beta=0.3, tol=1e-10)
    G, h, past = np.eye(9), np.zeros(9), []
    for _ in range(3):
        X, y, _ = noisy(rng, 30)
        model.partial_fit(X, np.where(np.arange(30) < 16, y, np.nan))
        if method == "approximate" and past:
            V, values, frequencies = (np.mean(each, axis=0) for each in zip(*past, strict=True))
            M = np.diag(2 * 0.3 * len(past) * values**2 * frequencies)
            G = np.eye(9) + squares(V).T @ M @ squares(V)
        P, M = squares(X), graph(X, 0.3)
        G += P.T @ M @ P
        K, old = P[:16] @ np.linalg.solve(G, P[:16].T), P[:16] @ np.linalg.solve(G, h)
        c, bias, _ = Margin(5, 1e-10, None).solve(K, np.c_[-old, old], y[:16], np.ones(16))
        h += P[:16].T @ c[:, 1]
        assert_allclose(model.decision_function(X), P @ np.linalg.solve(G, h) + bias[1], atol=1e-6)
        _, values, V = np.linalg.svd(X, full_matrices=False)
        V *= np.sign(np.vecdot(V, sum(each[0] for each in past)))[:, None] if past else 1
        past.append((V, values, np.linalg.eigvalsh(M / 0.6)[:2]))


@pytest.mark.parametrize("method", ["averaged", "exact", "approximate"])
@pytest.mark.parametrize("wide", [False, True])
def test_a_saved_model_goes_on_as_if_it_had_never_stopped(method, wide, rng, tmp_path):
    X, y, _ = noisy(rng, 400)
    X = sparse.csr_array(np.pad(X, ((0, 0), (0, 600)))) if wide else X
    y = np.where(rng.random(400) < 0.7, y + (np.arange(400) > 300), np.nan)
    whole, stopped = (
        SequentialMED(method=method, n_landmarks=80, random_state=np.random.RandomState(1))
        for _ in range(2)
    )
    for rows in np.split(np.arange(400), [1, 30, 31, 120, 150, 290]):
        whole.partial_fit(X[rows], y[rows])
        save(stopped.partial_fit(X[rows], y[rows]), tmp_path / "model")
        stopped = load(tmp_path / "model")
    assert_array_equal(whole.predict_proba(X), stopped.predict_proba(X))


@pytest.mark.parametrize(
    ("order", "size"), [("random", 100), ("random", 1), ("label", 100), ("column", 100)]
)
def test_any_stream_is_accurate_and_calibrated(order, size, rng):
    X, y, _ = noisy(rng, 800 if size == 1 else 6000)
    rows = np.argsort({"random": rng.random(len(y)), "label": y, "column": X[:, 0]}[order])
    model = feed(SequentialMED(n_landmarks=400), 1e3 * X[rows], y[rows], size)
    X, y, p = noisy(rng, 4000)
    found = classification_scores(y, model.predict_proba(1e3 * X))
    best = classification_scores(y, np.c_[1 - p, p])
    assert found["accuracy"] > best["accuracy"] - 0.03
    assert found["log loss"] < best["log loss"] + 0.06
    assert found["calibration error"] < 0.05


def test_classes_that_arrive_late():
    X, y = load_digits(return_X_y=True)
    rows, names = np.argsort(-y[:1400], kind="stable"), np.array([f"n{'i' * k}" for k in range(10)])
    model = feed(SequentialMED(), X[rows], names[y[rows]].tolist(), 50)
    assert_array_equal(model.classes_, names)
    assert model.score(X[1400:], names[y[1400:]]) > 0.9


def test_a_column_that_varies_only_later(rng):
    X = rng.uniform(-2, 2, (9000, 2))
    X[:4500, 1] = 0
    y = X[:, 0] + X[:, 1] > 0
    assert feed(SequentialMED(), X[:8000], y[:8000], 100).score(X[8000:], y[8000:]) > 0.9


def test_one_class_moves_the_model_and_no_label_does_not(rng):
    X, y, _ = noisy(rng, 600)
    model = SequentialMED().partial_fit(X[:50], [None] * 50)
    with pytest.raises(ValueError, match="no label yet"):
        model.predict(X)
    model.partial_fit(X[:1], [1], classes=[0, 1])
    assert_array_equal(model.predict_proba(X[:1]), [[0, 1]])
    before = model.partial_fit(X[:200], y[:200]).decision_function(X)
    for size in (200, 10):
        feed(model, X[200:400], np.full(200, np.nan), size)
        assert_allclose(model.decision_function(X), before, atol=1e-9)
    assert (
        model.partial_fit(X[400:], np.ones(200)).decision_function(X).mean() > before.mean() + 0.1
    )


def test_a_refused_batch_changes_nothing(rng):
    X, y, _ = noisy(rng, 50)
    model = SequentialMED().fit(X, y)
    before = pickle.dumps(model)
    for rows, labels, message in [
        (X[:, :1], y, "features"),
        (X * np.nan, y, "NaN"),
        (X, ["a"] * 50, "class 'a'"),
        (X, y + 0.5, "Unknown label"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.partial_fit(rows, labels)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("labelled", [1.0, 0.3])
def test_an_endless_stream_does_not_grow(labelled, rng):
    model, sizes = SequentialMED(RBF(1.0), n_landmarks=100), []
    for _ in range(4):
        X, y, _ = noisy(rng, 10_000)
        feed(model, X, np.where(rng.random(len(y)) < labelled, y, np.nan), 100)
        sizes.append(len(pickle.dumps(model)))
    assert max(sizes) < 450_000
    X, _, p = noisy(rng, 2000)
    assert model.score(X, p > 0.5) > 0.95
