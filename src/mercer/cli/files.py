"""A guard on the commands' outputs."""

from pathlib import Path

from mercer.io.folders import SUFFIXES


def refuse_overwrite(output: Path, *inputs: Path) -> None:
    for path in inputs:
        if (
            path.is_dir()
            and output.suffix.lower() in SUFFIXES
            and output.resolve().parent == path.resolve()
        ):
            raise ValueError(
                f"{output} would be one of the tables in {path}; choose another output"
            )
        if output.is_file() and output.samefile(path):
            raise ValueError(f"{output} is an input of this command; choose another output")
