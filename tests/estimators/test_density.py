import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.datasets import make_circles
from sklearn.metrics import log_loss
from sklearn.utils import estimator_checks

from mercer import Archipelago, GPClassifier, GPDensity, load, save
from mercer.kernels import Matern

QUICK = {"optimize": False, "n_inducing": 12, "n_chains": 1, "max_sweeps": 8, "n_jobs": 1}
TRUTH = stats.gamma(2.0)
ROWS = TRUTH.rvs((200, 1), random_state=0)
short_runs = pytest.mark.filterwarnings("ignore:after 8 sweeps")


@pytest.fixture(scope="module")
def model():
    return GPDensity().fit(ROWS)


@short_runs
@estimator_checks.parametrize_with_checks([GPDensity(**QUICK), Archipelago(**QUICK)])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_the_density_is_sound_sums_to_one_and_is_near_the_truth(model):
    assert model.r_hat_ <= 1.05
    assert model.effective_size_ >= 100
    grid = np.linspace(-50, 60, 11_001)
    density = np.exp(model.score_samples(grid[:, None]))
    assert_allclose(np.trapezoid(density, grid), 1, atol=1e-3)
    new = TRUTH.rvs((3000, 1), random_state=1)
    assert model.score(new) > TRUTH.logpdf(new).mean() - 0.06
    assert np.isfinite(model.score_samples([[1e6]])).all()


def test_draws_follow_the_density(model):
    grid = np.linspace(-50, 60, 11_001)
    below = np.cumsum(np.exp(model.score_samples(grid[:, None]))) * 0.01
    draws = model.sample(4000)[:, 0]
    assert stats.kstest(draws, lambda x: np.interp(x, grid + 0.005, below)).pvalue > 0.001


def test_units_and_threads_change_nothing_and_a_file_keeps_all(model, tmp_path):
    scaled = GPDensity(n_jobs=1).fit(1e4 * ROWS + 1.7e9)
    found = scaled.score_samples(1e4 * ROWS + 1.7e9) + np.log(1e4)
    assert_allclose(found, model.score_samples(ROWS), atol=0.1)
    assert_allclose(scaled.kernel_.lengthscale, 1e4 * model.kernel_.lengthscale, rtol=1e-3)
    save(model, tmp_path / "model")
    assert np.array_equal(load(tmp_path / "model").sample(5), model.sample(5))


@short_runs
def test_given_numbers_are_kept(rng):
    X = np.c_[rng.normal(size=30), np.ones(30), rng.integers(0, 2, 30)]
    model = GPDensity(Matern(0.7, 2.0), **QUICK).fit(X)
    assert (model.kernel_.lengthscale, model.kernel_.variance) == (0.7, 2.0)
    assert np.isfinite(model.score(X))


@short_runs
def test_many_small_columns_do_not_underflow(rng):
    X = rng.normal(size=(60, 40))
    scores = [
        GPDensity(**QUICK).fit(X * unit).score(X * unit) + 40 * np.log(unit) for unit in (1, 1e-12)
    ]
    assert_allclose(*scores, atol=0.1)


@pytest.mark.filterwarnings("ignore:after 60 sweeps")
def test_unlabelled_rows_carry_the_labels_round_two_rings():
    X, y = make_circles(150, noise=0.05, factor=0.4, random_state=0)
    X, names = X * [1e3, 1e-2], np.array(["outer", "inner"])[y]
    known = np.concatenate([np.flatnonzero(y == label)[:2] for label in (0, 1)])
    few = [name if row in known else None for row, name in enumerate(names)]
    model = Archipelago(max_sweeps=60).fit(X, few)
    alone = GPClassifier().fit(X[known], names[known])
    assert log_loss(names, model.predict_proba(X)) < log_loss(names, alone.predict_proba(X)) / 4
    assert model.score(X, few) == 1
    drawn, classes = model.sample(300)
    assert np.mean(model.predict(drawn) == classes) > 0.85
    assert_allclose(model.predict_proba([[1e9, 50]]), 0.5)


@pytest.mark.parametrize(
    ("model", "shape", "cause"),
    [
        (GPDensity(), (5001, 1), "at most 5,000 rows, not 5,001: use PPCA"),
        (Archipelago(), (50, 101), "at most 100 columns, not 101: use LaplacianSVC"),
        (Archipelago(), (50, 2), "at most 20 classes, not 25: use LaplacianSVC"),
        (GPDensity(max_sweeps=3), (50, 2), "max_sweeps must be at least 8"),
        (GPDensity(memory="16MB"), (4000, 1), "needs .* of memory"),
    ],
)
def test_refusals(model, shape, cause, rng):
    with pytest.raises(ValueError, match=cause):
        model.fit(rng.normal(size=shape), np.arange(shape[0]) % 25)
