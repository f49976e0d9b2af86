"""Fill in a kernel's numbers where there is no target to learn them from."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mercer.arrays import Rows
from mercer.kernels import Kernel
from mercer.kernels.radial import NARROW
from mercer.kernels.summary import SAMPLE_ROWS, Summary

WHOLE_ENTRIES = 2 * 10**6  # larger data is summarised from a sample
REACH = 0.5**0.5  # two typical rows lie two length scales apart


def left_out(kernel: Kernel) -> list[str]:
    """The parameters that the data is to give. A variance is 1."""
    return [
        prefix + name
        for prefix, leaf in kernel.leaves().items()
        for name in leaf.learned + leaf.derived
        if getattr(leaf, name) is None and name != "variance"
    ]


def left_out_scales(kernel: Kernel) -> list[str]:
    return [name for name in left_out(kernel) if name.endswith("lengthscale")]


def sample_size(X: Rows) -> int:
    return max(SAMPLE_ROWS, WHOLE_ENTRIES * X.shape[0] // max(X.size, 1))


def standardises(data: Summary) -> bool:
    """Columns are standardised, unless they are many and share a unit, or are sparse."""
    return len(data.spread) <= NARROW or (data.may_standardise() and not data.shares_a_unit())


def resolve(kernel: Kernel, X: Rows, names: Sequence[str] | None, seed: int) -> Kernel:
    n, width = X.shape
    if not left_out(kernel) and all(
        not getattr(leaf, "ard", None) for leaf in kernel.leaves().values()
    ):
        kernel = kernel.resolve(None, names)
        for leaf in kernel.leaves().values():
            leaf.check_width(width)
        return kernel
    if n > SAMPLE_ROWS:
        X = X[np.random.default_rng(seed).permutation(n)[: sample_size(X)]]
    summary = Summary.of(X, np.zeros(X.shape[0]), 1.0)
    return kernel.resolve(replace(summary, ard=standardises(summary), reach=REACH), names)
