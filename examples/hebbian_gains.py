"""How each gain schedule of the kernel Hebbian algorithm converges, on 100 of each USPS digit.

python examples/hebbian_gains.py gains.png usps.npz

The file holds X, with pixels from -1 to 1, and y.
"""

import sys

import numpy as np
from matplotlib.figure import Figure

from mercer import KernelPCA
from mercer.kernels import RBF, Linear

NAMES = {
    "constant": "KHA",
    "t": "KHA/t",
    "et*": "KHA/et*",
    "et": "KHA/et",
    "smd*": "KHA-SMD*",
    "smd": "KHA-SMD",
}


def main(picture: str, path: str, each: int = 100, passes: int = 50) -> None:
    with np.load(path) as table:
        rows = np.concatenate(
            [np.flatnonzero(table["y"] == y)[:each] for y in np.unique(table["y"])]
        )
        X = table["X"][rows].astype(float)
    figure = Figure(figsize=(11, 4.5), layout="constrained")
    kernels = {"Dot product": Linear(), "RBF, length scale 8": RBF(8.0)}
    for panel, (title, kernel) in zip(
        figure.subplots(1, 2, sharey=True), kernels.items(), strict=True
    ):
        model = KernelPCA(16, kernel=kernel, tol=0, track_error=True)
        for schedule, name in NAMES.items():
            model.set_params(solver="hebbian", schedule=schedule, max_iter=passes).fit(X)
            excess = model.excess_errors_
            print(f"{title:21}{name:9} gain {model.eta0_:<6g} excess {excess[-1]:.2e}")
            panel.semilogy(np.arange(passes) + 1, excess, label=name)
        least = model.errors_[0] / (1 + excess[0])
        krylov = [
            model.set_params(solver="krylov", max_iter=count).fit(X).reconstruction_error()
            for count in range(1, 7)
        ]
        panel.semilogy(
            range(1, 7), np.maximum(np.array(krylov) / least - 1, 1e-12), "k.-", label="Krylov"
        )
        panel.set(title=title, xlabel="passes", ylim=(1e-6, 10))
    figure.axes[0].set_ylabel("excess reconstruction error")
    panel.legend(ncols=2)
    figure.savefig(picture, dpi=110)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
