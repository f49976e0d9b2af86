"""The examples in the README, the manual, the docstrings and examples/ all run."""

import doctest
import re
import runpy
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from PIL import Image
from scipy import sparse
from sklearn.datasets import (
    dump_svmlight_file,
    load_diabetes,
    load_digits,
    load_iris,
    load_sample_image,
)

from mercer import propagation
from mercer.cli import main
from mercer.estimators import (
    classifier,
    clustering,
    density,
    encoder,
    forecaster,
    gpdm,
    gplvm,
    kernel_pca,
    laplacian,
    multitask,
    ppca,
    regressor,
    sequential,
    svc,
)

ROOT = Path(__file__).parents[1]
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if re.search(r"^(```python|mercer fit)", page.read_text(), re.M)
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_pages(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = load_diabetes(as_frame=True, scaled=False).frame.rename(columns={"target": "price"})
    for name, rows in {"train": table[:300], "test": table[300:], "new": table[300:]}.items():
        rows.to_csv(f"{name}.csv", index=False)
    iris = load_iris(as_frame=True)
    iris.data.assign(species=iris.target_names[iris.target]).to_csv("flowers.csv", index=False)
    months = np.arange("2019-01", "2024-01", dtype="datetime64[M]")
    pd.DataFrame({"month": months, "sales": 99 + np.arange(60) + table.s1[:60] / 50}).to_csv(
        "sales.csv", index=False
    )
    dump_svmlight_file(iris.data, iris.target, "flowers.libsvm", zero_based=False)
    Image.fromarray(np.random.default_rng(0).integers(90, 130, (30, 30), np.uint8)).save(
        "noisy.png"
    )
    namespace = {"__name__": __name__}
    for language, block in re.findall(r"```(\w+)\n(.*?)```", page.read_text(), re.S):
        if language == "python":
            exec(block, namespace)
        for line in re.findall(r"^mercer (.*)", block, re.M):
            result = CliRunner().invoke(main, shlex.split(line, comments=True))
            assert result.exit_code == 0, result.output


@pytest.mark.parametrize(
    "module",
    [
        regressor,
        classifier,
        kernel_pca,
        clustering,
        encoder,
        svc,
        laplacian,
        sequential,
        multitask,
        propagation,
        ppca,
        forecaster,
        gplvm,
        gpdm,
        density,
    ],
)
def test_docstrings(module):
    result = doctest.testmod(module)
    assert result.attempted > 0
    assert result.failed == 0


def test_the_co2_example_forecasts_a_series_of_that_shape(rng, tmp_path, capsys):
    year = np.arange(1960, 2000, 1 / 12)
    ppm = (
        315 + 0.012 * (year - 1940) ** 2 + 3 * np.sin(2 * np.pi * year) + 0.2 * rng.normal(size=480)
    )
    np.savez(tmp_path / "co2.npz", X=year[:, None], y=ppm)
    runpy.run_path(ROOT / "examples/co2.py")["main"](tmp_path / "co2.npz", tmp_path / "co2.png")
    assert float(re.search(r"RMSE (\S+)", capsys.readouterr().out)[1]) < 2
    assert (tmp_path / "co2.png").read_bytes().startswith(b"\x89PNG")


@pytest.fixture
def example(tmp_path, capsys):
    """Runs an example on these arrays, by default iris, and gives what it printed."""
    X, y = load_iris(return_X_y=True)

    def run(name, data=None, reads=True, **arguments):
        np.savez(tmp_path / "data.npz", **(data or {"X": X, "y": y}))
        paths = [tmp_path / "figure.png", tmp_path / "data.npz"][: 1 + reads]
        runpy.run_path(ROOT / f"examples/{name}.py")["main"](*paths, **arguments)
        assert paths[0].read_bytes().startswith(b"\x89PNG")
        return capsys.readouterr().out

    return run


def test_the_example_of_bounds(example):
    printed = example("softmax_bounds", reads=False, points=2, step=10)
    gaps = np.diff(np.array(re.findall(r"sampled (\S+) .* bound (\S+)", printed), float))
    assert len(gaps) == 2
    assert np.all((gaps > -3) & (gaps < 0.02))


def test_the_example_against_svms(example):
    errors = np.array(re.findall(r"(\S+)%", example("versus_svms", splits=2)), float)
    assert len(errors) == 4
    assert errors[0] < errors[1:].min() + 2


def test_the_example_of_inducing_points(example):
    printed = example("inducing_points", counts=(4,), runs=2)
    bounds = {name: float(value) for name, value in re.findall(r"(\w+) *bounds (\S+)", printed)}
    assert min(bounds["d1"], bounds["d2"]) > bounds["random"]


def last_numbers(printed):
    return [float(re.findall(r"\d[\d.e+-]*", line)[-1]) for line in printed.splitlines()]


def digits(rows, low=-1, high=1):
    X, y = load_digits(return_X_y=True)
    return {"X": low + (high - low) * X[:rows] / 16, "y": y[:rows]}


def test_the_example_of_gains(example):
    excess = last_numbers(example("hebbian_gains", digits(400), each=40, passes=25))
    assert len(excess) == 12
    assert np.median(excess) < 0.1


def test_the_example_of_denoising_digits(example):
    _, noisy, _, found = last_numbers(example("denoise_digits", digits(700), components=64))
    assert found < 0.6 * noisy


def test_the_example_of_a_photograph(example):
    image = load_sample_image("flower.jpg")[::5, ::8].mean(axis=2)
    assert np.all(np.diff(last_numbers(example("denoise_photograph", {"X": image})))[::2] > 1)


def test_the_example_of_a_walk(example, rng):
    X = 10 * np.sin(np.arange(300)[:, None] / 20 + rng.uniform(0, 6, 62))
    data = {"X": X, "trial": np.ones(300), "feature_names": np.arange(62)}
    assert last_numbers(example("denoise_walk", data))[0] < 0.6


def test_the_example_of_faces(example):
    _, bicubic, found, _ = last_numbers(
        example(
            "upscale_faces",
            {"X": np.kron(digits(200, 0)["X"].reshape(-1, 8, 8), np.ones((7, 7))).reshape(200, -1)},
        )
    )
    assert found < bicubic


def test_the_example_of_clustering(example):
    assert max(last_numbers(example("cluster_digits", digits(400), passes=(1, 3)))) < 1.6


def test_the_example_of_mnist(example):
    krylov, hebbian = last_numbers(example("embed_mnist", digits(500, 0, 255), schedules=("et",)))
    assert krylov < hebbian


@pytest.mark.parametrize("name", ["categorical", "sphere", "isolet"])
def test_the_examples_of_streams(name, tmp_path, capsys):
    X, y = load_digits(return_X_y=True)
    X, y, path = X / 3, 3 * y, tmp_path / "data.npz"
    np.savez(
        path, X=X[:600], y=y[:600], speaker=np.arange(600) // 20, X_test=X[600:], y_test=y[600:]
    )
    main = runpy.run_path(ROOT / "examples/stream_curves.py")["main"]
    main(tmp_path / "figure.png", name, path, trials=2, batches=8)
    last, _, averaged, *_, retrained = last_numbers(capsys.readouterr().out)
    assert last + 2 < min(averaged, retrained)


def test_the_example_of_sweeps(example):
    X, y = load_digits(return_X_y=True)
    parts = {
        f"X_{name}": getattr(sparse.csr_array(X / 8), name)
        for name in ("data", "indices", "indptr", "shape")
    }
    serial, parallel = last_numbers(example("sweeps", parts | {"y": y % 2}, rows=1200, rank=30))
    assert 1 < serial <= parallel < 10


def test_the_example_of_sparse_approximations(example):
    exact, titsias, *_, subset = last_numbers(example("sparse_approximations", reads=False))
    assert titsias < 1.2 * exact < subset


def test_the_example_of_tasks(rng, tmp_path, capsys):
    X, task = rng.uniform(0, 5, (120, 2)), np.arange(120) // 20
    Y = np.sin(3 * X[:, :1]) * np.cos(2 * X[:, 1:]) + 0.1 * rng.normal(size=(120, 7))
    paths = [tmp_path / name for name in ("figure.png", "jura.npz", "school.npz")]
    np.savez(paths[1], X=X[:60], y=Y[:60], X_test=X[60:], y_test=Y[60:])
    np.savez(paths[2], X=X, y=Y[:, 0], task=task)
    runpy.run_path(ROOT / "examples/multitask.py")["main"](*paths)
    errors = np.reshape(last_numbers(capsys.readouterr().out), (2, 4))
    assert np.all(errors[:, 3] < errors[:, 0])


def test_the_example_of_prior_draws(example):
    rbf, *_, exponential = last_numbers(example("prior_draws", reads=False))[:4]
    assert 3 * rbf < exponential


@pytest.mark.filterwarnings("ignore:after 8 sweeps")
def test_the_example_of_oil_flow(example):
    linear, found, _ = last_numbers(example("oil_flow", sampled=40, sweeps=8))
    assert found < linear


def test_the_example_of_a_generated_walk(example, rng):
    X = 10 * np.sin(np.arange(960)[:, None] / 20 + rng.uniform(0, 6, 8))
    data = {"X": X + rng.normal(size=X.shape) / 10, "trial": np.arange(960) // 480}
    assert last_numbers(example("generate_walk", data | {"feature_names": np.arange(8)}))[0] < 1


@pytest.mark.parametrize("columns", [[2], [2, 0]])
def test_the_example_of_densities(example, columns):
    found, smoothed = last_numbers(example("density", {"X": load_iris().data[:, columns]}))
    assert found < smoothed + 0.1


def test_the_example_of_islands(example):
    alone, islands = last_numbers(example("archipelago", reads=False))
    assert islands < alone / 3
