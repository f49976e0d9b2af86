"""Check images, and give results back in their type."""

from typing import Any

import numpy as np

from mercer.arrays import Array


def check_pixels(image: Any, name: str) -> Array:
    pixels = np.asarray(image)
    if pixels.dtype.kind not in "iuf" or pixels.size == 0:
        raise ValueError(
            f"{name} must be an array of numbers, not {pixels.dtype} of shape {pixels.shape}"
        )
    if not np.isfinite(pixels).all():
        place = tuple(np.argwhere(~np.isfinite(pixels))[0].tolist())
        raise ValueError(f"{name} has {pixels[place]} at {place}")
    return pixels


def like(values: Array, original: Array) -> Array:
    """In the original's type; whole numbers are rounded, and held within its range."""
    if original.dtype.kind != "f":
        limits = np.iinfo(original.dtype)
        values = np.clip(np.rint(values), limits.min, limits.max)
    return values.astype(original.dtype)
