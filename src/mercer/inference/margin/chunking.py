"""Laplace propagation on the hinge (Smola, Vishwanathan and Eskin, 2003).

The hinge has no curvature, so a chunk's message is just its coefficients. Chunks are dealt anew
for each sweep: a fixed one would keep the sum of its coefficients, and so its own intercept.
"""

import numpy as np

from mercer.arrays import Array
from mercer.inference.margin.dual import Dual, Effort, Gram, solve

MOST_SWEEPS = 1000


def sweep(gram: Gram, dual: Dual, effort: Effort, rng: np.random.Generator) -> None:
    """Solve each chunk with the others held. In `parallel`, all start from the same point."""
    size, parallel = effort.settings.chunk_size, effort.settings.parallel
    order = rng.permutation(len(dual.c))
    order, count = order[np.argsort(dual.high[order] > 0, kind="stable")], -(-len(order) // size)
    joint = dual.c.copy()
    for chunk in (order[first::count] for first in range(count)):  # each gets both classes
        part = dual[chunk]
        solve(gram.part(chunk), part, effort.settings.tol / 2, effort)
        joint[chunk] = part.c
        if not parallel:
            gram.move(dual, chunk, part.c)
    if parallel:
        gram.move(dual, np.arange(len(joint)), joint)


def converge(gram: Gram, dual: Dual, effort: Effort, rng: np.random.Generator) -> None:
    """Sweep until the gap is within `tol`."""
    for done in range(MOST_SWEEPS):
        top, bottom = dual.ends()
        if not top - bottom > effort.settings.tol or (done and effort.spent(top - bottom)):
            return
        c, residual = dual.c.copy(), dual.residual.copy()
        sweep(gram, dual, effort, rng)
        if effort.settings.parallel:
            _shorten(dual, c, residual)


def _shorten(dual: Dual, c: Array, residual: Array) -> None:
    """Raw parallel sweeps diverge, so their joint change is only a direction.

    A shortened step leaves rows just off their bounds, which the gap counts in full.
    """
    direction = dual.c - c
    gain, bend = residual @ direction, (residual - dual.residual) @ direction
    if 0 < gain < bend:
        dual.c[:] = c + gain / bend * direction
        dual.residual[:] = residual + gain / bend * (dual.residual - residual)
