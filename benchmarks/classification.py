"""Print GPClassifier beside its peers; see docs/benchmarks-classification.md."""

import warnings
from pathlib import Path
from typing import NamedTuple

import classifiers
import measure
import numpy as np
import tables
from measure import isolated
from report import header, main, mean, row

SMALL = {
    "iris": 10,
    "wine": 10,
    "new_thyroid": 10,
    "glass": 10,
    "vehicle": 2,
    "vowel": 1,
    "segment": 1,
}
LARGE = ("satimage", "dna", "usps", "letter", "isolet", "a9a")
SCORES = ("Seconds", "Ratio", "Error, %", "Log loss", "Calibration error", "GB")


class Result(NamedTuple):
    seconds: float
    error: float
    loss: float
    calibration: float
    gigabytes: float

    def cells(self, ours: "Result") -> list[str]:
        return [
            f"{self.seconds:.3g}",
            f"{self.seconds / ours.seconds:.1f}",
            f"{100 * self.error:.2f}",
            f"{self.loss:.3f}",
            f"{self.calibration:.3f}",
            f"{self.gigabytes:.2f}",
        ]


def run(who: str, source: str | tuple[int, int], folder: Path, seeds: range) -> Result:
    """Means over the splits of a table, or of simulated rows and classes."""
    from mercer.estimators.scores import classification_scores

    warnings.simplefilter("ignore")
    results = []

    def work(data: tables.Split) -> np.ndarray:
        return getattr(classifiers, who)(data.X, data.y).answer(data.X_test)

    # Imports and compiled code are loaded before the clock starts.
    for rows in (90, 400, 1500) if who == "mercer" else (90,):
        X, y, X_test, y_test = tables.simulated_classes(rows, 3, 0)
        for copies in (1, 5):
            work(tables.Split(np.tile(X, copies), y, np.tile(X_test[:50], copies), y_test))
    for seed in seeds:
        if isinstance(source, str):
            data = tables.classes(folder, source, seed)
        else:
            data = tables.simulated_classes(*source, seed)
        seconds, probabilities = measure.fastest(lambda data=data: work(data), patience=0.5)
        accuracy, *scores = classification_scores(data.y_test, probabilities).values()
        results.append([seconds, 1 - accuracy, *scores])
    return Result(*np.mean(results, axis=0), measure.peak_gigabytes())


def compare(name: str, peers: list[str], folder: Path, seeds: range) -> list[Result]:
    results = [isolated(run, who, name, folder, seeds) for who in ["mercer", *peers]]
    for who, result in zip(["mercer", *peers], results, strict=True):
        row(name, who, *result.cells(results[0]))
    return results


def small(folder: Path, seed: int) -> None:
    header("Table", "Library", *SCORES)
    peers = ["scikit_learn", "gpytorch", "tuned_svc"]
    found = [
        compare(name, peers, folder, range(seed, seed + splits)) for name, splits in SMALL.items()
    ]
    speed = mean([min(a.seconds, b.seconds) / ours.seconds for ours, a, b, _ in found])
    loss = mean([ours.loss / a.loss for ours, a, _, _ in found])
    errors = [mean([each.error for each in column]) for column in zip(*found, strict=True)]
    print(f"\n{speed:.1f} times as fast as the faster GP; log loss {loss:.2f} of scikit-learn's.")
    print("Mean errors, in the table's order:", ", ".join(f"{error:.2%}" for error in errors))


def large(folder: Path, seed: int) -> None:
    header("Table", "Library", *SCORES)
    found = [compare(name, ["intel_svc", "boosting"], folder, range(1)) for name in LARGE]
    speed = mean([svc.seconds / ours.seconds for ours, svc, _ in found])
    loss = mean([ours.loss / min(svc.loss, trees.loss) for ours, svc, trees in found])
    print(f"\n{speed:.1f} times as fast as the SVC; log loss {loss:.2f} of the better peer's.")


def mnist(folder: Path, seed: int) -> None:
    header("Table", "Library", *SCORES)
    compare("mnist", ["intel_svc"], folder, range(1))


def scale(folder: Path, seed: int) -> None:
    header("Rows", "Classes", "Library", *SCORES)
    for size in [(5000, 2), (50_000, 2), (500_000, 2), (5000, 100), (50_000, 100)]:
        results = {
            who: isolated(run, who, size, folder, range(seed, seed + 1))
            for who in ("mercer", "boosting")
        }
        for who, result in results.items():
            row(f"{size[0]:,}", size[1], who, *result.cells(results["mercer"]))


if __name__ == "__main__":
    main(__doc__, small, large, mnist, scale)
