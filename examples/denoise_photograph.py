"""Denoise a photograph from its own patches.

python examples/denoise_photograph.py photograph.png camera.npz

The file holds X, a grey image with pixels from 0 to 255.
"""

import sys

import numpy as np
from matplotlib.figure import Figure

from mercer.images import denoise


def main(picture: str, path: str) -> None:
    clean = np.load(path)["X"] / 255
    figure = Figure(figsize=(10, 10.4), layout="constrained")
    for panels, noise in zip(figure.subplots(2, 2), (0.05, 0.1), strict=True):
        noisy = clean + noise * np.random.default_rng(0).standard_normal(clean.shape)
        images = {f"noise {noise}": noisy, "denoised": denoise(noisy)}
        for panel, (name, image) in zip(panels, images.items(), strict=True):
            print(title := f"{name}: {-10 * np.log10(np.mean((image - clean) ** 2)):.1f} dB")
            panel.imshow(image, cmap="gray", vmin=0, vmax=1)
            panel.set(title=title, xticks=[], yticks=[])
    figure.savefig(picture, dpi=110)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
