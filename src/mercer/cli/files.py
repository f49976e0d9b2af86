"""The commands' outputs: whole or not at all, and never over an input."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from mercer.io.atomic import replacing
from mercer.io.folders import SUFFIXES, table_files


@contextmanager
def writing(output: Path | None, *inputs: Path | None) -> Iterator[IO[bytes]]:
    """With no path the content goes to standard output, once it is whole."""
    if output:
        _refuse_overwrite(output, [path for path in inputs if path])
    with replacing(output) if output else tempfile.SpooledTemporaryFile(2**20) as stream:
        yield stream
        if not output:
            stream.seek(0)
            shutil.copyfileobj(stream, sys.stdout.buffer)
            sys.stdout.flush()


def _refuse_overwrite(output: Path, inputs: list[Path]) -> None:
    for folder in (path for path in inputs if path.is_dir()):
        if output.suffix.lower() in SUFFIXES and output.resolve().parent == folder.resolve():
            raise ValueError(
                f"{output} would be one of the tables in {folder}; choose another output"
            )
    if output.is_file():
        files = [each for path in inputs if path.exists() for each in table_files(path)]
        read = [each.stat() for each in files]
        with suppress(OSError):  # there may be no standard input
            read.append(os.fstat(0))
        if any(os.path.samestat(output.stat(), each) for each in read):
            raise ValueError(f"{output} is an input of this command; choose another output")
