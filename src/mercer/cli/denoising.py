"""`mercer denoise`."""

from pathlib import Path

from rich.console import Console

from mercer import images
from mercer.cli import note
from mercer.cli.files import refuse_overwrite
from mercer.io.atomic import replacing
from mercer.io.pictures import file_kind, read_picture


def denoise(image: Path, output: Path, noise: float | None, n_jobs: int | None) -> None:
    refuse_overwrite(output, image)
    kind = file_kind(output)
    with replacing(output) as stream:
        picture = read_picture(image)
        picture.check_writable(kind)
        level = images.noise_level(picture.pixels) if noise is None else noise
        with Console(stderr=True).status("denoising"):
            clean = images.denoise(picture.pixels, level, n_jobs=n_jobs)
        picture._replace(pixels=clean).write(stream, kind)
    note(
        f"Removed noise of standard deviation {level:.3g}, in pixel values, and saved to {output}."
    )
