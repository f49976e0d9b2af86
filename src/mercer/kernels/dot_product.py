"""Kernels built on the inner product of scaled rows."""

from dataclasses import field
from typing import Any, Self

import numpy as np

from mercer.arrays import Array, Rows, dense, scale_columns, squared_norms
from mercer.kernels.base import Scaled, Tile
from mercer.kernels.radial import inner_products
from mercer.kernels.summary import Summary

# Centring makes sparse rows dense, so wider data keeps its own origin.
CENTRED_COLUMNS = 1000


class DotProduct(Scaled):
    """A function of inner products, taken about `center`.

    When a model takes the scales from the data it takes the centre too, as the column means.
    """

    center: Any = field(default=None, kw_only=True)

    def factor(self) -> Any:
        """What each column is multiplied by."""
        return 1 / getattr(self, self.per_column[0])

    def adapt(self, given: Self, data: Summary) -> Self:
        if self.center is not None:
            self.center = np.array(self.center, dtype=float)
            if self.center.shape not in ((), data.center.shape):
                raise ValueError(f"{given!r}: center needs one value, or one for each column")
        elif getattr(given, self.per_column[0]) is None and len(data.center) <= CENTRED_COLUMNS:
            self.center = data.center
        return super().adapt(given, data)

    def scaled(self, X: Rows) -> Rows:
        return scale_columns(X if self.center is None else dense(X) - self.center, self.factor())

    def coordinates(self, X: Rows) -> Rows:
        return self.scaled(self.select(X))

    def shares(self, A: Rows, B: Rows, H: Array, inner: Array) -> Array:
        """Row sums of H * inner, split by column if the scales are."""
        return dense(A) * (H @ B) if np.ndim(self.factor()) else np.vecdot(H, inner)


class Linear(DotProduct):
    """sum(variance * x * z), with one variance or one per column."""

    variance: Any = None
    learned = ("variance",)
    per_column = ("variance",)

    def factor(self) -> Any:
        return np.sqrt(self.variance)

    def start(self, name: str, data: Summary) -> Any:
        return data.variance / super().start(name, data) ** 2

    def formula(self, X: Rows, Z: Rows) -> Tile:
        A, B = self.scaled(X), self.scaled(Z)
        K = inner_products(A, B)
        return Tile(
            K,
            lambda G: {"variance": self.shares(A, B, G, K)},
            lambda G: np.broadcast_to(G, K.shape) @ B * self.factor(),
        )


class Polynomial(DotProduct):
    """variance * (offset + sum(x * z / lengthscale^2)) ** degree."""

    lengthscale: Any = None
    variance: Any = None
    degree: int = 2
    offset: float = 1.0
    learned = ("lengthscale", "variance")

    def formula(self, X: Rows, Z: Rows) -> Tile:
        if self.degree < 1 or self.degree % 1 or self.offset < 0:
            raise ValueError(f"{self!r}: degree must be 1, 2, 3, ... and offset at least 0")
        A, B = self.scaled(X), self.scaled(Z)
        inner = inner_products(A, B)
        lower = self.variance * (self.offset + inner) ** (self.degree - 1)
        K = lower * (self.offset + inner)
        return Tile(
            K,
            lambda G: {
                "lengthscale": -2 * self.degree * self.shares(A, B, G * lower, inner),
                "variance": np.vecdot(G, K),
            },
            lambda G: self.degree * ((G * lower) @ B) * self.factor(),
        )


class NeuralNetwork(DotProduct):
    """An infinitely wide layer of sigmoid units (Williams, 1998).

    variance * (2 / pi) asin(2 s(x, z) / sqrt((1 + 2 s(x, x)) (1 + 2 s(z, z)))), where
    s(x, z) = bias + sum(x * z / lengthscale^2).
    """

    lengthscale: Any = None
    variance: Any = None
    bias: Any = None
    learned = ("lengthscale", "variance", "bias")

    def formula(self, X: Rows, Z: Rows) -> Tile:
        A, B = self.scaled(X), self.scaled(Z)
        inner, norms_a, norms_b = inner_products(A, B), squared_norms(A), squared_norms(B)
        size_a, size_b = 0.5 + self.bias + norms_a, 0.5 + self.bias + norms_b
        size = np.sqrt(np.outer(size_a, size_b))
        sine = np.clip((self.bias + inner) / size, -1 + 1e-16, 1 - 1e-16)
        K = (2 / np.pi) * self.variance * np.arcsin(sine)

        def chain(G: Array) -> tuple[Array, Array, Array]:
            """Adjoints of s(x, z), of s(x, x) summed by row, and of s(z, z)."""
            H = G * (2 / np.pi) * self.variance / np.sqrt(1 - sine**2)
            shrink = -0.5 * H * sine
            return H / size, shrink.sum(axis=1) / size_a, shrink / size_b

        def parameters(G: Array) -> dict[str, Array]:
            cross, own, other = chain(G)
            if np.ndim(self.lengthscale):
                ends = own[:, None] * dense(A * A) + other @ (B * B)
            else:
                ends = own * norms_a + other @ norms_b
            return {
                "lengthscale": -2 * (self.shares(A, B, cross, inner) + ends),
                "variance": np.vecdot(G, K),
                "bias": self.bias * ((cross + other).sum(axis=1) + own),
            }

        def inputs(G: Array) -> Array:
            cross, own, _ = chain(G)
            return (cross @ B + 2 * own[:, None] * dense(A)) * self.factor()

        return Tile(K, parameters, inputs)
