"""Learn a classifier's kernel, at a cost that neither the rows nor the classes raise.

Random rows from pairs of classes give a first fit. Blocks of nearby rows then refine it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mercer.arrays import Array
from mercer.engine.resources import Resources
from mercer.inference.classification import pairs
from mercer.inference.classification.labelled import Labelled
from mercer.inference.classification.pairs import Block, Pairs
from mercer.inference.progress import Report
from mercer.inference.space import (
    ARD_COLUMNS,
    KernelSpace,
    given_scales,
    shaped_like,
    undecided_scales,
)
from mercer.kernels import Kernel, Radial
from mercer.kernels.radial import NARROW
from mercer.kernels.summary import Summary
from mercer.likelihoods.links import Link
from mercer.linalg.trust_region import Point, maximise

START_VARIANCE, VARIANCE_RISE = 100.0, 100.0
SPREAD = 2.0  # of the prior on log parameters
# The evidence overfits the columns' scales, so they are held together unless one pulls hard.
CLOSE, APART, STRAIN = 0.4, 1.2, 3.0
ARD_EVIDENCE = 10.0  # nats by which a scale for each of many columns must win
MOST_RECALLS, RECALL_EVIDENCE = 3, 5.0
FIRST, LOCAL = (300, 4), (300, 32)  # rows in a block, and the most blocks


class Fit(NamedTuple):
    space: KernelSpace
    position: Array
    point: Point | None = None  # with the prior
    plain: Kernel | None = None  # the best with one scale, if that lost to a scale per column

    @property
    def kernel(self) -> Kernel:
        return self.space.at(self.position)

    @property
    def value(self) -> float:
        return -np.inf if self.point is None else self.point.value

    def marginal(self) -> float:
        """The evidence with the parameters integrated out, to second order about this point."""
        if self.point is None:
            return -np.inf
        value, gradient, curvature = self.point
        volume = np.linalg.slogdet(self.space.precision)[1] - np.linalg.slogdet(curvature)[1]
        return value + (gradient @ np.linalg.solve(curvature, gradient) + volume) / 2


@dataclass
class Search:
    link: Link
    resources: Resources
    report: Report
    stopped: bool = False

    def maximise(
        self, fit: Fit, evidence: Callable[[Array], Point], rows: int, tolerance: float
    ) -> Fit:
        """An infinite tolerance evaluates the fit where it is."""

        def report(value: float) -> bool:
            detail = f"{rows:,} rows, log evidence {value / rows:.4f} a row"
            self.stopped = self.stopped or self.report("learning the kernel", detail)
            return self.stopped or tolerance == np.inf

        def objective(position: Array) -> Point | None:
            return fit.space.with_prior(position, evidence(position))

        return Fit(
            fit.space, *maximise(objective, fit.position, fit.space.bounds(), tolerance, report)
        )

    def climb(self, fit: Fit, blocks: list[Block], tolerance: float | None = None) -> Fit:
        space, rows = fit.space, sum(len(block.data) for block in blocks)

        def evidence(position: Array) -> Point:
            return pairs.evidence(blocks, space, position, self.link, self.resources)

        return self.maximise(fit, evidence, rows, tolerance or 0.3 + rows / 2000)

    def finish(
        self,
        fit: Fit,
        space: KernelSpace,
        evidence: Callable[[Array], tuple[float, Array]],
        rows: int,
    ) -> Fit:
        """Go on with the value and gradient of a joint bound. The pairs lend their curvature."""
        size = len(fit.position)
        curvature = np.diag(np.full(len(space.origin()), rows**0.5))
        if fit.point is not None:
            curvature[:size, :size] = fit.point.curvature - fit.space.precision
        start = Fit(space, np.append(fit.position, np.zeros(space.extra)))
        return self.maximise(
            start, lambda position: Point(*evidence(position), curvature), rows, 0.05 + rows / 5000
        )

    def loosen(self, fit: Fit, blocks: list[Block]) -> Fit:
        """Widen the prior on the columns' scales, if one of them lies far out in it."""
        scales = [fit.position[places] for places in fit.space.places.values()]
        if fit.space.column_spread == APART or self.stopped:
            return fit
        if max((np.abs(each - each.mean()).max() for each in scales), default=0) < STRAIN * CLOSE:
            return fit
        return self.climb(Fit(replace(fit.space, column_spread=APART), fit.position), blocks)

    def recall(self, fit: Fit, blocks: list[Block], summary: Summary) -> Fit:
        """Try short scales for the columns that a fit with a scale per column has missed."""
        start = fit.space.start
        for _ in range(MOST_RECALLS):
            if self.stopped or not len(missed := pairs.missed_columns(blocks)):
                break
            position, places = fit.position.copy(), fit.space.places["lengthscale"][missed]
            short = np.log(2 * summary.spread / start.free()["lengthscale"])[missed]
            position[places] = np.minimum(position[places], short)
            other = self.climb(Fit(replace(fit.space, column_spread=APART), position), blocks)
            if other.marginal() < fit.marginal() + RECALL_EVIDENCE:
                break
            fit = other
        return fit

    def scan(self, fit: Fit, blocks: list[Block], rows: int, width: int) -> Fit:
        """With few columns a start can miss a fine pattern, and take it for noise."""
        reaches = [reach for reach in 4.0 ** -np.arange(1, 9) if reach > rows ** (-1 / width)]
        starts = [Fit(fit.space, fit.space.stretch(fit.space.origin(), reach)) for reach in reaches]
        best = max([fit, *(self.climb(start, blocks, np.inf) for start in starts)], key=_value)
        return fit if best is fit else self.climb(best, blocks)


