"""`mercer denoise`."""

from pathlib import Path

from mercer import images
from mercer.cli import note
from mercer.cli.files import writing
from mercer.cli.notes import progress
from mercer.io.pictures import file_kind, read_picture


def denoise(image: Path, output: Path, noise: float | None, n_jobs: int | None) -> None:
    kind = file_kind(output)
    with writing(output, image) as stream:
        picture = read_picture(image)
        picture.check_writable(kind)
        level = images.noise_level(picture.pixels) if noise is None else noise
        with progress("Denoising"):
            clean = images.denoise(picture.pixels, level, n_jobs=n_jobs)
        picture._replace(pixels=clean).write(stream, kind)
    note(
        f"Removed noise of standard deviation {level:.3g}, in pixel values, and saved to {output}."
    )
