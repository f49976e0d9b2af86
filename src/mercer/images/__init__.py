"""Denoise and enlarge images by kernel PCA."""

from mercer.images.denoising import denoise, noise_level
from mercer.images.upscaling import upscale

__all__ = ["denoise", "noise_level", "upscale"]
