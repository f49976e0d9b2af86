"""What holds for every estimator."""

import inspect
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist
from sklearn.base import clone, is_regressor
from sklearn.callback import FitCallback
from sklearn.model_selection import GridSearchCV

import mercer
from mercer import load, save

pytestmark = pytest.mark.filterwarnings("ignore:after 8 sweeps")

SHORT = {"max_sweeps": 8, "n_chains": 2, "n_inducing": 16}
MODELS = {
    name: getattr(mercer, name)(**SHORT if name in ("GPDensity", "Archipelago") else {})
    for name in mercer.__all__
    if name[0].isupper() and name != "TableEncoder"
}
MODELS["SpectralClustering"].set_params(n_clusters=2)
MODELS["GPDM"].set_params(tol=0.5)
ANSWERS = ("predict_proba", "decision_function", "predict", "score_samples", "transform")

every = pytest.mark.parametrize("name", MODELS)


def data(name):
    rng, t = np.random.default_rng(0), np.arange(80) / 4
    X = np.c_[t, np.sin(t), np.cos(t)] + 0.1 * rng.normal(size=(80, 3))
    y = X[:, 1] + X[:, 0] / 10 + 0.1 * rng.normal(size=80)
    if name == "MultiTaskGPRegressor":
        return X, np.c_[y, y + X[:, 2]]
    return X, y if is_regressor(MODELS[name]) else (y > 1).astype(int)


@cache
def fitted(name):
    return clone(MODELS[name]).fit(*data(name))


def answer(model, X):
    return getattr(model, next(name for name in ANSWERS if hasattr(model, name)))(X)


def queries(name):
    return data(name)[0][::3] + 0.03


def takes(model, argument):
    return argument in inspect.signature(model.fit).parameters


@every
def test_changing_units_changes_nothing(name):
    (X, y), scale, shift = data(name), np.array([604800, 1e-3, 50]), np.array([1.7e9, 0, -9])
    found = answer(clone(MODELS[name]).fit(X * scale + shift, y), queries(name) * scale + shift)
    expected = answer(fitted(name), queries(name))
    if name in ("GPLVM", "GPDM"):  # their long climbs magnify rounding
        assert np.corrcoef(pdist(found), pdist(expected))[0, 1] > 0.98
    else:
        found = found + np.log(scale).sum() * (name in ("GPDensity", "PPCA"))
        assert_allclose(
            found, expected, atol=0.02 if name in ("GPDensity", "Archipelago") else 2e-3
        )


@pytest.mark.parametrize("name", [name for name in MODELS if takes(MODELS[name], "sample_weight")])
def test_weights_equal_repeats(name):
    (X, y), weight = data(name), np.arange(80) % 3
    models = clone(MODELS[name]).fit(X, y, sample_weight=weight), clone(MODELS[name])
    models[1].fit(X.repeat(weight, axis=0), y.repeat(weight, axis=0))
    assert_allclose(*(answer(model, queries(name)) for model in models), atol=1e-4)


@every
def test_a_prediction_does_not_depend_on_its_batch(name):
    model, X = fitted(name), queries(name)
    alone = np.concatenate([answer(model, row[None]) for row in X[:5]])
    assert_allclose(answer(model, np.tile(X, (30, 1)))[:5], alone, atol=1e-7)


@every
def test_input_is_neither_changed_nor_kept(name):
    X, y = data(name)
    X.flags.writeable = y.flags.writeable = False
    model = clone(MODELS[name]).fit(X, y)
    X.flags.writeable = y.flags.writeable = True
    X[:], y[:] = 0, 0
    answer(model, queries(name))[:] = 0
    assert_array_equal(answer(model, queries(name)), answer(fitted(name), queries(name)))


@every
def test_a_loaded_model_answers_the_same(name, tmp_path):
    save(fitted(name), tmp_path / "model")
    assert_allclose(
        answer(load(tmp_path / "model"), queries(name)),
        answer(fitted(name), queries(name)),
        atol=1e-9,
    )


@every
def test_threads_fit_and_predict_side_by_side(name):
    def work(model):
        return answer(model or clone(MODELS[name]).fit(*data(name)), queries(name))

    with ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(work, [fitted(name), fitted(name), None, None])
    for other in others:
        assert_array_equal(other, first)


@pytest.mark.parametrize(
    "name", [name for name in MODELS if hasattr(MODELS[name], "set_callbacks")]
)
def test_ctrl_c_leaves_no_model_and_the_next_fit_works(name):
    class Interrupt(FitCallback):
        def on_fit_task_begin(self, estimator, context):
            raise KeyboardInterrupt

    model = clone(MODELS[name]).fit(*data(name)).set_callbacks(Interrupt())
    with pytest.raises(KeyboardInterrupt):
        model.fit(*data(name))
    assert not model.__sklearn_is_fitted__()
    assert_array_equal(
        answer(model.set_callbacks().fit(*data(name)), queries(name)),
        answer(fitted(name), queries(name)),
    )


@every
def test_a_search_in_other_processes_gives_the_same_model(name):
    method = next(each for each in ANSWERS if hasattr(MODELS[name], each))

    def score(model, X, y=None):  # the workers cannot import this file
        return float(np.abs(getattr(model, method)(X)).ravel()[::2].sum())

    split = [(np.arange(80), np.arange(80))]
    search = GridSearchCV(
        MODELS[name],
        {"memory": [None, "1GB"]},
        scoring=score,
        cv=split,
        n_jobs=2,
        refit=False,
        error_score="raise",
    )
    scores = search.fit(*data(name)).cv_results_["mean_test_score"]
    assert_allclose(scores, score(fitted(name), data(name)[0]), rtol=0.01)
