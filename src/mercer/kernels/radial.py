"""Kernels that depend on the distance between rows, measured in length scales."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, ClassVar

import numpy as np
from scipy.spatial.distance import cdist

from mercer import compiling
from mercer.arrays import Array, Rows, dense, is_dense, scale_columns, spans, squared_norms
from mercer.kernels import profiles
from mercer.kernels.base import Scaled, Tile

# Up to this many columns, differences are as fast as a matrix product, and they do not cancel.
NARROW = 32
# A smaller tile does not repay loading the compiler.
COMPILED_ENTRIES = 100**2
FAR = 1e30  # squared distances stop here, so that no profile meets infinity


class Radial(Scaled):
    """k(x, z) = variance * f(r2), with r2 = sum(((x - z) / lengthscale) ** 2) and f(0) = 1.

    A subclass gives `profile(r2)`, which returns f and df/dr2. Further positive parameters are
    named in `learned`; the profile receives them after r2 and returns df/dlog of each as well.
    With `compiled = True`, Numba fuses the profile into the engine's loops.
    """

    lengthscale: Any = None
    variance: Any = None
    learned: ClassVar[tuple[str, ...]] = ("lengthscale", "variance")
    compiled: ClassVar[bool] = False
    profile: ClassVar[Callable[..., tuple[Any, ...]]]

    def shape(self) -> dict[str, float]:
        return {name: getattr(self, name) for name in self.learned if name not in Radial.learned}

    def loops(self) -> Any:
        """The compiled loops of its profile. The first call loads Numba."""
        from mercer.kernels.loops import loops

        return loops(self.profile)

    def formula(self, X: Rows, Z: Rows) -> Tile:
        origin = self.origin(Z) if X.shape[1] <= NARROW or is_dense(X) else None
        B = self.scaled(Z, origin)
        A = B if X is Z else self.scaled(X, origin)
        shape = self.shape()
        narrow = is_dense(A) and A.shape[1] <= NARROW
        large = isinstance(A, np.ndarray) and len(A) * B.shape[0] >= COMPILED_ENTRIES
        if narrow and large and self.compiled and not shape and compiling.wanted(float):
            K, slope, changes = np.empty((len(A), len(B))), np.empty((len(A), len(B))), []
            self.loops().fill(A, B, self.variance, (), K, slope)
        else:
            r2 = squared_distances(A, B)
            values = self.profile(r2, *shape.values())
            K, slope, *changes = (self.variance * value for value in values)

        @cache
        def powers() -> Array:
            return np.hstack([np.ones((B.shape[0], 1)), dense(B), dense(B * B)])

        def parameters(G: Array) -> dict[str, Array]:
            rows = {name: np.vecdot(G, change) for name, change in zip(shape, changes, strict=True)}
            rows["variance"] = np.vecdot(G, K)
            if "lengthscale" in self.fixed:
                return rows
            if narrow or np.ndim(self.lengthscale):
                a, d = dense(A), A.shape[1]
                sums = slope @ (G.T * powers()) if len(G) == 1 < len(a) else (G * slope) @ powers()
                squares = a * (a * sums[:, :1] - 2 * sums[:, 1 : d + 1]) + sums[:, d + 1 :]
            else:
                squares = np.vecdot(G * slope, r2)
            return rows | {"lengthscale": -2 * squares}

        def inputs(G: Array) -> Array:
            H = G * slope
            return 2 * (H.sum(axis=1)[:, None] * dense(A) - H @ B) / self.lengthscale

        return Tile(K, parameters, inputs)

    def origin(self, Z: Rows) -> Array | None:
        """A point among the rows, from which no digit is lost. Wide sparse rows stay sparse."""
        if Z.shape[1] > NARROW and not is_dense(Z):
            return None
        return dense(Z[:16]).astype(float, copy=False).sum(axis=0) / min(Z.shape[0], 16)

    def scaled(self, X: Rows, origin: Array | None, dtype: Any = float) -> Rows:
        """In length scales."""
        factor = 1 / self.lengthscale
        if origin is None:
            return scale_columns(X, factor, dtype)
        out = np.empty(X.shape, dtype, like=origin)
        for part in spans(len(out), 2**16 // out.shape[1] + 1):  # the temporary stays in the cache
            np.multiply(dense(X[part]) - origin, factor, out=out[part])
        return out

    def diagonal(self, X: Rows) -> Array:
        peak = self.profile(np.zeros(1), *self.shape().values())[0][0]
        return np.full(X.shape[0], self.variance * peak)

    def coordinates(self, X: Rows) -> Rows:
        return scale_columns(self.select(X), 1 / self.lengthscale)


def inner_products(A: Rows, B: Rows) -> Array:
    small = A.shape[0] * B.shape[0] < COMPILED_ENTRIES
    if is_dense(A) or is_dense(B) or small or not compiling.wanted(float):
        return dense(A @ B.T)
    from mercer.kernels.sparse_loops import products

    return products(A.astype(float, copy=False), B.astype(float, copy=False))


def squared_distances(A: Rows, B: Rows) -> Array:
    if isinstance(A, np.ndarray) and is_dense(B) and A.shape[1] <= NARROW:
        r2 = cdist(A, B, "sqeuclidean")
    elif is_dense(A) and is_dense(B) and A.shape[1] <= NARROW:  # on a device
        r2 = sum((a[:, None] - b) ** 2 for a, b in zip(A.T, B.T, strict=True))
    else:
        norms = squared_norms(A)[:, None] + squared_norms(B)
        r2 = norms - 2 * inner_products(A, B)
        r2[r2 < 1e-14 * norms] = 0  # rounding error, which a square root would magnify
    return np.minimum(r2, FAR, out=r2)


class RBF(Radial):
    """variance * exp(-r^2 / 2). LIBSVM's gamma is 1 / (2 lengthscale^2)."""

    compiled = True
    profile = staticmethod(profiles.squared_exponential)


class Exponential(Radial):
    """variance * exp(-r), the Ornstein-Uhlenbeck kernel."""

    compiled = True
    profile = staticmethod(profiles.exponential)


class Matern(Radial):
    """The Matern kernel of smoothness `nu`: 0.5, 1.5, 2.5 or infinity."""

    nu: float = 2.5
    compiled = True
    _PROFILES: ClassVar[dict[float, Any]] = {
        0.5: profiles.exponential,
        1.5: profiles.matern_32,
        2.5: profiles.matern_52,
        math.inf: profiles.squared_exponential,
    }

    @property
    def profile(self) -> Any:  # type: ignore[override]
        if self.nu not in self._PROFILES:
            raise ValueError(f"Matern's nu must be 0.5, 1.5, 2.5 or inf, not {self.nu!r}")
        return self._PROFILES[self.nu]


class RationalQuadratic(Radial):
    """variance * (1 + r^2 / (2 alpha)) ** -alpha, a mixture of RBF kernels of every scale."""

    alpha: Any = None
    learned = ("lengthscale", "variance", "alpha")
    compiled = True
    profile = staticmethod(profiles.rational_quadratic)
