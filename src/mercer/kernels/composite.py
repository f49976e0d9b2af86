"""Sums and products of kernels, and the constant that a number in one stands for."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from mercer.arrays import Array, Rows, stack_columns
from mercer.kernels.base import Formula, Kernel, Tile
from mercer.kernels.summary import Summary


class Constant(Formula):
    """k(x, z) = variance."""

    variance: Any = None
    learned = ("variance",)

    def formula(self, X: Rows, Z: Rows) -> Tile:
        K = np.full((X.shape[0], Z.shape[0]), self.variance)
        return Tile(K, lambda G: {"variance": np.vecdot(G, K)}, lambda G: np.zeros(X.shape))

    def coordinates(self, X: Rows) -> Rows:
        return np.zeros((X.shape[0], 1))


class Pair(Kernel):
    """Two kernels, joined entry by entry."""

    left: Kernel
    right: Kernel

    def leaves(self, prefix: str = "") -> dict[str, Formula]:
        return self.left.leaves(prefix + "left__") | self.right.leaves(prefix + "right__")

    def with_values(self, values: dict[str, Any]) -> Self:
        def side(prefix: str) -> dict[str, Any]:
            own = [path for path in values if path.startswith(prefix)]
            return {path.removeprefix(prefix): values[path] for path in own}

        return type(self)(
            self.left.with_values(side("left__")), self.right.with_values(side("right__"))
        )


class Sum(Pair):
    """k = left + right."""

    def tile(self, X: Rows, Z: Rows) -> Tile:
        left, right = self.left.tile(X, Z), self.right.tile(X, Z)
        return Tile(
            left.value + right.value,
            lambda G: _named(left.parameters(G), right.parameters(G)),
            lambda G: left.inputs(G) + right.inputs(G),
        )

    def diagonal(self, X: Rows) -> Array:
        return self.left.diagonal(X) + self.right.diagonal(X)

    def coordinates(self, X: Rows) -> Rows:
        left, right = _amplitude(self.left), _amplitude(self.right)
        share = left / (left + right)
        return stack_columns(
            [self.left.coordinates(X) * share**0.5, self.right.coordinates(X) * (1 - share) ** 0.5]
        )

    def resolve(self, data: Summary | None = None, names: Sequence[str] | None = None) -> Self:
        left = right = data
        if data is not None:
            left = right = replace(data, variance=data.variance / 2)
            # Terms that start alike stay alike, so a later radial term starts short and weak.
            if rivals := sum(_rival(term, self.right) for term in _terms(self.left)):
                right = replace(left, reach=data.reach / 8**rivals, variance=left.variance / 8)
        return type(self)(self.left.resolve(left, names), self.right.resolve(right, names))

    def __repr__(self) -> str:
        return f"{self.left!r} + {self.right!r}"


class Product(Pair):
    """k = left * right. One variance is enough, so one left out on the right stays at 1."""

    def tile(self, X: Rows, Z: Rows) -> Tile:
        left, right = self.left.tile(X, Z), self.right.tile(X, Z)
        return Tile(
            left.value * right.value,
            lambda G: _named(left.parameters(G * right.value), right.parameters(G * left.value)),
            lambda G: left.inputs(G * right.value) + right.inputs(G * left.value),
        )

    def diagonal(self, X: Rows) -> Array:
        return self.left.diagonal(X) * self.right.diagonal(X)

    def coordinates(self, X: Rows) -> Rows:
        return stack_columns([self.left.coordinates(X), self.right.coordinates(X)])

    def resolve(self, data: Summary | None = None, names: Sequence[str] | None = None) -> Self:
        right = self.right.resolve(data and replace(data, variance=1.0), names)
        if data is not None:
            data = replace(data, variance=data.variance / (right.diagonal(data.X[:64]).mean() or 1))
        left = self.left.resolve(data, names)
        if (
            isinstance(right, Formula)
            and "variance" in set(right.free()) - set(right.per_column)
            and self.right.get_params()["variance"] is None
            and any(path.endswith("variance") for path in left.free())
        ):
            right.fixed = (*right.fixed, "variance")
        return type(self)(left, right)

    def __repr__(self) -> str:
        sides = (self.left, self.right)
        return " * ".join(f"({side!r})" if isinstance(side, Sum) else repr(side) for side in sides)


def _named(left: dict[str, Array], right: dict[str, Array]) -> dict[str, Array]:
    return {f"left__{name}": rows for name, rows in left.items()} | {
        f"right__{name}": rows for name, rows in right.items()
    }


def _terms(kernel: Kernel) -> list[Kernel]:
    return _terms(kernel.left) + _terms(kernel.right) if isinstance(kernel, Sum) else [kernel]


def _rival(first: Kernel, second: Kernel) -> bool:
    """Whether both are radial formulas on the same columns."""
    return all(hasattr(kernel, "profile") for kernel in (first, second)) and np.array_equal(
        first.get_params()["columns"], second.get_params()["columns"]
    )


def _amplitude(kernel: Kernel) -> float:
    if isinstance(kernel, Pair):
        left, right = _amplitude(kernel.left), _amplitude(kernel.right)
        return left + right if isinstance(kernel, Sum) else left * right
    return float(np.mean(getattr(kernel, "variance", 1.0)))
