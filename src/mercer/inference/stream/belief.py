"""MED's Gaussian posterior over functions, one for each class against the rest, and its update.

On the stored rows S the mean is k(x, S) c and the covariance k(x, z) - k(x, S) D k(S, z). That is
the paper's recursive kernel, unrolled.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from mercer.arrays import Array, Rows, is_dense, stack_rows
from mercer.engine.matrix import KernelMatrix
from mercer.engine.queries import FittedRows
from mercer.engine.resources import Resources
from mercer.inference.margin import steps
from mercer.kernels import Kernel
from mercer.linalg import cholesky

ERROR = 1e-4  # in a kernel value, where no covariance is kept
UNBOUNDED = 1e100
MOST_STEPS = 10**6


class Examples(NamedTuple):
    X: Rows
    label: Array  # -1 is none
    weight: Array

    def take(self, rows: Array | slice) -> "Examples":
        return Examples(*(part[rows] for part in self))

    @classmethod
    def join(cls, batches: "list[Examples]") -> "Examples":
        return cls(*(stack_rows(list(parts)) for parts in zip(*batches, strict=True)))


class Margin(NamedTuple):
    C: float
    tol: float
    spread: float | None  # the prior variance of a change in the intercept; None is a flat prior

    def solve(self, K: Array, f: Array, label: Array, weight: Array) -> tuple[Array, Array, float]:
        """Coefficients, (n, classes), the intercepts' changes and the gap, from old values f."""
        n, positive = len(K), label == np.arange(f.shape[1])[:, None]
        residual, low, high = np.zeros((3, f.shape[1], n + (self.spread is not None)))
        residual[:, :n], high[:, :n] = 2 * positive - 1 - f.T, self.C * weight * positive
        low[:, :n] = high[:, :n] - self.C * weight
        if self.spread is not None:  # one free variable takes up the coefficients' sum
            K, inner = np.zeros((n + 1, n + 1), K.dtype), K
            K[:n, :n], K[n, n] = inner, self.spread
            low[:, n], high[:, n], weight = -UNBOUNDED, UNBOUNDED, np.append(weight, 0)
        c, shift, gap = steps.solve_each(K, residual, low, high, weight, self.tol, MOST_STEPS)
        # Under a flat prior, a problem with one side only has no answer.
        return c[:, :n].T, np.where(np.isfinite(shift), shift, 0), gap


class Update(NamedTuple):
    belief: "Belief"
    scores: Array  # of the batch, by the average as it was
    multipliers: Array  # of its labelled rows
    gap: float


@dataclass(frozen=True)
class Belief:
    kernel: Kernel
    X: Rows
    mean: Array  # (rows of X, classes)
    bias: Array
    average: Array  # of the means so far, which is what predicts
    average_bias: Array
    D: Array | None = None

    @classmethod
    def prior(cls, kernel: Kernel, X: Rows, classes: int) -> Self:
        """It holds X's first row with no weight, so that it is never empty."""
        zeros = np.zeros((1, classes))
        return cls(kernel, X[:1].copy(), zeros, zeros[0], zeros, zeros[0])

    @cached_property
    def fitted(self) -> FittedRows:
        return FittedRows(self.kernel, self.X)

    def learn(
        self,
        batch: Examples,
        M: Array | None,
        margin: Margin,
        rate: Array | float,
        resources: Resources,
        hold: bool = False,
    ) -> Update:
        """Take in a penalty f'M f / 2 on the batch, and then its labels.

        The average moves by `rate` towards the new mean. With `hold`, the penalty leaves the mean.
        """
        plain = self.D is None and M is None
        error = ERROR if plain and margin.tol >= ERROR else 0.0
        size, (n, classes) = len(self.mean), (len(batch.label), len(self.bias))
        X = stack_rows([self.X, batch.X])
        matrix = KernelMatrix(self.kernel, batch.X, X, resources, error, compiled=True)
        K = matrix.dense() if n * size > 2**19 else matrix.block(slice(None), slice(None))
        cross, own = K[:, :size], K[:, size:]
        both = cross @ np.hstack([self.mean, self.average], dtype=K.dtype)
        f, scores = both[:, :classes].astype(float), both[:, classes:] + self.average_bias
        mean, average = np.zeros((2, size + n, classes))
        mean[:size], average[:size], D = self.mean, self.average, None
        if not plain:
            # The covariance between any row and the batch is k(x, X) A.
            D, A = np.zeros((size + n, size + n)), np.eye(size + n, n, -size)
            if self.D is not None:
                D[:size, :size], A[:size] = self.D, -self.D @ cross.T
            own = K @ A
            if M is not None:
                pull = A @ np.linalg.solve(np.eye(n) + M @ own, M)
                D += pull @ A.T
                mean -= 0 if hold else pull @ f
                A -= pull @ own
                f, own = K @ mean, K @ A
        known, bias = np.flatnonzero(batch.label >= 0), self.bias
        c, gap, offset = np.zeros((0, classes)), 0.0, 0 if margin.spread is None else bias
        if len(known):
            c, shift, gap = margin.solve(
                own[known][:, known].copy(),
                f[known] + offset,
                batch.label[known],
                batch.weight[known],
            )
            bias = np.where(shift != 0, offset + shift, bias)
            if plain:
                mean[size + known] = c
            else:
                mean += A[:, known] @ c
        average += rate * (mean - average)
        average_bias = self.average_bias + rate * (bias - self.average_bias)
        if M is None:  # only the support rows stay
            rows = np.append(np.arange(size), size + known[c.any(axis=1)])
            mean, average = mean[rows], average[rows]
            D = None if D is None else D[: len(rows), : len(rows)].copy()
            if is_dense(X):  # spares a copy
                X[size : len(rows)] = X[rows[size:]]
            X = X[: len(rows)] if is_dense(X) else X[rows]
        return Update(Belief(self.kernel, X, mean, bias, average, average_bias, D), scores, c, gap)

    def widened(self, classes: int) -> "Belief":
        """New classes start on the margin of being absent."""
        more = (0, classes - len(self.bias))
        mean, average = (np.pad(part, ((0, 0), more)) for part in (self.mean, self.average))
        bias, average_bias = (
            np.pad(part, more, constant_values=-1) for part in (self.bias, self.average_bias)
        )
        return replace(self, mean=mean, bias=bias, average=average, average_bias=average_bias)

    def projected(self, count: int, resources: Resources, kernel: Kernel | None = None) -> "Belief":
        """The nearest belief on the `count` weightiest rows, perhaps under another kernel."""
        size = np.abs(self.mean).sum(axis=1) + np.abs(self.average).sum(axis=1)
        rows = np.sort(np.argsort(-size, kind="stable")[:count])
        X, D = self.X[rows], None if kernel else self.D
        error, ridge = (ERROR, 1e-4) if D is None else (0.0, 1e-6)
        cross = KernelMatrix(self.kernel, X, self.X, resources, error, compiled=True)
        own = KernelMatrix(kernel or self.kernel, X, None, resources, error, compiled=True)

        def build() -> Array:
            K = own.dense(lower=True)
            cholesky.diagonal(K)[:] += ridge * K.trace() / len(K) or 1.0
            return K

        L = cholesky.factor_with_jitter(build)[0]
        values = cross @ np.hstack([self.mean, self.average])
        mean, average = np.hsplit(cholesky.solve(L, values).astype(float, order="C"), 2)
        if D is not None:
            T = cholesky.solve(L, cross.dense())
            D = T @ D @ T.T
        return Belief(
            kernel or self.kernel, X, mean.copy(), self.bias, average.copy(), self.average_bias, D
        )
