"""Denoise the joint angles of a walk, with a kernel PCA of the noisy frames themselves.

python examples/denoise_walk.py walk.png mocap_walk.npz

The file holds X, with the root's position and then angles in degrees; `trial`; `feature_names`.
"""

import sys

import numpy as np
from matplotlib.figure import Figure

from mercer import KernelPCA
from mercer.kernels import RBF

NOISE = 0.05  # radians


def main(picture: str, path: str) -> None:
    with np.load(path) as table:
        clean = np.radians(table["X"][table["trial"] == table["trial"][0], 3:].astype(float))
        names = table["feature_names"][3:]
    noisy = clean + NOISE * np.random.default_rng(0).standard_normal(clean.shape)
    found = KernelPCA(25, kernel=RBF(1.5**0.5)).fit(noisy).denoise(noisy)
    left = np.sum((found - clean) ** 2) / np.sum((noisy - clean) ** 2)
    print(title := f"Denoising leaves {left:.2f} of the squared error")
    figure = Figure(figsize=(9, 6), layout="constrained")
    panels = figure.subplots(3, sharex=True)
    for panel, joint in zip(panels, np.argsort(-clean.std(axis=0))[[0, 6, 14]], strict=True):
        panel.plot(noisy[:, joint], ".", color="0.7", markersize=3, label="noisy")
        panel.plot(clean[:, joint], "k", linewidth=1, label="recorded")
        panel.plot(found[:, joint], "C3", linewidth=1, label="denoised")
        panel.set_ylabel(f"{names[joint]}, rad")
    panels[0].set_title(title)
    panel.set_xlabel("frame")
    figure.legend(*panel.get_legend_handles_labels(), loc="outside lower center", ncols=3)
    figure.savefig(picture, dpi=110)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