def _value(fit: Fit) -> float:
    return fit.value


def summarise(data: Labelled) -> Summary:
    summary = Summary.of(data.X, data.label.astype(float), START_VARIANCE)
    return replace(summary, ard=data.X.shape[1] <= NARROW)


def learn(
    given: Kernel,
    data: Labelled,
    mean: Array,
    names: Sequence[str] | None,
    search: Search,
    seed: int,
) -> Fit:
    """`mean` is the prior mean of each class's latent function."""
    summary, width = summarise(data), data.X.shape[1]
    source = Pairs(data, mean, given.resolve(summary, names))
    blocks = source.random(FIRST[0], max(FIRST[1], len(source.pairs)))
    fit, like = _first_fit(search, blocks, given, summary, names)
    fit = _settle_columns(
        search, search.scan(fit, blocks, min(source.largest, FIRST[0]), width), blocks, summary
    )
    if source.largest > FIRST[0]:
        # A slow or periodic part shows only in rows that lie far apart.
        distant = [] if isinstance(fit.kernel, Radial) else blocks
        blocks = source.local(fit.kernel, *LOCAL, np.random.default_rng(seed)) + distant
        fit = search.scan(search.climb(fit, blocks), blocks, source.largest, width)
        fit = _settle_columns(search, fit, blocks, summary)
    if like is None:
        return fit
    apart = search.climb(Fit(*fit.space.untied(fit.position, like)), blocks, np.inf)
    if apart.marginal() > fit.marginal() + ARD_EVIDENCE:
        apart = search.climb(apart, blocks)
    apart = _settle_columns(search, apart, blocks, summary)
    return (
        apart._replace(plain=fit.kernel)
        if apart.marginal() > fit.marginal() + ARD_EVIDENCE
        else fit
    )


def _settle_columns(search: Search, fit: Fit, blocks: list[Block], summary: Summary) -> Fit:
    fit, kernel = search.loosen(fit, blocks), fit.space.start
    scales = len(set(fit.space.places.get("lengthscale", ())))
    if isinstance(kernel, Radial) and kernel.columns is None and 1 < scales <= ARD_COLUMNS:
        return search.recall(fit, blocks, summary)
    return fit


def _first_fit(
    search: Search,
    blocks: list[Block],
    given: Kernel,
    summary: Summary,
    names: Sequence[str] | None,
) -> tuple[Fit, Kernel | None]:
    """The best of some starts, and a kernel with a scale per column if that is still to try."""
    shared, columns = (given.resolve(replace(summary, ard=ard), names) for ard in (False, True))
    undecided, width = frozenset(undecided_scales(shared, columns)), len(summary.spread)
    starts: list[tuple[Kernel, frozenset[str]]] = [(columns, frozenset())]
    if undecided and width > NARROW:
        # One scale may serve the columns as they are, or standardised.
        starts = [(shared, frozenset())]
        if summary.may_standardise() and not summary.shares_a_unit():
            starts.append((columns, undecided))
    if scales := given_scales(given):
        # Numbers in the wrong units leave no slope to follow, so the data's are tried too.
        fresh = given.with_values(dict.fromkeys(scales)).resolve(replace(summary, ard=False), names)
        kernel, tied = starts[0]
        starts.append((kernel.with_values(shaped_like(fresh, kernel, scales)), tied))
    spaces = [KernelSpace(*start, 0, SPREAD, CLOSE, VARIANCE_RISE) for start in starts]
    fit = max((search.climb(Fit(space, space.origin()), blocks) for space in spaces), key=_value)
    return fit, columns if undecided and NARROW < width <= ARD_COLUMNS else None
