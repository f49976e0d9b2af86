"""Laplace propagation on Adult and Web: serial against parallel sweeps, and seeding an SVM.

python examples/sweeps.py sweeps.png a9a.npz w8a.npz

A file holds y, and X as X_data, X_indices, X_indptr and X_shape.
"""

import io
import re
import sys
import time
from contextlib import redirect_stderr
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy import sparse

from mercer import SVC, GPClassifier
from mercer.kernels import RBF

KERNEL = RBF(10**0.5, 1.0)
COSTS = (0.1, 1, 5)


def disagreements(X: sparse.csr_array, y: np.ndarray, sweep: str, rank: int) -> list[float]:
    """After each sweep, how far the chunks' own modes lie from the joint one."""
    model = GPClassifier(KERNEL, optimize=False, method="propagation", n_inducing=rank, tol=1e-3)
    with redirect_stderr(io.StringIO()) as log:
        model.set_params(sweep=sweep, verbose=True).fit(X, y)
    return [float(value) for value in re.findall(r"chunks, disagreement (\S+)", log.getvalue())]


def seconds(model: SVC, X: sparse.csr_array, y: np.ndarray) -> float:
    model.fit(X, y)  # loads the compiled code
    began = time.perf_counter()
    model.fit(X, y)
    return time.perf_counter() - began


def main(picture: str, *paths: str, rows: int = 16_100, rank: int = 750) -> None:
    figure = Figure(figsize=(5.5 * len(paths), 8), layout="constrained")
    panels = figure.subplots(2, len(paths), squeeze=False).T
    for path, (upper, lower) in zip(paths, panels, strict=True):
        with np.load(path) as table:
            parts = table["X_data"].astype(float), table["X_indices"], table["X_indptr"]
            X, y = sparse.csr_array(parts, shape=tuple(table["X_shape"])), table["y"]
        chosen, name = np.random.default_rng(0).permutation(len(y))[:rows], Path(path).stem
        X, y = X[chosen], y[chosen]
        for sweep in ("serial", "parallel"):
            found = disagreements(X, y, sweep, rank)
            upper.semilogy(np.arange(len(found)) + 1, found, "o-", label=sweep)
            print(f"{name}: {sweep} sweeps {len(found)}")
        for place, sweep in enumerate(["serial", "parallel", ""]):
            seeded = (
                {"method": "seeded", "sweep": sweep, "chunk_size": len(y) // 10} if sweep else {}
            )
            times = [seconds(SVC(KERNEL, C=C, **seeded), X, y) for C in COSTS]
            lower.bar(np.arange(3) + (place - 1) / 4, times, 0.25, label=f"{sweep or 'no'} sweep")
        upper.set(
            title=f"{name}: GP classification", xlabel="sweep", xticks=range(1, len(found) + 1)
        )
        upper.set_ylabel("disagreement, in standard deviations")
        lower.set(title=f"{name}: an SVM after one sweep", ylabel="seconds, with the sweep")
        lower.set_xticks(range(3), [f"C = {C}" for C in COSTS])
        upper.legend(), lower.legend()
    figure.savefig(picture, dpi=110)


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
