"""Image files, through Pillow."""

import io
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from PIL import Image, ImageOps

from mercer.arrays import Array

MOST_PIXELS = 50_000_000


class Picture(NamedTuple):
    pixels: Array  # grey or colour
    alpha: Image.Image | None
    details: dict[str, Any]  # the colour profile and the resolution

    def check_writable(self, kind: str) -> None:
        """Tries a corner, so that a type that cannot hold this image fails before any work."""
        corner = self.alpha and self.alpha.crop((0, 0, 1, 1))
        Picture(self.pixels[:1, :1], corner, self.details).write(io.BytesIO(), kind)

    def write(self, stream: IO[bytes], kind: str) -> None:
        image = Image.fromarray(self.pixels)
        if self.alpha is not None:
            image.putalpha(self.alpha)
        try:
            image.save(
                stream,
                kind,
                **self.details,
                **({"quality": 95} if kind in ("JPEG", "WEBP") else {}),
            )
        except (OSError, ValueError) as error:
            raise ValueError(f"this image cannot be written as {kind}: {error}") from error


def file_kind(path: Path) -> str:
    kind = Image.registered_extensions().get(path.suffix.lower())
    if kind not in Image.SAVE:
        raise ValueError(f"{path}: the name must end in a type of image, such as .png")
    return kind


def read_picture(path: Path) -> Picture:
    """Upright, and with its depth kept if it is grey."""
    with open(path, "rb") as stream:
        try:
            image: Image.Image = Image.open(stream)
            if image.width * image.height > MOST_PIXELS:
                raise ValueError(
                    f"it is {image.width} x {image.height}, over {MOST_PIXELS:,} pixels"
                )
            if getattr(image, "n_frames", 1) > 1 and image.format != "MPO":  # a camera's previews
                raise ValueError("it has several frames")
            image = ImageOps.exif_transpose(image)
        except Image.UnidentifiedImageError:
            raise ValueError(f"{path} is not an image") from None
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
            raise ValueError(f"{path} cannot be used: {error}") from error
    details: dict[str, Any] = {
        key: image.info[key] for key in ("icc_profile", "dpi") if key in image.info
    }
    if image.mode in ("I", "F") or image.mode.startswith("I;16"):
        pixels = np.asarray(image)
        return Picture(pixels.astype(pixels.dtype.newbyteorder("=")), None, details)
    if image.mode == "CMYK":
        details.pop("icc_profile", None)
    alpha = image.convert("RGBA").getchannel("A") if image.has_transparency_data else None
    return Picture(
        np.asarray(image.convert("L" if image.mode in ("1", "L", "LA") else "RGB")), alpha, details
    )
