"""Read LIBSVM's format: on each line a label, and then index:value for what is not 0."""

import io
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.datasets import load_svmlight_file

from mercer.io.text import TextFile, naming_errors

HIGHEST_INDEX = 10**7
NUMBER = r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?"
LINE = re.compile(rf"\s*+({NUMBER}(\s+qid:\d+)?(\s+\d+:{NUMBER})*+\s*)?(#.*)?")


class Libsvm(NamedTuple):
    X: sparse.csr_array  # column i holds index i
    target: pd.Series  # indexed by line

    def first_index(self) -> int:
        """Indices count from 1, unless the file uses 0."""
        return int(self.X.indices.min(initial=1) > 0)

    def columns(self, first: int, width: int) -> sparse.csr_array:
        """The indices from `first` on, cut or filled to `width`."""
        X = self.X[:, first:]
        X.resize((X.shape[0], width))
        return X


def read_libsvm(path: Path, encoding: str | None, advice: str) -> Libsvm:
    """`advice` is for a file that is in another format altogether."""
    with naming_errors(path):
        with TextFile.of(path, encoding, whole=True).open() as stream:
            text = stream.read().rstrip("\x1a")
        lines = text.split("\n")
        used = [number for number, line in enumerate(lines, 1) if line.lstrip()[:1] not in "#"]
        if not used:
            raise ValueError("the file is empty")
        if not LINE.fullmatch(lines[used[0] - 1]):
            raise ValueError(
                f"line {used[0]} is not in LIBSVM's format, label index:value; {advice}"
            )
        try:
            X, y = load_svmlight_file(io.BytesIO(text.encode()), zero_based=True)
            if not (np.isfinite(y).all() and np.isfinite(X.data).all()):
                raise ValueError("a value is not finite")
        except (ValueError, OverflowError) as error:
            raise ValueError(_fault(lines) or str(error)) from error
        if X.shape[1] > HIGHEST_INDEX + 1:
            raise ValueError(_fault(lines))
    return Libsvm(sparse.csr_array(X), pd.Series(y, pd.Index(used, name="line"), name="label"))


def _fault(lines: list[str]) -> str:
    for number, line in enumerate(lines, 1):
        if not LINE.fullmatch(line):
            return f"line {number} is not a label and then index:value pairs, all finite numbers"
        indices = [float(index) for index in re.findall(r"(\d+):", line.partition("#")[0])]
        if indices != sorted(set(indices)):
            return f"the indices on line {number} do not rise"
        if indices and indices[-1] > HIGHEST_INDEX:
            return f"line {number} has an index past the limit, {HIGHEST_INDEX:,}"
    return ""
