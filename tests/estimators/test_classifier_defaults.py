"""Ordinary input, with default arguments."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, softmax
from sklearn.datasets import load_digits, load_iris, load_wine
from sklearn.metrics import log_loss
from sklearn.model_selection import cross_val_score, train_test_split

from mercer import GPClassifier
from mercer.estimators.scores import classification_scores


def accuracy(data, change=lambda X: X):
    model = GPClassifier().fit(change(data.X), data.y > 0)
    return model.score(change(data.X_test), data.y_test > 0)


@pytest.mark.parametrize("rows", [150, 1500])
@pytest.mark.parametrize(
    "change", [lambda X: X * 1e3, lambda X: X * [1e4, 1e-2], lambda X: X * [604800, 1] + [1.7e9, 0]]
)
def test_units_change_nothing(change, rows, waves):
    data = waves(rows)
    plain = GPClassifier().fit(data.X, data.y > 0).predict_proba(data.X_test)
    changed = GPClassifier().fit(change(data.X), data.y > 0).predict_proba(change(data.X_test))
    assert np.abs(plain - changed).max() < (1e-3 if rows < 200 else 0.05)
    assert np.mean(plain.argmax(axis=1) == (data.y_test > 0)) > 0.9


@pytest.mark.parametrize("copies", [1, 4])
def test_raw_wine(copies):
    X, y = load_wine(return_X_y=True)
    assert cross_val_score(GPClassifier(), np.tile(X, copies), y, cv=3).mean() > 0.95


@pytest.mark.parametrize(("rows", "columns"), [(150, 20), (300, 20), (400, 60)])
def test_columns_of_noise(rows, columns, waves, rng):
    data = waves(rows)
    assert accuracy(data, lambda X: np.hstack([X, rng.uniform(-2, 2, (len(X), columns))])) > 0.87


def test_constant_columns_float32_and_read_only(waves):
    def change(X):
        X = np.column_stack([X, np.ones(len(X))]).astype(np.float32)
        X.flags.writeable = False
        return X

    assert accuracy(waves(), change) > 0.9


def test_copies_and_large_weights_do_not_make_it_sure(waves):
    data = waves(noise=0.6)
    y, plain = data.y > 0, GPClassifier().fit(data.X, data.y > 0).predict_proba(data.X_test)
    copied = GPClassifier().fit(np.repeat(data.X, 3, 0), np.repeat(y, 3))
    assert_allclose(copied.predict_proba(data.X_test), plain)
    for weight in (1 / 150, 1000):
        model = GPClassifier().fit(data.X, y, np.full(150, weight))
        assert_allclose(model.predict_proba(data.X_test), plain, atol=1e-6)


def test_repeated_inputs_give_their_frequencies(rng):
    dose, chance = np.arange(6.0), np.array([0.02, 0.1, 0.45, 0.5, 0.9, 0.6])
    X, y = np.repeat(dose, 20_000)[:, None], rng.random(120_000) < np.repeat(chance, 20_000)
    assert_allclose(GPClassifier().fit(X, y).predict_proba(dose[:, None])[:, 1], chance, atol=0.015)


def test_a_table_of_few_distinct_rows_without_noise():
    X = np.tile([[0, 0], [0, 1], [1, 0], [1, 1]], (100, 1))
    model = GPClassifier().fit(X, X.sum(axis=1) % 2)
    assert model.predict_proba(X[:4])[range(4), [0, 1, 1, 0]].min() > 0.9


@pytest.mark.parametrize("rows", [300, 3000])
def test_labels_without_signal_give_the_frequencies(rows, rng):
    X, y = rng.normal(size=(rows, 5)), rng.choice(3, rows, p=[0.8, 0.15, 0.05])
    probabilities = GPClassifier().fit(X, y).predict_proba(rng.normal(size=(500, 5)))
    assert np.abs(probabilities - np.bincount(y) / rows).mean() < 0.025


@pytest.mark.parametrize("rows", [150, 2000])
def test_a_class_with_one_member(rows, waves):
    data = waves(rows)
    y = (data.y > 0) * 1
    y[0] = 2
    model = GPClassifier().fit(data.X, y)
    assert model.predict_proba(data.X_test).shape == (1000, 3)
    assert model.score(data.X_test, data.y_test > 0) > 0.9


@pytest.mark.parametrize("X", [[[0.0], [1.0]], [[0.0], [0.0]]])
def test_two_rows(X):
    probabilities = GPClassifier().fit(X, ["a", "b"]).predict_proba(X)
    assert probabilities[0, 0] == pytest.approx(probabilities[1, 1])
    assert probabilities[0, 0] >= 0.5 - 1e-9


def test_thirty_iris_rows():
    X, y = load_iris(return_X_y=True)
    assert GPClassifier().fit(X[::5], y[::5]).score(X, y) > 0.88


@pytest.mark.parametrize(("rows", "error", "loss"), [(400, 0.045, 0.18), (1300, 0.02, 0.06)])
def test_digits(rows, error, loss):
    X, X_test, y, y_test = train_test_split(
        *load_digits(return_X_y=True), train_size=rows, random_state=0
    )
    model = GPClassifier().fit(X, y)
    assert model.score(X_test, y_test) > 1 - error
    assert log_loss(y_test, model.predict_proba(X_test)) < loss
    assert rows < 1000 or np.ndim(model.kernel_.lengthscale) == 0


@pytest.mark.parametrize("rows", [600, 4000])
def test_a_fine_pattern_is_not_taken_for_noise(rows, rng):
    X = rng.uniform(0, 1, (rows + 1000, 1))
    y = np.sin(rows / 8 * X[:, 0]) > 0
    assert GPClassifier().fit(X[:rows], y[:rows]).score(X[rows:], y[rows:]) > 0.9


@pytest.mark.parametrize(("rows", "excess"), [(500, 0.06), (5000, 0.015)])
def test_probabilities_approach_the_truth(rows, excess, rng):
    X = rng.uniform(-2, 2, (rows + 5000, 2))
    f = 2 * np.sin(X @ rng.normal(size=(2, 4)) + rng.normal(size=4))
    y = (f + rng.gumbel(size=f.shape)).argmax(axis=1)
    found = classification_scores(
        y[rows:], GPClassifier().fit(X[:rows], y[:rows]).predict_proba(X[rows:])
    )
    assert found["log loss"] < log_loss(y[rows:], softmax(f[rows:], axis=1)) + excess
    assert found["calibration error"] < 0.04


def test_a_hundred_classes(rng):
    centres, y = rng.normal(size=(100, 12)), np.arange(1500) % 100
    X = centres[y] + 0.4 * rng.normal(size=(1500, 12))
    assert GPClassifier().fit(X[:800], y[:800]).score(X[800:], y[800:]) > 0.96


def test_many_rows_stay_within_the_budget(waves):
    data, queries = waves(40_000), np.zeros((100_000, 2))
    GPClassifier().fit(data.X[:1500], data.y[:1500] > 0)  # compiling is not counted
    tracemalloc.start()
    model = GPClassifier(memory="60MB").fit(data.X, data.y > 0)
    model.predict_proba(queries)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert model.method_ == "iterative"
    assert peak < 60e6
    assert model.score(data.X_test, data.y_test > 0) > 0.96


def test_scores():
    probabilities = np.array([[0.9, 0.1], [0.9, 0.1], [0.3, 0.7], [0.3, 0.7]])
    label = np.array([0, 1, 1, 1])
    assert classification_scores(label, probabilities) == pytest.approx(
        {"accuracy": 0.75, "log loss": log_loss(label, probabilities), "calibration error": 0.35}
    )


def test_satimage(shared_data):
    table = np.load(shared_data / "satimage.npz")
    model = GPClassifier().fit(table["X"], table["y"])
    scores = classification_scores(table["y_test"], model.predict_proba(table["X_test"]))
    assert scores["accuracy"] > 0.91
    assert scores["log loss"] < 0.24


def test_few_rows_of_many_columns_are_not_timid():
    X, X_test, y, y_test = train_test_split(
        *load_digits(return_X_y=True), train_size=120, random_state=0
    )
    model = GPClassifier().fit(X, y)
    assert model.temperature_ < 0.7
    assert classification_scores(y_test, model.predict_proba(X_test))["calibration error"] < 0.05


@pytest.mark.parametrize("rows", [2000, 50_000])
def test_many_inputs_that_repeat_with_both_labels(rows, rng):
    X = rng.integers(0, 4, (rows, 5)).astype(float)
    chance = expit(np.sin(X[:, 0] * X[:, 1]) + X[:, 2] - 1.5)
    model = GPClassifier().fit(X, rng.random(rows) < chance)
    assert model.method_ == "iterative" or rows == 2000
    assert np.abs(model.predict_proba(X[:2000])[:, 1] - chance[:2000]).mean() < 5 / rows**0.5


def test_a_rule_over_coarse_inputs_is_learned_exactly(rng):
    X = rng.integers(0, 4, (12_000, 5)).astype(float)
    y = (np.sin(X[:, :3] * X[:, 2:]) + 0.01 * X[:, :3]).argmax(axis=1)
    assert GPClassifier().fit(X[:10_000], y[:10_000]).score(X[10_000:], y[10_000:]) > 0.99
