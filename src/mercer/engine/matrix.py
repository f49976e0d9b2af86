"""The one object through which models reach kernel values."""

from collections.abc import Callable, Iterator
from functools import cached_property, reduce
from typing import Any

import numpy as np

from mercer import compiling
from mercer.arrays import Array, Rows, require_fit, spans
from mercer.engine import device
from mercer.engine.resources import SERIAL, Resources
from mercer.engine.tiles import (
    FUSED_VECTORS,
    Columns,
    FormulaTiles,
    FusedTiles,
    ProfileTiles,
    choose_tiles,
)
from mercer.kernels import Kernel, Radial, Tile
from mercer.kernels.radial import NARROW

SINGLE_EPS = 2.0**-23
FUSED_COLUMNS = 400  # a narrower matrix does not repay compiling the fused product
THREADED_ENTRIES = 400**2  # smaller work is done before another thread wakes
ADJOINT_ENTRIES = 2**16


class KernelMatrix:
    """K(X, Z), or the symmetric K(X, X), computed a tile at a time.

    Entries are float64 unless `error`, the error that the caller can bear in one entry relative
    to the largest, allows float32. Up to `keep` bytes of costly tiles are kept between products.
    A small matrix spares loading the compiler, unless the caller has it `compiled` anyway.
    If the call has a device, all but small tiles are computed there.
    """

    def __init__(
        self,
        kernel: Kernel,
        X: Rows,
        Z: Rows | Columns | None = None,
        resources: Resources = SERIAL,
        error: float = 0.0,
        keep: int = 0,
        compiled: bool = False,
    ) -> None:
        self.columns = Z if isinstance(Z, Columns) else Columns(kernel, X if Z is None else Z)
        self.kernel, self.X, self.Z = kernel, X, self.columns.rows
        require_fit(X.shape[1:], self.Z.shape[1:])
        self.symmetric = Z is None
        self.shape = (X.shape[0], self.Z.shape[0])
        self.resources = resources if self.shape[0] * self.shape[1] >= THREADED_ENTRIES else SERIAL
        self.error, self.keep, self.compiled = error, keep, compiled
        self.device = device.worth(self.shape[0] * self.shape[1])
        self._kept: dict[tuple[int, int], Array] = {}

    @cached_property
    def tiles(self) -> FormulaTiles:
        kind = choose_tiles(self.X, self.columns, self.compiled)
        single = self.error > SINGLE_EPS and (kind is FormulaTiles or self._bears_single(kind))
        dtype = np.float32 if single else np.float64
        return (kind if compiling.wanted(dtype) else FormulaTiles)(self.X, self.columns, dtype)

    def _bears_single(self, kind: type[FormulaTiles]) -> bool:
        """Differences lose digits with the rows' distance from the origin, and products with its
        square. A cusp in the profile magnifies the second kind.
        """
        kernel: Any = self.kernel
        radius = self.columns.scaled(np.float32).radius
        loss = SINGLE_EPS * (1 + radius / 4)
        if kind is not FusedTiles:
            blur = np.float64(8 * SINGLE_EPS * (1 + radius**2))
            loss = 1 - kernel.profile(blur, *kernel.shape().values())[0]
        return bool(loss < self.error and 1e-15 < kernel.variance < 1e15)

    @cached_property
    def remote(self) -> Any:
        """The tiles on the device, or None."""
        if self.device is None:
            return None
        from mercer.engine.device.tiles import DeviceTiles

        return DeviceTiles(self.tiles, self.device)

    def block(self, rows: Any, columns: Any) -> Array:
        """K[rows][:, columns], for slices or index arrays."""
        if self.device and device.worth(
            _count(rows, self.shape[0]) * _count(columns, self.shape[1])
        ):
            return self.remote.block(rows, columns)
        return self.tiles.block(rows, columns)

    def resident(self) -> Any:
        """The whole matrix, which stays on the device if it is computed there."""
        return self.remote.tile(slice(None), slice(None)) if self.device else self.dense()

    def square(self, rows: Array) -> Array:
        """K[rows][:, rows] of a symmetric matrix."""
        if len(rows) ** 2 < THREADED_ENTRIES or self.device:
            return np.ascontiguousarray(self.block(rows, rows))
        K = np.empty((len(rows), len(rows)), self.tiles.dtype)

        def write(strip: slice) -> None:
            K[strip, : strip.stop] = self.block(rows[strip], rows[: strip.stop])
            K[: strip.start, strip] = K[strip, : strip.start].T

        self.resources.run(write, spans(len(rows), min(256, len(rows) // 4 + 1))[::-1])
        return K

    def panels(self) -> list[slice]:
        """Ranges of columns, among which threads can share the work on a few rows."""
        if self.device:
            return spans(self.shape[1], self.remote.side)
        return spans(self.shape[1], min(2048, self.shape[1] // (2 * self.resources.threads) + 256))

    def diagonal(self) -> Array:
        return self.kernel.diagonal(self.X)

    def rows(self, index: Array) -> Array:
        return KernelMatrix(
            self.kernel, self.X[index], self.columns, self.resources, self.error
        ).dense()

    def dense(self, lower: bool = False) -> Array:
        """The whole matrix. With `lower`, what lies above the diagonal is arbitrary."""
        if self.device:
            return self.remote.block(slice(None), slice(None))
        tiles = self.tiles
        K = np.empty(self.shape, tiles.dtype)
        half = lower or (self.symmetric and not isinstance(tiles, FusedTiles))  # as fast as a copy

        def write(rows: slice) -> None:
            tiles.write(rows, rows.stop if half else self.shape[1], K[rows])

        def mirror(rows: slice) -> None:
            K[: rows.start, rows] = K[rows, : rows.start].T

        strips = spans(self.shape[0], tiles.height // 2)[::-1]
        self.resources.run(write, strips)
        if half and not lower:
            self.resources.run(mirror, strips)
        return K

    def stack(self, size: int) -> Array:
        """The blocks of `size` rows (at most 512) on the diagonal; only their lower triangles."""
        out = np.empty((self.shape[0] // size, size, size), self.tiles.dtype)
        self.tiles.stack(out)
        return out

    def __matmul__(self, V: Array) -> Array:
        """K V in float64, for V of shape (m,) or (m, k)."""
        require_fit(len(V), self.shape[1])
        tiles = self.tiles
        vectors, scale = V.reshape(len(V), -1), 1.0
        if tiles.dtype == np.float32:  # its range is narrow
            scale = np.sqrt(np.einsum("ij,ij->j", vectors, vectors, dtype=float)) + 1e-150
            vectors = np.divide(vectors, scale, out=np.empty(vectors.shape, np.float32))
        vectors = np.ascontiguousarray(vectors, tiles.dtype)
        if self.device:
            out = self.remote.multiply(slice(None), slice(None), vectors, self.symmetric)
            return (out * scale).reshape(self.shape[0], *V.shape[1:])
        out = np.zeros((self.shape[0], vectors.shape[1]))
        strips = spans(self.shape[0], tiles.height)[::-1]
        results = self.resources.map(lambda rows: self._multiply(rows, vectors), strips)
        for rows, (own, mirrored) in zip(strips, results, strict=True):
            out[rows] += own
            out[: len(mirrored)] += mirrored
        out *= scale
        return out.reshape(self.shape[0], *V.shape[1:])

    def _multiply(self, rows: slice, V: Array) -> tuple[Array, Array]:
        """One strip's product. If K is symmetric, tiles left of the diagonal serve twice."""
        tiles = self.tiles
        left = rows.start if self.symmetric else 0
        direct = rows if self.symmetric else slice(0, self.shape[1])
        large = self.shape[1] > FUSED_COLUMNS
        if isinstance(tiles, FusedTiles) and V.shape[1] <= FUSED_VECTORS and large:
            own, _ = tiles.multiply(
                rows, direct, V[direct], np.empty((rows.stop - rows.start, 0), V.dtype)
            )
            if not left:
                return own, V[:0]
            more, mirrored = tiles.multiply(rows, slice(0, left), V[:left], V[rows])
            return own + more, mirrored
        own, mirrored = np.zeros((rows.stop - rows.start, V.shape[1])), np.empty_like(V[:left])
        for columns in spans(left, tiles.width):
            K = self._tile(rows, columns)
            own += K @ V[columns]
            mirrored[columns] = K.T @ V[rows]
        width = tiles.width * max(1, tiles.height // (2 * len(own)))  # few rows take long tiles
        for columns in [rows] if self.symmetric else spans(self.shape[1], width):
            own += self._tile(rows, columns) @ V[columns]
        return own, mirrored

    def _tile(self, rows: slice, columns: slice) -> Array:
        key = (rows.start, columns.start)
        if key in self._kept:
            return self._kept[key]
        K = self.tiles.block(rows, columns)
        # The strips above this one are kept too, so this bounds all that is stored.
        width = (rows.stop + self.tiles.height) / 2 if self.symmetric else self.shape[1]
        if rows.stop * width * K.itemsize <= self.keep and not isinstance(self.tiles, FusedTiles):
            self._kept[key] = K
        return K

    def adjoint(self, G: Array) -> Array:
        """The gradient of sum(G * K) by the logarithms of `kernel.free()`, in that order."""
        return self._pull_back(self._parameter_rows, [G])[0].sum(axis=0)

    def diagonal_adjoint(self, weights: Array) -> Array:
        """The same for the sum of `weights` times the diagonal."""
        if isinstance(self.kernel, Radial):  # its diagonal is constant
            return KernelMatrix(self.kernel, self.X[:1]).adjoint(np.array([[weights.sum()]]))
        parts = spans(len(weights), 64)
        return np.sum(
            [
                KernelMatrix(self.kernel, self.X[rows]).adjoint(np.diag(weights[rows]))
                for rows in parts
            ],
            axis=0,
        )

    def diagonal_input_adjoint(self, weights: Array) -> Array:
        """The gradient of that sum by X, (n, d)."""
        if isinstance(self.kernel, Radial):
            return np.zeros(self.X.shape)
        return np.concatenate(
            [
                KernelMatrix(self.kernel, self.X[rows]).input_adjoint(np.diag(weights[rows]))
                for rows in spans(len(weights), 64)
            ]
        )

    def derivatives(self, lower: Array, vector: Array, tied: bool = False) -> tuple[Array, Array]:
        """For a symmetric K: `adjoint` of a lower-triangular G, and dK/dlog p @ vector, (n, p).

        With `tied`, a radial kernel's length scales may count as one parameter.
        """
        tiles = self.tiles
        if (
            self.device
            or not isinstance(tiles, ProfileTiles)
            or tiles.shape
            or tiles.dtype != lower.dtype
        ):
            traces, tangents = self._pull_back(self._parameter_rows, [lower, vector[None]])
            return traces.sum(axis=0), tangents
        together = tied or np.size(self.kernel.free().get("lengthscale", 1.0)) == 1
        shares = self.resources.map(
            lambda rows: tiles.differentiate(rows, lower, vector, together),
            spans(len(vector), 320)[::-1],
        )
        traces, tangents = reduce(lambda a, b: (a[0] + b[0], a[1] + b[1]), shares)
        both = np.vstack([traces, tangents.T])
        both = self._in_order({"lengthscale": both[:, :-1], "variance": both[:, -1]}, len(both))
        return both[0], both[1:]

    def _parameter_rows(self, tile: Tile, G: Array) -> Array:
        return self._in_order(tile.parameters(G), len(tile.value))

    def _in_order(self, derivatives: dict[str, Array], rows: int) -> Array:
        """Columns for the free parameters. One that columns share gets the sum of theirs."""
        parts = [np.empty((rows, 0))]
        for name, value in self.kernel.free().items():
            part = derivatives[name].reshape(rows, -1)
            parts.append(part if np.ndim(value) else part.sum(axis=1, keepdims=True))
        return np.hstack(parts)

    def input_adjoint(self, G: Array) -> Array:
        """d sum(G * K) / dX, (n, d). In a symmetric matrix X moves on both sides."""
        return self._pull_back(lambda tile, G: tile.inputs(G), [G + G.T if self.symmetric else G])[
            0
        ]

    def linearised(self) -> tuple[Array, Callable[[Array], tuple[Array, Array]]]:
        """A matrix of one tile, and a function from G to its `adjoint` and `input_adjoint`."""
        tile = self._with_adjoints(self.X, self.Z)

        def pull(G: Array) -> tuple[Array, Array]:
            parameters = self._parameter_rows(tile, G).sum(axis=0)
            return parameters, tile.inputs(G + G.T if self.symmetric else G)

        return device.on_host(tile.value), pull

    def attraction(self, G: Array) -> tuple[Array, Array, Array]:
        """For each row of X: sum(G * K), its gradient by that row, and sum(G * dK/dr2).

        The last is 0 unless the tiles know the kernel to be radial.
        """
        tiles, panels = self.tiles, spans(self.shape[1], 512)

        def strip(rows: slice) -> tuple[Array, ...]:
            shares: Iterator[tuple[Array, ...]] = (
                tiles.attraction(rows, columns, G[rows, columns]) for columns in panels
            )
            return reduce(lambda a, b: tuple(x + y for x, y in zip(a, b, strict=True)), shares)

        parts = zip(*self.resources.map(strip, spans(self.shape[0], 256)), strict=True)
        value, gradient, slope = map(np.concatenate, parts)
        return value, gradient, slope

    def _with_adjoints(self, X: Rows, Z: Rows) -> Tile:
        if self.device is None:
            return self.kernel.tile(X, Z)
        from mercer.engine.device.tiles import tile_with_adjoints

        return tile_with_adjoints(self.kernel, X, Z, self.device)

    def _pull_back(self, pull: Callable[[Tile, Array], Array], weights: list[Array]) -> list[Array]:
        side, entries = 512, ADJOINT_ENTRIES * (1 if self.X.shape[1] <= NARROW else 4)
        if self.device:
            side = max(1, self.device.tile_side(self.X.shape[1], 8) // self.resources.threads)
            entries = side**2
        panels = [(columns, self.Z[columns]) for columns in spans(self.shape[1], side)]

        def strip(rows: slice) -> list[Array]:
            totals: list[Any] = [0.0] * len(weights)
            for columns, Z in panels:
                tile = self._with_adjoints(self.X[rows], Z)
                for index, G in enumerate(weights):
                    totals[index] += pull(tile, G[rows if len(G) > 1 else slice(1), columns])
            return totals

        strips = spans(self.shape[0], entries // panels[0][1].shape[0])
        return [np.vstack(parts) for parts in zip(*self.resources.map(strip, strips), strict=True)]


def _count(index: Any, size: int) -> int:
    return len(range(size)[index]) if isinstance(index, slice) else len(index)
