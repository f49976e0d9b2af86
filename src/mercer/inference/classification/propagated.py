"""Classification by Laplace propagation on an incomplete Cholesky factor of the kernel matrix."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice
from typing import Any

import numpy as np

from mercer.arrays import Array, Rows, dense_like, densified
from mercer.engine.queries import FittedRows
from mercer.engine.resources import Resources
from mercer.inference.classification.labelled import Labelled
from mercer.inference.classification.learning import Search, learn, summarise
from mercer.inference.classification.posterior import ClassPosterior, Options, prior_mean
from mercer.inference.distinct import Distinct
from mercer.inference.inducing.basis import Basis, pivots, require_room
from mercer.inference.inducing.softmax_mode import Likelihood
from mercer.inference.observations import Observations
from mercer.inference.progress import Report, silent
from mercer.inference.propagation.beliefs import Joint
from mercer.inference.propagation.sites import Site
from mercer.inference.propagation.sweeps import sweeps
from mercer.inference.sources import Held, Source
from mercer.kernels import Kernel, Matern
from mercer.likelihoods.links import LINKS
from mercer.likelihoods.softmax import per_class

LEARNING_ROWS, MERGED_ROWS, SETTLED_ROWS = 20_000, 100_000, 1000
GROWTH = 1.5  # of the early rows between two fits
CHUNK_ROWS, MOST_CHUNKS, MOST_SWEEPS = 500, 32, 50


@dataclass(frozen=True)
class PropagatedClasses(ClassPosterior):
    log_evidence: float
    Z: Rows
    weights: Site  # the posterior of each latent's weights on the features
    temperature: float
    reached: float  # to compare with tol

    @cached_property
    def basis(self) -> Basis:
        return Basis.of(self.kernel, self.Z)

    @cached_property
    def fitted(self) -> FittedRows:
        return FittedRows(self.kernel, self.Z)

    def evidence(self, resources: Resources) -> float:
        return self.log_evidence

    def latent(self, X: Rows, resources: Resources) -> Array:
        alpha = (self.weights.mean @ self.basis.W).T
        sums = self.fitted.sums(X, alpha, resources)
        return (self.mean + sums) / self.temperature

    def variance(self, X: Rows, resources: Resources) -> Array:
        return self.basis.variance(X, self.weights, True, resources)


def fit(
    source: Source, classes: int, options: Options, resources: Resources, report: Report
) -> PropagatedClasses:
    """The rows' y holds their labels. A class may have no row yet."""
    latents = 1 if classes == 2 else classes
    given = not isinstance(options.inducing, str)
    require_room(
        options.inducing.shape[0] if given else min(options.n_inducing, source.rows),
        latents,
        resources,
    )
    (totals,) = source.total(partial(_totals, classes), 4)
    mean = prior_mean(np.where(totals > 0, totals, totals[totals > 0].min() / 2), options)
    report("starting", f"{min(source.rows, LEARNING_ROWS):,} rows")
    sample = source.sample(LEARNING_ROWS, options.seed)
    kernel, Z, temperature = sample.at_once(partial(_start, mean, options))
    prior = PropagatedClasses(
        kernel, mean, 0.0, Z, Site.standard(latents, Z.shape[0]), temperature, 0.0
    )
    return extend(prior, source, options, resources, report)


def extend(
    old: PropagatedClasses, source: Source, options: Options, resources: Resources, report: Report
) -> PropagatedClasses:
    """One more factor, against the posterior so far."""
    cavity, tol = old.weights, options.tol
    factor = Likelihood(source, old.basis, old.mean, tol**2).stored()
    if options.sweep == "auto":
        w, site, loss, gain = factor.solve(cavity, cavity.mean, report)
        weights, reached = cavity + site, max(gain, 0) ** 0.5
    else:
        count = min(MOST_CHUNKS, -(-source.rows // CHUNK_ROWS))
        resources.require(8 * cavity.P.size * (count + 8), "the chunks' sites", 'use sweep="auto"')
        chunks = factor._replace(tol=tol**2 / 100).chunks(count, resources)
        for found in islice(
            sweeps(chunks, lambda: Joint(cavity), options.sweep == "parallel"), MOST_SWEEPS
        ):
            reached = float(found.disagreements.max())
            if report("sweeping", f"{count} chunks, disagreement {reached:.3g}") or reached <= tol:
                break
        assert isinstance(found.belief, Joint)
        w, weights = found.mean, found.belief.total
        loss = factor.expansion(w, False)[0]
    moved = cavity.at(w)[0] - cavity.at(cavity.mean)[0]
    gained = (cavity.log_determinant() - weights.log_determinant()) / 2 - loss - moved
    new = replace(old, log_evidence=old.log_evidence + gained, weights=weights, reached=reached)
    vars(new)["basis"] = old.basis
    return new


def held(rows: Observations, seed: int, resources: Resources) -> Held:
    """Repeats are merged while the rows are few enough to copy."""
    if len(rows) <= MERGED_ROWS:
        data = Distinct.of(rows.X, rows.y[:, 0], rows.weight, seed)
        rows = Observations.unmerged(rows.X[data.rows], data.label[:, None], data.weight)
    return Held(rows, resources)


def is_due(early: Observations, learned: int) -> bool:
    return len(early) >= GROWTH * learned


def is_settled(early: Observations, classes: int, options: Options) -> bool:
    """Whether these rows are enough to keep the kernel and the pivots that they gave."""
    given = options.kernel is not None and options.kernel.is_complete()
    if given and not options.optimize and not isinstance(options.inducing, str):
        return True
    counts = np.bincount(early.y[:, 0], minlength=classes)
    enough = max(4 * options.n_inducing, SETTLED_ROWS)
    return len(early) >= enough * (1 if counts.min() else 25)  # a sorted stream is waited for


def _totals(classes: int, rows: Observations) -> tuple[Any, ...]:
    return (np.bincount(rows.y[:, 0].astype(int), rows.weight, classes),)


def _start(
    mean: Array, options: Options, rows: Observations, resources: Resources
) -> tuple[Kernel, Rows, float]:
    """The kernel, the pivots, and the temperature."""
    kernel, X = options.kernel or Matern(), rows.X
    present, label = np.unique(rows.y[:, 0].astype(int), return_inverse=True)
    if options.optimize and kernel.free() and len(present) > 1:
        data = Labelled.merge(densified(X, resources.memory), label, rows.weight, options.seed)
        search, means = Search(LINKS["logit"], resources, silent), per_class(mean[None])[0, present]
        kernel = learn(
            kernel, data.as_evidence()[1], means, options.names, search, options.seed
        ).kernel
    else:
        order = np.random.default_rng(options.seed).permutation(len(label))[:4000]
        data = Labelled(X[order], label[order], rows.weight[order], len(present))
        kernel = kernel.resolve(summarise(data), options.names)
    if isinstance(options.inducing, str):
        Z = pivots(kernel, X, options.n_inducing, options.seed, resources, rough=True)
    else:
        Z = dense_like(options.inducing, X)
    if not options.optimize:
        return kernel, Z, 1.0
    # The fit has averaged over what the features miss, and predictions will do so again.
    others = X[:: X.shape[0] // 500 + 1]
    missed = np.mean(
        kernel.diagonal(others) - np.sum(Basis.of(kernel, Z).features(others) ** 2, axis=1)
    )
    return kernel, Z, (1 + np.pi / 8 * max(missed, 0) * (1 if len(mean) == 1 else 2)) ** -0.5
