"""The benchmarks' data: public tables, split with a fixed seed, and simulated rows."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.model_selection import train_test_split

SMALL = ("concrete", "airfoil", "power_plant", "kin8nm")
LARGE = ("kin40k", "elevators", "pol", "protein", "california_housing")
SHARED_UNIT = ("dna", "usps", "isolet", "a9a", "w8a", "mnist")  # not standardised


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
    X = standardised(X, X[train])
    y = (y - y[train].mean()) / y[train].std()
    return Split(X[train], y[train], X[test], y[test])


def standardised(X: np.ndarray, train: np.ndarray) -> np.ndarray:
    """Peers need standardised columns, so every library gets them."""
    spread = train.std(axis=0)
    return (X - train.mean(axis=0)) / np.where(spread > 0, spread, 1.0)


def classes(folder: Path, name: str, seed: int) -> Split:
    """The table's own split if it has one; else 60% to train on, and at most 1,000 rows."""
    with np.load(folder / f"{name}.npz") as table:
        X, y = _matrix(table, "X"), np.unique(table["y"], return_inverse=True)[1]
        if "y_test" in table:
            X_test = _matrix(table, "X_test")
            y_test = np.searchsorted(np.unique(table["y"]), table["y_test"])
        else:
            rows = min(int(0.6 * len(y)), 1000)
            X, X_test, y, y_test = train_test_split(
                X, y, train_size=rows, stratify=y, random_state=seed
            )
    if name not in SHARED_UNIT:
        X, X_test = standardised(X, X), standardised(X_test, X)
    return Split(X, y, X_test, y_test)


def _matrix(table: dict, key: str) -> np.ndarray:
    if key in table:
        return table[key].astype(float)
    parts = tuple(table[f"{key}_{part}"] for part in ("data", "indices", "indptr"))
    return sparse.csr_array(parts, shape=tuple(table[f"{key}_shape"])).toarray().astype(float)


def simulated_classes(rows: int, count: int, seed: int) -> Split:
    """Labels drawn from the softmax of smooth functions of 8 columns; 10,000 more to test on."""
    rng = np.random.default_rng(seed)
    waves, phases = rng.normal(size=(8, 32)), rng.uniform(0, 2 * np.pi, 32)
    mixing, X = 2 * rng.normal(size=(32, count)), rng.uniform(-1, 1, (rows + 10_000, 8))
    y = np.concatenate(
        [
            (np.cos(part @ waves + phases) @ mixing + rng.gumbel(size=(len(part), count))).argmax(1)
            for part in np.array_split(X, 100)
        ]
    )
    seen = np.unique(y[10_000:])
    tested = np.flatnonzero(np.isin(y[:10_000], seen))
    y = np.searchsorted(seen, y)
    return Split(X[10_000:], y[10_000:], X[tested], y[tested])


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
