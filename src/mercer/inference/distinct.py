"""Training rows with their repeats merged, in the form in which kernel values come fastest."""

from typing import NamedTuple, Self

import numpy as np

from mercer.arrays import Array, Rows, dense, is_dense, squared_norms
from mercer.inference.observations import equal_runs
from mercer.kernels import Kernel, Radial
from mercer.kernels.radial import NARROW

FILLED = 0.25  # up to this share of entries, sparse products beat dense ones
NEAR = 1e3  # sparse rows are not centred, so their squared norms must stay below this


class Distinct(NamedTuple):
    """Distinct pairs of input and label, in a random order that depends on the rows alone.

    A classifier's loss is a sum over rows, so a weight is that many repeats by construction.
    """

    rows: Array  # one of the given rows for each
    label: Array
    weight: Array
    place: Array  # of each given row among these; -1 if its weight is 0

    @classmethod
    def of(cls, X: Rows, label: Array, weight: Array, seed: int) -> Self:
        given = np.flatnonzero(weight)
        order, starts = equal_runs(X if weight.all() else X[given], label[given], given[None])
        given, shuffle = given[order], np.random.default_rng(seed).permutation(len(starts))
        rows, place = given[starts[shuffle]], np.full(len(weight), -1)
        place[given] = np.repeat(np.argsort(shuffle), np.diff(starts, append=len(given)))
        return cls(rows, label[rows], np.bincount(place[given], weight[given]), place)


def fastest_form(X: Rows, kernel: Kernel, memory: int) -> Rows:
    """CSR if the rows are mostly zeros, else an array if that fits."""
    (n, width), radial = X.shape, isinstance(kernel, Radial) and kernel.compiled
    if width <= NARROW or (is_dense(X) and (n < 500 or not radial)):
        return X
    sample = X[:: n // 256 + 1]
    filled = np.count_nonzero(sample) if is_dense(X) else sample.nnz
    thin = filled <= FILLED * sample.shape[0] * width
    if not thin or (radial and squared_norms(kernel.coordinates(sample)).mean() > NEAR):
        return dense(X) if 32 * n * width <= memory else X
    from mercer.kernels.sparse_loops import compressed

    return compressed(X) if is_dense(X) else X
