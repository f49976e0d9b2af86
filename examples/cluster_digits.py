"""Cluster the USPS digits: exactly, and after a few passes of the Hebbian algorithm.

python examples/cluster_digits.py clusters.png usps.npz

The file holds X, with square images whose pixels run from -1 to 1, and y.
"""

import sys
import warnings

import numpy as np
from matplotlib.figure import Figure
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import mutual_info_score as information

from mercer import SpectralClustering
from mercer.kernels import RBF


def variation_of_information(a: np.ndarray, b: np.ndarray) -> float:
    return information(a, a) + information(b, b) - 2 * information(a, b)


def main(picture: str, path: str, passes: tuple[int, ...] = (1, 2, 3, 5, 10, 20)) -> None:
    with np.load(path) as table:
        X, y = table["X"].astype(float), table["y"]
    side = int(X.shape[1] ** 0.5)
    figure = Figure(figsize=(9, 5.5), layout="constrained")
    top, bottom = figure.subplots(2, height_ratios=(3, 1))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        models = [
            SpectralClustering(10, kernel=RBF(side / 2), solver="hebbian", max_iter=count)
            for count in passes
        ]
        top.plot(
            passes,
            [variation_of_information(y, model.fit_predict(X)) for model in models],
            "o-",
            label="KHA/et*, the paper's width",
        )
    for name, kernel, style in (
        ("the paper's width", RBF(side / 2), "k:"),
        ("default width", None, "C2--"),
    ):
        labels = SpectralClustering(10, kernel=kernel).fit_predict(X)
        distance = variation_of_information(y, labels)
        print(f"{name}: variation of information {distance:.2f}")
        top.plot([0, passes[-1]], [distance] * 2, style, label=f"Krylov, {name}")
    top.set(xlabel="passes", ylabel="variation of information, nats", xticks=passes)
    top.legend()
    means = [X[labels == label].mean(axis=0).reshape(side, side) for label in range(10)]
    bottom.imshow(np.hstack(means), cmap="gray_r")
    bottom.set(title="The clusters' means, with the default width", xticks=[], yticks=[])
    figure.savefig(picture, dpi=110)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
