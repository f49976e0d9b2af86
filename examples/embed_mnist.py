"""50 components of all of MNIST, without its 14 GB matrix: by Krylov, and in one Hebbian pass.

python examples/embed_mnist.py mnist.png mnist.npz

The file holds X, with pixels from 0 to 255, and y. It takes about ten minutes on two cores.
"""

import sys

import numpy as np
from matplotlib.figure import Figure

from mercer import KernelPCA

SCHEDULES = ("t", "et*", "et", "smd")


def main(picture: str, path: str, schedules: tuple[str, ...] = SCHEDULES) -> None:
    with np.load(path) as table:
        X, y = table["X"] / 255, table["y"]
    model = KernelPCA(50)
    Z = model.fit_transform(X)
    errors = {f"Krylov, {model.n_iter_} passes": model.reconstruction_error()}
    for schedule in schedules:
        model.set_params(solver="hebbian", schedule=schedule, tau=0.05, tol=0, max_iter=1)
        errors[f"{schedule}, 1 pass"] = model.fit(X).reconstruction_error()
    print(*(f"{name}: error {error:.1f}" for name, error in errors.items()), sep="\n")
    figure = Figure(figsize=(11, 5), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=(3, 2))
    dots = left.scatter(*Z[:, :2].T, c=y, cmap="tab10", vmin=-0.5, vmax=9.5, s=1, linewidths=0)
    figure.colorbar(dots, ticks=range(10), label="digit")
    left.set(xlabel="component 1", ylabel="component 2", title=f"{len(X):,} digits")
    right.bar_label(
        right.barh(list(errors), list(errors.values())),
        fmt="%.0f",
        label_type="center",
        color="white",
    )
    right.set(title="Reconstruction error of 50 components")
    right.invert_yaxis()
    figure.savefig(picture, dpi=110)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
