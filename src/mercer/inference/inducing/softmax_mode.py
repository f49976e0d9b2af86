"""The mode and the curvature of a softmax likelihood on features, against any Gaussian cavity.

A pass for the gradient costs a small share of one for the curvature. So the curvature of a sample
preconditions the climb, and only the last pass takes that of all rows.
"""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from mercer.arrays import Array, dense_like
from mercer.engine.matrix import KernelMatrix
from mercer.engine.resources import Resources
from mercer.inference.distinct import fastest_form
from mercer.inference.inducing.basis import Basis
from mercer.inference.observations import Observations
from mercer.inference.progress import Report, silent
from mercer.inference.propagation.sites import Site
from mercer.inference.sources import Held, Source
from mercer.likelihoods.softmax import per_class
from mercer.linalg import cholesky, lbfgs

STEPS = (3, 8, *[25] * 20)  # between two preconditioners
GUIDING_ROWS = 6  # for each feature
SINGLE_ENTRIES, KEPT_BYTES = 10**6, 10**9


class Likelihood(NamedTuple):
    """A factor: some rows, whose y holds their labels. With no basis, their X holds features."""

    source: Source
    basis: Basis | None
    mean: Array  # of the prior, (latents,)
    tol: float  # nats
    variables: None = None

    def stored(self) -> "Likelihood":
        """With the features computed once, if the rows are here and the memory allows."""
        source, basis = self.source, self.basis
        if not isinstance(source, Held) or basis is None:
            return self
        single = (entries := source.rows * len(basis.W)) > SINGLE_ENTRIES
        if single and 4 * entries > min(KEPT_BYTES, source.resources.memory / 3):
            return self
        Phi = np.empty((source.rows, len(basis.W)), np.float32 if single else float)
        W = basis.W.astype(Phi.dtype)
        # Whitening magnifies the kernel's rounding by about W's largest entry.
        error = single * 1e-3 / (np.abs(W).max() * np.abs(W[0, 0]) ** -1)

        Z = fastest_form(basis.Z, basis.kernel, source.resources.memory)
        matrix = KernelMatrix(basis.kernel, dense_like(source.data.X, Z), Z, error=error)
        matrix.tiles  # noqa: B018  (once, before the threads ask)

        def write(rows: slice) -> None:
            K = matrix.block(rows, slice(None))
            Phi[rows] = cholesky.multiply(W if K.dtype == W.dtype else basis.W, K)

        source.resources.run(write, source.tiles(2 * len(W)))
        return self._replace(source=Held(replace(source.data, X=Phi), source.resources), basis=None)

    def expansion(self, w: Array, curved: bool) -> tuple[Any, ...]:
        """The loss and its gradient at w, (latents, features), and if `curved` their Hessians."""
        basis = self.basis
        # A row's curvature is at most half of its weight, which leaves room for weights of 200.
        late = basis is not None and (not curved or basis.may_whiten_later(100 * self.source.rows))
        if basis is None or not late:
            return self.source.total(partial(_tile, basis, self.mean, w, curved), 3 * w.shape[1])
        task = partial(_tile, basis.light(), self.mean, w @ basis.W, curved)
        loss, gradient, *hessian = self.source.total(task, 3 * w.shape[1])
        return loss, gradient @ basis.W.T, *(np.stack([*map(basis.whitened, H)]) for H in hessian)

    def solve(
        self, cavity: Site, w: Array, report: Report = silent
    ) -> tuple[Array, Site, float, float]:
        """The mode, the site there, the loss, and the gain that another step promised."""
        sample = self.source.sample(max(GUIDING_ROWS * w.shape[1], 2000), 0)
        guide, ratio = self._replace(source=sample), self.source.rows / sample.rows

        def objective(w: Array) -> tuple[float, Array]:
            (loss, gradient), (rest, pull) = self.expansion(w, False), cavity.at(w)
            return -loss - rest, -gradient - pull

        stopped = False

        def tell(step: lbfgs.Step) -> bool:
            nonlocal stopped
            detail = f"{self.source.rows:,} rows, {step.gain:.3g} nats to gain"
            return (stopped := report("propagating", detail) or step.gain < self.tol)

        for count in STEPS:
            precision = Site(cavity.P + ratio * guide.expansion(w, True)[2], cavity.h)
            w, _, gain, taken = lbfgs.climb(
                objective, w, precision.solve, count, longest=np.inf, report=tell
            )
            if stopped or not taken:
                break
        loss, gradient, hessian = self.expansion(w, True)
        return w, Site.expanded(w, gradient, hessian), loss, gain

    def match(self, cavity: Site, start: Array) -> tuple[Array, Site]:
        site = self.solve(cavity, start)[1]
        return (cavity + site).mean, site  # Newton's step goes where a line search sees no gain

    def chunks(self, count: int, resources: Resources) -> list["Likelihood"]:
        assert isinstance(self.source, Held)
        parts = (self.source.data[first::count] for first in range(count))
        return [self._replace(source=Held(part, resources), tol=self.tol / count) for part in parts]


def _tile(
    basis: Basis | None, mean: Array, w: Array, curved: bool, rows: Observations
) -> tuple[Any, ...]:
    K = basis.features(rows.X) if basis else rows.X
    f = per_class(mean + K @ w.T.astype(K.dtype))
    f -= f.max(axis=1, keepdims=True)
    p, own = np.exp(f), (np.arange(len(f)), rows.y[:, 0].astype(int))
    p /= (total := p.sum(axis=1))[:, None]
    residual = p.copy()
    residual[own] -= 1
    residual = (rows.weight * residual.T[-len(w) :]).astype(K.dtype)
    found = rows.weight @ (np.log(total) - f[own]), (residual @ K).astype(float)
    if not curved:
        return found
    curvature = p * (1 - p)
    if len(w) > 1:
        # Latents are kept apart, so each takes on its rivals' curvature too. That is exact for the
        # difference of two classes that compete alone, and for many that compete evenly.
        rivals = (np.vecdot(p, p)[:, None] - p**2) / np.maximum(1 - p, 1e-150) ** 2
        curvature *= 1 + np.clip(rivals, 0, 1)
    hessian = np.empty((len(w), K.shape[1], K.shape[1]))
    for H, each in zip(hessian, rows.weight * curvature.T[-len(w) :], strict=True):
        felt = each > 1e-9 * rows.weight
        V = (K if felt.all() else K[felt]) * np.sqrt(each[felt, None]).astype(K.dtype)
        H[:] = V.T @ V
    return *found, hessian
