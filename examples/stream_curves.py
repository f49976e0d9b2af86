"""Hou and Hero's three experiments: learning from the last batch, in sequence, and from scratch.

python examples/stream_curves.py categorical.png categorical
python examples/stream_curves.py sphere.png sphere
python examples/stream_curves.py isolet.png isolet isolet.npz

The file holds X, y (the letter), speaker, X_test and y_test.
"""

import sys
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from mercer import SVC, LaplacianSVC, SequentialMED
from mercer.kernels import RBF, TfIdf


class Experiment(NamedTuple):
    title: str
    batches: list[tuple[np.ndarray, np.ndarray]]  # NaN is no label
    test: tuple[np.ndarray, np.ndarray]
    arguments: dict[str, Any]


def categorical(rng: np.random.Generator, count: int) -> Experiment:
    """Counts from 0 to 3: 100 sparse columns, 50 denser ones, and 50 that depend on the class."""
    odds = np.cumsum([[0.9, 0.05, 0.03], [0.5, 0.25, 0.15], [0.7, 0.15, 0.09]], axis=1)
    kinds = np.repeat([[0, 1, 1, 2], [0, 1, 2, 1]], [100, 50, 25, 25], axis=1)

    def draw(rows: int) -> tuple[np.ndarray, np.ndarray]:
        y = rng.integers(2, size=rows)
        return (rng.random((rows, 200, 1)) > odds[kinds[y]]).sum(axis=2), y

    batches = [draw(rng.integers(97, 104)) for _ in range(count)]
    return Experiment("Categorical", batches, draw(1000), {"kernel": TfIdf(), "C": 2})


def sphere(rng: np.random.Generator, count: int) -> Experiment:
    """A core and a shell that overlap, with a tenth of the rows labelled."""

    def draw(rows: int, labelled: int) -> tuple[np.ndarray, np.ndarray]:
        y, X = np.arange(rows) % 2, rng.normal(size=(rows, 3))
        radius = np.where(y, rng.uniform(0.5, 1, rows), rng.uniform(0, 0.6, rows))
        X *= (radius / np.linalg.norm(X, axis=1))[:, None]
        return X, np.where(np.arange(rows) < labelled, y, np.nan)

    arguments = {"kernel": RBF(1.0), "C": 30, "beta": 0.05, "n_neighbors": 20, "heat": 0.01}
    return Experiment("Sphere", [draw(100, 10) for _ in range(count)], draw(1000, 1000), arguments)


def isolet(path: str) -> Experiment:
    """A to M against N to Z, five speakers to a batch, and only the first of them labelled."""
    with np.load(path) as table:
        X, speaker = table["X"].astype(float), table["speaker"]
        y = np.where(speaker % 5 == 0, table["y"] >= 13, np.nan)
        test = table["X_test"].astype(float), 1 * (table["y_test"] >= 13)
    batches = [(X[speaker // 5 == k], y[speaker // 5 == k]) for k in np.unique(speaker // 5)]
    return Experiment("Isolet", batches, test, {"kernel": RBF(10.0), "C": 100, "beta": 0.45})


def curves(experiment: Experiment) -> dict[str, list[float]]:
    _, batches, test, arguments = experiment
    streams = {
        "sequential, exact": SequentialMED(method="exact", **arguments),
        "sequential, averaged": SequentialMED(**arguments),
    }
    if graph := "beta" in arguments:
        streams["sequential, approximate"] = SequentialMED(method="approximate", **arguments)
    found: dict[str, list[float]] = {name: [] for name in ["last batch", *streams, "retrained"]}
    for seen, batch in enumerate(batches, 1):
        X, y = map(np.concatenate, zip(*batches[:seen], strict=True))
        whole = LaplacianSVC(n_landmarks=len(y), **arguments) if graph else SVC(**arguments)
        models = [
            SequentialMED(method="exact", **arguments).fit(*batch),
            *(model.partial_fit(*batch) for model in streams.values()),
            whole.fit(X, y) if seen & (seen - 1) == 0 or seen == len(batches) else None,
        ]
        for scores, model in zip(found.values(), models, strict=True):
            scores.append(100 * model.score(*test) if model else np.nan)
    return found


def main(picture: str, name: str, path: str = "", trials: int = 10, batches: int = 30) -> None:
    if name == "isolet":
        experiments = [isolet(path)]
    else:
        make = {"categorical": categorical, "sphere": sphere}[name]
        experiments = [make(np.random.default_rng(seed), batches) for seed in range(trials)]
    runs, figure = [curves(each) for each in experiments], Figure((7, 4.5), layout="constrained")
    panel = figure.subplots()
    for label in runs[0]:
        scores = np.mean([run[label] for run in runs], axis=0)
        known = np.flatnonzero(np.isfinite(scores))
        panel.plot(known + 1, scores[known], ".-", label=label)
        print(f"{label:25}{scores[-1]:.1f}")
    panel.set(title=experiments[0].title, xlabel="batches", ylabel="test accuracy, %")
    panel.legend()
    figure.savefig(picture, dpi=110)


if __name__ == "__main__":
    if sys.argv[2:] not in (["categorical"], ["sphere"]) and sys.argv[2:-1] != ["isolet"]:
        sys.exit(__doc__)
    main(*sys.argv[1:])
