"""Functions drawn from the prior under each kernel.

python examples/prior_draws.py draws.png
"""

import sys

import numpy as np
from matplotlib.figure import Figure

from mercer import kernels

KERNELS = [
    kernels.RBF(),
    kernels.Matern(nu=2.5),
    kernels.Matern(nu=1.5),
    kernels.Exponential(),
    kernels.RationalQuadratic(alpha=0.3),
    kernels.Periodic(period=2.0),
    kernels.Linear(),
    kernels.Polynomial(degree=3),
    kernels.NeuralNetwork(0.3),
]


def main(picture: str) -> None:
    x, figure = np.linspace(-4, 4, 300), Figure(figsize=(10, 6.5), layout="constrained")
    for axes, kernel in zip(figure.subplots(3, 3, sharex=True).flat, KERNELS, strict=True):
        K = kernel(x[:, None])
        draws = np.random.default_rng(0).multivariate_normal(0 * x, K, 4, method="eigh")
        print(f"{kernel}: mean step {np.abs(np.diff(draws)).mean():.3f}")
        axes.plot(x, draws.T, linewidth=1)
        axes.set_title(repr(kernel), fontsize=10)
    figure.savefig(picture, dpi=110)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
