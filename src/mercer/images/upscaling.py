"""Super-resolution from sharp examples (Kim, Franz and Schoelkopf, 2005)."""

from typing import Any

import numpy as np
from PIL import Image

from mercer.arrays import Array
from mercer.estimators.kernel_pca import KernelPCA
from mercer.images.pixels import check_pixels, like
from mercer.kernels import RBF

COMPONENTS = 200
WIDTH = 3.0  # the length scale, over the examples' spread


def upscale(
    images: Any, examples: Any, *, n_components: int | None = None, n_jobs: int | None = None
) -> Array:
    """Enlarge an image, or a stack of them, to the size of a stack of sharp `examples`.

    The examples show the same kind of thing in the same place, such as aligned faces, and in the
    same units. They are (count, height, width) or (count, height, width, channels). The detail
    comes from a pre-image under their kernel PCA, and the rest from the image itself.
    """
    given, sharp = check_pixels(images, "images"), check_pixels(examples, "examples").astype(float)
    small = (given if given.ndim == sharp.ndim else given[None]).astype(float)
    if (
        sharp.ndim not in (3, 4)
        or len(sharp) < 2
        or small.ndim != sharp.ndim
        or small.shape[3:] != sharp.shape[3:]
    ):
        raise ValueError(
            f"examples must be a stack of at least 2 images with the channels of the images: "
            f"their shapes are {sharp.shape} and {given.shape}"
        )
    if small.shape[1] > sharp.shape[1] or small.shape[2] > sharp.shape[2]:
        raise ValueError(
            f"the images, {small.shape[1:3]}, are larger than the examples, {sharp.shape[1:3]}"
        )
    # The pre-image invents some of its detail. Examples held out show how much of it to believe.
    held, share = sharp[len(sharp) - min(len(sharp) // 5, 100) :], 0.5
    if len(held):
        reduced = resize(held, small.shape[1:3], Image.Resampling.BOX)
        plain, detail = _estimate(reduced, sharp[: -len(held)], n_components, n_jobs)
        share = np.clip(np.vdot(held - plain, detail) / (np.vdot(detail, detail) or 1), 0, 1)
    plain, detail = _estimate(small, sharp, n_components, n_jobs)
    large = plain + share * detail
    return like(large if given.ndim == sharp.ndim else large[0], given)


def _estimate(
    small: Array, sharp: Array, count: int | None, n_jobs: int | None
) -> tuple[Array, Array]:
    """The images enlarged smoothly, and the detail that their pre-images add."""
    X = sharp.reshape(len(sharp), -1)
    kernel = RBF(WIDTH * float(X.var(axis=0).sum()) ** 0.5 or 1.0)
    count = min(COMPONENTS if count is None else count, len(X) - 1)
    model = KernelPCA(count, kernel=kernel, n_jobs=n_jobs).fit(X)

    def agree(large: Array) -> Array:
        """Add back what the estimate misses at the images' own resolution."""
        for _ in range(3):
            missed = small - resize(large, small.shape[1:3], Image.Resampling.BOX)
            large = large + resize(missed, sharp.shape[1:3], Image.Resampling.BICUBIC)
        return large

    plain = agree(np.zeros((len(small), *sharp.shape[1:])))
    return plain, agree(model.denoise(plain.reshape(len(plain), -1)).reshape(plain.shape)) - plain


def resize(stack: Array, shape: tuple[int, ...], method: Image.Resampling) -> Array:
    """Each channel of each image in a stack."""
    planes = np.moveaxis(stack.reshape(*stack.shape[:3], -1), 3, 1).astype(np.float32)
    out = np.empty((len(stack), *shape, planes.shape[1]))
    for image, channel in np.ndindex(planes.shape[:2]):
        plane = Image.fromarray(planes[image, channel]).resize((shape[1], shape[0]), method)
        out[image, ..., channel] = np.asarray(plane)
    return out.reshape(len(stack), *shape, *stack.shape[3:])
