"""Enlarge the faces of unseen people from 20 to 60 pixels.

python examples/upscale_faces.py faces.png olivetti_faces.npz

The file holds X, with square images in rows, ten to a person.
"""

import sys

import numpy as np
from matplotlib.figure import Figure
from PIL.Image import Resampling

from mercer.images import upscale
from mercer.images.upscaling import resize


def main(picture: str, path: str) -> None:
    X = np.load(path)["X"].astype(float)
    side = int(X.shape[1] ** 0.5)
    faces = resize(X.reshape(-1, side, side) / X.max(), (60, 60), Resampling.BICUBIC)
    examples, sharp = faces[:-80], faces[-80:]
    small = resize(sharp, (20, 20), Resampling.BOX)
    rows = {
        "given": resize(small, (60, 60), Resampling.NEAREST),
        "bicubic": resize(small, (60, 60), Resampling.BICUBIC),
        "kernel PCA": upscale(small, examples),
        "true": sharp,
    }
    figure = Figure(figsize=(10, 6.2), layout="constrained")
    for panel, (name, found) in zip(figure.subplots(4), rows.items(), strict=True):
        print(title := f"{name}: squared error {np.mean((found - sharp) ** 2):.5f}")
        panel.imshow(np.hstack(found[::10]), cmap="gray", vmin=0, vmax=1)
        panel.set(title=title, xticks=[], yticks=[])
    figure.savefig(picture, dpi=110)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
