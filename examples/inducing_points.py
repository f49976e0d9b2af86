"""Greedy against random inducing points, with the kernel held at that of the dense model.

python examples/inducing_points.py inducing.png new_thyroid.npz

The file holds arrays X and y.
"""

import sys

import numpy as np
from matplotlib.figure import Figure
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split

from mercer import GPClassifier


def main(
    output: str, path: str, counts: tuple[int, ...] = (3, 5, 8, 12, 20), runs: int = 8
) -> None:
    with np.load(path) as table:
        X, y = table["X"].astype(float), table["y"]
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.4, stratify=y, random_state=0)
    dense = GPClassifier(form="full").fit(X, y)
    fixed = {"kernel": dense.kernel_, "mean": dense.mean_, "optimize": False, "form": "full"}

    def scores(model: GPClassifier) -> tuple[float, float]:
        return model.log_evidence_, log_loss(y_test, model.predict_proba(X_test))

    def sparse(inducing: str, count: int, seed: int) -> tuple[float, float]:
        arguments = {"inducing": inducing, "n_inducing": count, "random_state": seed}
        return scores(GPClassifier(method="sparse", **arguments, **fixed).fit(X, y))

    figure = Figure(figsize=(10, 4), layout="constrained")
    panels = figure.subplots(1, 2)
    for inducing in ("random", "kmeans", "d2", "d1"):
        found = np.mean(
            [[sparse(inducing, count, seed) for count in counts] for seed in range(runs)], 0
        )
        print(f"{inducing:7}bounds", *(f"{value:.1f}" for value in found[:, 0]))
        for panel, values in zip(panels, found.T, strict=True):
            panel.plot(counts, values, "o-", label=inducing)
    titles = "bound on the log evidence", "test log loss"
    for panel, title, value in zip(panels, titles, scores(dense), strict=True):
        panel.axhline(value, color="black", linestyle=":", label="all rows")
        panel.set(xlabel="inducing points", title=title, xticks=counts)
    panels[0].legend()
    figure.savefig(output, dpi=110)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
