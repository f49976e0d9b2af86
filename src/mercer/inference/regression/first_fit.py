"""The first fit: where to start, and whether columns share a scale."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mercer.engine.resources import SERIAL
from mercer.inference.regression import exact
from mercer.inference.regression.objective import Space
from mercer.inference.regression.posterior import Problem, Settings
from mercer.inference.regression.search import FIRST_ROWS, Fit, Search, final_tolerance
from mercer.inference.space import ARD_COLUMNS, given_scales, shaped_like, undecided_scales
from mercer.kernels import Kernel
from mercer.kernels.radial import NARROW
from mercer.kernels.summary import Summary

ROWS_PER_SCALE = 5  # with this many, the prior keeps a few scales from overfitting
DECIDING_ROWS = 1000


def first_fit(
    search: Search, space: Space, given: Kernel, summary: Summary, names: Sequence[str] | None
) -> Fit:
    if not space.learn_kernel:
        return _attempt(search, space, space.start.kernel)
    fit = _choose_scales(search, space, given, summary, names)
    scales = given_scales(given)
    if not scales:
        return fit
    # Numbers in the wrong units leave no slope to follow, so the data's are tried too.
    fresh = given.with_values(dict.fromkeys(scales)).resolve(replace(summary, ard=False), names)
    kernel = fit.space.start.kernel
    other = _attempt(
        search, fit.space, kernel.with_values(shaped_like(fresh, kernel, scales)), fit.space.tied
    )
    rows = _first_rows(search)[0]
    kept, found = (search.objective(each, rows).value(each.position) for each in (fit, other))
    return other if found > kept + 1 else fit


def _choose_scales(
    search: Search, space: Space, given: Kernel, summary: Summary, names: Sequence[str] | None
) -> Fit:
    n, width = search.data.X.shape
    shared, columns = (given.resolve(replace(summary, ard=ard), names) for ard in (False, True))
    undecided = undecided_scales(shared, columns)
    if not undecided or (width <= NARROW and n >= ROWS_PER_SCALE * width):
        return _attempt(search, space, columns)
    fit = _attempt(search, space, shared)
    if not summary.may_standardise():
        return fit
    # One scale may also serve the standardised columns.
    fit = max(fit, _attempt(search, space, columns, frozenset(undecided)), key=Fit.score)
    if width > ARD_COLUMNS:
        return fit

    # Many scales can win the evidence and predict worse, so rows held out must agree.
    count = n if n < 100 else min(n * 4 // 5, DECIDING_ROWS, search.largest_block())
    rows, tolerance = [slice(count)], final_tolerance(count) if count == n else 1.5
    fit = search.climb(fit, rows, tolerance)
    kernel = fit.space.start.kernel
    kernel = kernel.with_values(shaped_like(kernel, columns, undecided))
    apart = replace(space, start=space.start._replace(kernel=kernel))
    other = search.climb(Fit(apart, apart.origin()), rows, tolerance)
    if other.score() > fit.score() and _error(search, other, count) <= _error(search, fit, count):
        fit = other
    return Fit(fit.space, fit.position, fit.point if count == n else None)


def _first_rows(search: Search) -> tuple[list[slice], float]:
    n = len(search.data)
    return ([slice(n)], final_tolerance(n)) if n <= 1.5 * FIRST_ROWS else ([slice(FIRST_ROWS)], 1.5)


def _attempt(
    search: Search, space: Space, kernel: Kernel, tied: frozenset[str] = frozenset()
) -> Fit:
    space = replace(space, start=space.start._replace(kernel=kernel), tied=tied)
    rows, tolerance = _first_rows(search)
    return search.climb(
        search.scan(Fit(space, space.origin()), rows, rows[0].stop), rows, tolerance
    )


def _error(search: Search, fit: Fit, count: int) -> float:
    """The squared error on the rows that follow the first `count`, given those."""
    (kernel, noise, mean), seen = fit.model, search.data[:count]
    held = search.data[count : count + DECIDING_ROWS]
    if len(held) == 0:
        return 0.0
    posterior = exact.fit(Problem(kernel, noise, np.array([mean]), seen), Settings.quiet(SERIAL))
    return float(np.sum((posterior.mean(held.X, SERIAL) + mean - held.y) ** 2))
