import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose
from scipy.spatial.distance import pdist
from sklearn.base import clone
from sklearn.datasets import make_moons

from mercer import (
    GPLVM,
    SVC,
    GPClassifier,
    GPRegressor,
    KernelPCA,
    MultiTaskGPRegressor,
    SpectralClustering,
    save,
)
from mercer.cli import main
from mercer.kernels import RBF, Periodic


def both(model, device, calls, X, *y):
    """Fitted on the host and on the device, where a matrix of the rows must have been made."""
    host = clone(model).fit(X, *y)
    assert not calls
    other = clone(model).set_params(device=device, n_jobs=1).fit(X, *y)
    assert max(calls.values()) >= 10 * len(X)
    calls.clear()
    return host, other


@pytest.mark.parametrize(
    ("model", "rows"),
    [
        (GPRegressor(), 300),
        (GPRegressor(RBF() + Periodic(period=3.0), likelihood="student-t"), 100),
        (GPRegressor(method="iterative"), 2500),
        (
            GPRegressor(
                RBF(1.0, 1.0), noise=0.01, optimize=False, method="iterative", memory="16MB"
            ),
            1500,
        ),
        (GPRegressor(method="local"), 300),
        (GPRegressor(method="sparse", n_inducing=40), 300),
        (GPRegressor(method="committee", n_inducing=40), 300),
    ],
    ids=str,
)
def test_regression(model, rows, device, calls, waves):
    data = waves(rows)
    host, other = both(model, device, calls, data.X, data.y)
    for _ in range(2):
        theirs, ours = (each.predict(data.X_test[:200], return_std=True) for each in (host, other))
        assert type(ours[0]) is type(ours[1]) is np.ndarray
        assert_allclose(ours, theirs, atol=0.02)
        assert calls or model.method == "local"
        for each in (host, other):
            each.partial_fit(data.X_test[200:220], data.y_test[200:220])


@pytest.mark.parametrize("method", ["auto", "iterative", "sparse", "propagation", "laplace"])
def test_classification(method, device, calls, waves):
    data = waves(200, noise=0.4)
    y = np.digitize(data.y, [0] if method == "laplace" else [-0.5, 0.5])
    host, other = both(GPClassifier(method=method, n_inducing=30), device, calls, data.X, y)
    assert_allclose(other.predict_proba(data.X_test), host.predict_proba(data.X_test), atol=0.03)
    assert calls


@pytest.mark.parametrize(("rows", "edges"), [(3000, [0]), (300, [-0.5, 0.5])])
def test_svc(rows, edges, device, calls, waves):
    data = waves(rows, noise=0.4)
    host, other = both(
        SVC(kernel=RBF(1.0), C=3.0), device, calls, data.X, np.digitize(data.y, edges)
    )
    apart = other.decision_function(data.X_test) - host.decision_function(data.X_test)
    assert np.quantile(np.abs(apart), 0.99) < 0.02
    assert calls


@pytest.mark.parametrize("gaps", [0, 0.2])
def test_several_targets(gaps, device, calls, waves, rng):
    data = waves(80)
    Y = np.where(rng.random((80, 2)) < gaps, np.nan, np.c_[data.y, data.X[:, 0] - data.f])
    host, other = both(
        MultiTaskGPRegressor(), device, calls, data.X, Y + 0.1 * rng.normal(size=Y.shape)
    )
    assert_allclose(
        *(each.predict(data.X_test, return_std=True) for each in (other, host)), atol=0.01
    )


@pytest.mark.parametrize(("solver", "rows"), [("auto", 300), ("krylov", 4500), ("hebbian", 300)])
def test_components(solver, rows, device, calls, rng):
    X = rng.normal(size=(rows, 40)) / np.arange(1, 41)
    host, other = both(KernelPCA(3, kernel=RBF(2.0), solver=solver), device, calls, X)
    assert_allclose(other.eigenvalues_, host.eigenvalues_, rtol=1e-4)
    assert_allclose(other.transform(X[:50]), host.transform(X[:50]), atol=1e-3)
    assert_allclose(other.denoise(X[:5]), host.denoise(X[:5]), atol=1e-2)


def test_clusters(device, calls):
    X = make_moons(400, noise=0.05, random_state=0)[0]
    host, other = both(SpectralClustering(2), device, calls, X)
    assert len(set(zip(host.labels_, other.predict(X), strict=True))) == 2


@pytest.mark.parametrize("method", ["exact", "sparse"])
def test_latents(method, device, calls, waves):
    data = waves(120)
    X = np.c_[data.X, data.y, data.X[:, 0] ** 2]
    host, other = both(GPLVM(method=method, n_inducing=30, tol=0.1), device, calls, X)
    assert np.corrcoef(pdist(host.embedding_), pdist(other.transform(X)))[0, 1] > 0.99


def test_threads_share_the_device(device, waves):
    data = waves(2500)
    models = [GPRegressor(method="iterative", n_jobs=2, device=each) for each in (None, device)]
    assert_allclose(
        *(model.fit(data.X, data.y).predict(data.X_test) for model in models), atol=0.01
    )


def test_a_model_from_a_device_predicts_where_there_is_no_pytorch(device, waves, tmp_path):
    data = waves(600)
    save(
        model := GPRegressor(method="iterative", device=device).fit(data.X, data.y), tmp_path / "m"
    )
    script = "import sys, mercer; model = mercer.load('m'); "
    script += "print(*model.predict([[1, 1]], True), 'torch' in sys.modules)"
    *numbers, loaded = subprocess.check_output(
        [sys.executable, "-c", script], cwd=tmp_path, text=True
    ).split()
    assert_allclose(
        [float(each.strip("[]")) for each in numbers],
        np.ravel(model.predict([[1, 1]], True)),
        atol=1e-6,
    )
    assert loaded == "False"


def test_the_commands(device, calls, waves, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = waves(90)
    pd.DataFrame({"a": data.X[:, 0], "b": data.X[:, 1], "y": data.y}).to_csv("t.csv", index=False)
    for line in (
        "fit t.csv -t y -o m",
        "predict m t.csv",
        "evaluate m t.csv",
        "update m t.csv -o n",
        "embed t.csv",
        "cluster t.csv --clusters 2",
    ):
        calls.clear()
        theirs = CliRunner().invoke(main, line)
        assert not calls
        ours = CliRunner().invoke(main, f"{line} --device {device}")
        assert ours.exit_code == 0
        assert calls
        if line.startswith(("predict", "embed")):
            assert_allclose(
                *(pd.read_csv(io.StringIO(each.stdout)) for each in (ours, theirs)), atol=1e-6
            )
