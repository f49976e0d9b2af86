"""How tight Chai's bounds are: for one row against sampling, and on iris against the evidence.

python examples/softmax_bounds.py bounds.png
"""

import sys

import numpy as np
from matplotlib.figure import Figure
from scipy.special import log_softmax
from sklearn.datasets import load_iris

from mercer import GPClassifier
from mercer.kernels import Matern
from mercer.likelihoods.softmax import bound, tilted_bound

CLASSES = 10


def row_gaps(variance: float, rows: int) -> dict[str, float]:
    """How far each bound lies below the expected log softmax, for random Gaussians."""
    rng = np.random.default_rng(0)
    mean, root = rng.normal(size=(rows, CLASSES)), rng.normal(size=(rows, CLASSES, CLASSES))
    root *= (variance / CLASSES) ** 0.5
    V, normals = root @ root.mT, rng.normal(size=(CLASSES, 10_000))
    exact = log_softmax(mean[:, :, None] + root @ np.hstack([normals, -normals]), axis=1)[
        :, 0
    ].mean(axis=1)
    best, b = bound(mean, V), np.full_like(mean, 1 / CLASSES)
    for _ in range(300):  # the tilted bound's best b is the softmax of its own terms
        terms = mean + np.einsum("icc->ic", V) / 2 - np.matvec(V, b)
        b += (np.exp(log_softmax(terms, axis=1)) - b) / (1 + variance)
    bounds = {
        "Jensen, b = 0": tilted_bound(mean, V, 0 * b),
        "tilted": tilted_bound(mean, V, b),
        "h": best.h,
    }
    return {name: float(np.mean(exact - values[:, 0])) for name, values in bounds.items()}


def evidences(variance: float, step: int) -> dict[str, float]:
    X, y = (part[::step] for part in load_iris(return_X_y=True))
    kernel = Matern(lengthscale=1.0, variance=variance, nu=1.5)
    models = {
        form: GPClassifier(kernel, optimize=False, form=form, tol=1e-4).fit(X, y)
        for form in ("full", "coupled", "factorised")
    }
    check = models["full"].compare_evidence(20_000)
    print(
        f"variance {variance:6.1f}: sampled {check.sampled:.2f} from "
        f"{check.effective_samples:.0f} effective draws, bound {check.fitted:.2f}"
    )
    found = {form: model.log_evidence_ for form, model in models.items()}
    return found | {
        "Theorem 10": check.prior,
        "Theorem 9": check.isotropic,
        "sampled": check.sampled,
    }


def main(output: str, points: int = 7, step: int = 3) -> None:
    variances = np.geomspace(0.5, 32, points)
    figure = Figure(figsize=(11, 4.2), layout="constrained")
    left, right = figure.subplots(1, 2)
    gaps = [row_gaps(variance, 5 * points) for variance in variances]
    for name in gaps[0]:
        left.loglog(variances, [each[name] for each in gaps], "o-", label=name)
    left.set(title=f"One row, {CLASSES} classes", xlabel="latent variance", ylabel="gap, nats")
    found = [evidences(variance, step) for variance in variances]
    styles = {"sampled": "k+", "coupled": "--"}
    for name in found[0]:
        values = [-each[name] for each in found]
        right.loglog(variances, values, styles.get(name, "-"), markersize=11, label=name)
    right.set(
        title=f"{150 // step} iris rows", xlabel="kernel variance", ylabel="minus log evidence"
    )
    left.legend()
    right.legend(ncols=2, loc=(0.4, 0.27))
    figure.savefig(output, dpi=110)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(*sys.argv[1:])
