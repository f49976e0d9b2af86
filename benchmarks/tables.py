"""The benchmarks' data: public regression tables, split with a fixed seed, and simulated rows."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

SMALL = ("concrete", "airfoil", "power_plant", "kin8nm")
LARGE = ("kin40k", "elevators", "pol", "protein", "california_housing")


class Split(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray


def split(X: np.ndarray, y: np.ndarray, rows: int | None, seed: int) -> Split:
    """Hold out a tenth and train on the rest, or train on `rows` and test on up to 2,000."""
    order = np.random.default_rng(seed).permutation(len(y))
    if rows is None:
        rows = len(y) - len(y) // 10
        train, test = order[:rows], order[rows:]
    else:
        train, test = order[:rows], order[rows : rows + 2000]
    # Peers need standardised columns, so every library gets them.
    spread = X[train].std(axis=0)
    X = (X - X[train].mean(axis=0)) / np.where(spread > 0, spread, 1.0)
    y = (y - y[train].mean()) / y[train].std()
    return Split(X[train], y[train], X[test], y[test])


def read(folder: Path, name: str) -> tuple[np.ndarray, np.ndarray]:
    with np.load(folder / f"{name}.npz") as table:
        return table["X"].astype(float), table["y"].astype(float)


def simulated(rows: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """A smooth function of all 8 columns, plus noise of standard deviation 0.1."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (rows, 8))
    signal = np.sin(3 * X[:, 0] * X[:, 1]) + np.cos(2 * X[:, 2] + X[:, 3]) * X[:, 4]
    signal += np.exp(-2 * (X[:, 5:] ** 2).sum(axis=1))
    return X, signal + 0.1 * rng.standard_normal(rows)
