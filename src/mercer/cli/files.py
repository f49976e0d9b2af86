"""A guard on the commands' outputs."""

from pathlib import Path


def refuse_overwrite(output: Path, *inputs: Path) -> None:
    for path in inputs:
        if output.is_file() and output.samefile(path):
            raise ValueError(f"{output} is an input of this command; choose another output")
