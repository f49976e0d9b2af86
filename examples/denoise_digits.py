"""Denoise unseen USPS digits by their pre-images under the kernel PCA of clean ones.

python examples/denoise_digits.py digits.png usps.npz

The file holds X, with square images whose pixels run from -1 to 1.
"""

import sys

import numpy as np
from matplotlib.figure import Figure
from sklearn.decomposition import PCA

from mercer import KernelPCA
from mercer.kernels import RBF

NOISE = 0.5


def main(picture: str, path: str, components: int = 512) -> None:
    X, rng = np.load(path)["X"].astype(float), np.random.default_rng(0)
    X, clean = X[200:], X[:200]
    noisy, side = clean + NOISE * rng.standard_normal(clean.shape), int(X.shape[1] ** 0.5)
    linear = [PCA(2**power).fit(X) for power in range(2, int(np.log2(X.shape[1])))]
    rows = {
        "clean": clean,
        "noisy": noisy,
        "linear PCA, best rank": min(
            (model.inverse_transform(model.transform(noisy)) for model in linear),
            key=lambda found: np.mean((found - clean) ** 2),
        ),
        "kernel PCA": KernelPCA(components, kernel=RBF(side / 2)).fit(X).denoise(noisy),
    }
    figure = Figure(figsize=(10, 4.4), layout="constrained")
    for panel, (name, found) in zip(figure.subplots(4), rows.items(), strict=True):
        title = f"{name}: squared error {np.mean((found - clean) ** 2):.3f}"
        print(title)
        panel.imshow(np.hstack(found[:14].reshape(-1, side, side)), cmap="gray_r", vmin=-1, vmax=1)
        panel.set(title=title, xticks=[], yticks=[])
    figure.savefig(picture, dpi=110)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
