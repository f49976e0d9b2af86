"""What SVC, LaplacianSVC and SequentialMED all promise."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_iris, load_wine
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

from mercer import SVC, LaplacianSVC, SequentialMED, load, save
from mercer.kernels import RBF, Linear, Matern, Polynomial, TfIdf

MODELS = [SVC(), LaplacianSVC(), SequentialMED()]
each_model = pytest.mark.parametrize("model", MODELS, ids=repr)
semi_supervised = pytest.mark.parametrize("model", MODELS[1:], ids=repr)
X, Y = load_iris(return_X_y=True)
NAMES = np.array(["setosa", "versicolor", "virginica"], dtype=object)[Y]


@parametrize_with_checks(MODELS)
def test_estimator_checks(estimator, check):
    check(estimator)


@each_model
def test_column_names(model):
    check_dataframe_column_names_consistency(type(model).__name__, model)


@each_model
def test_units_and_repeats_change_nothing(model, waves):
    data = waves()

    def scores(change, copies=1):
        fitted = clone(model).fit(change(data.X).repeat(copies, 0), data.y.repeat(copies) > 0)
        return fitted.decision_function(change(data.X_test))

    plain = scores(lambda X: X)
    for found in (plain, scores(lambda X: X, 3), scores(np.float32)):
        assert np.mean((found > 0) == (data.y_test > 0)) > 0.85
    for change in (lambda X: X * [1e4, 1e-2], lambda X: X * [604800, 1] + [1.7e9, 0]):
        assert_allclose(scores(change), plain, atol=0.01)


@each_model
def test_raw_wine(model):
    X, y = load_wine(return_X_y=True)
    assert clone(model).fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.95


@each_model
@pytest.mark.parametrize("kernel", ["matern", Linear(), Polynomial() + Matern(), TfIdf()], ids=str)
def test_any_kernel_dense_or_sparse_and_saved(model, kernel, rng, tmp_path):
    y = np.arange(360) % 3
    counts = rng.poisson(0.05 + (np.arange(90) % 15 == y[:, None])).astype(float)
    fits = [
        clone(model).set_params(kernel=kernel).fit(form(counts[:240]), y[:240])
        for form in (np.asarray, sparse.csr_matrix)
    ]
    save(fits[1], tmp_path / "model")
    expected = fits[0].predict(counts[240:])
    assert np.mean(expected == y[240:]) > 0.85
    for fitted, form in [(fits[0], sparse.csr_array), (load(tmp_path / "model"), np.asarray)]:
        assert np.mean(fitted.predict(form(counts[240:])) == expected) > 0.98


@each_model
def test_the_model_does_not_alias_its_input(model):
    rows = X.copy()
    fitted = clone(model).fit(rows, NAMES)
    rows[:] = 0
    assert fitted.score(X, NAMES) > 0.95
    assert np.isfinite(fitted.decision_function([[50] * 4, [-1e90] * 4])).all()


@semi_supervised
def test_every_way_to_leave_out_a_label(model):
    gap = np.arange(150) % 5 > 0
    expected = clone(model).fit(X, np.where(gap, np.nan, Y)).decision_function(X)
    for y, marker in [
        (np.where(gap, None, NAMES), None),
        (np.where(gap, np.nan, NAMES).tolist(), None),
        (pd.Series(Y, dtype="Int64").mask(gap), None),
        (pd.Series(NAMES, dtype="string").mask(gap), None),
        (np.where(gap, -1, Y), -1),
        (np.where(gap, -1, NAMES), -1),
        (np.where(gap, -1, NAMES).tolist(), -1),
        (np.where(gap, "?", NAMES), "?"),
    ]:
        fitted = clone(model).set_params(unlabeled=marker).fit(X, y)
        assert_allclose(fitted.decision_function(X), expected)
        assert fitted.score(X, y) == fitted.score(X[~gap], np.asarray(y, object)[~gap]) > 0.85
    assert_array_equal(clone(model).fit(X, np.where(Y, 1, -1)).classes_, [-1, 1])


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (SVC(C=0), "C must be a positive"),
        (SVC(method="fast"), "smo, chunking or seeded"),
        (SVC(max_iter=0), "max_iter"),
        (SVC(RBF([1.0, 2.0])), "4 for the columns"),
        (SVC(TfIdf(idf=[1.0])), "idf needs"),
        (LaplacianSVC(beta=-1), "beta"),
        (LaplacianSVC(heat=0), "heat"),
        (SequentialMED(C=1), "learns nothing"),
        (SequentialMED(n_landmarks=10**5, memory="1GB"), "needs 40.0 GB"),
    ],
)
def test_bad_arguments(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, Y)


def test_tfidf_against_scikit_learn(rng):
    from sklearn.feature_extraction.text import TfidfTransformer

    counts = rng.poisson(0.2, (130, 50)) * (np.arange(130) > 0)[:, None]
    vectors = TfidfTransformer().fit_transform(np.log1p(counts))
    kernel = SVC("tfidf").fit(counts, np.arange(130) % 2).kernel_
    for form in (np.asarray, sparse.csr_array):
        assert_allclose(kernel(form(counts)), (vectors @ vectors.T).toarray(), atol=1e-12)
    with pytest.raises(ValueError, match="needs counts"):
        SVC("tfidf").fit(-X, Y)
