"""The leading eigenpairs of a symmetric matrix, from its products with blocks of vectors."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mercer.arrays import Array
from mercer.engine.resources import Resources

BAND, TIE = 2, 2e-3
MOST_BLOCKS = 12  # in the basis; then it restarts from the best vectors


class Subspace(NamedTuple):
    """Ritz pairs, largest first. Vectors are rows."""

    values: Array
    rotation: Array  # the Ritz vectors are rotation @ basis
    basis: Array  # orthonormal
    images: Array  # the matrix times each row of the basis
    residuals: Array  # the norms of the leading pairs' residuals


def block_krylov(
    multiply: Callable[[Array], Array],
    start: Array,
    enough: Callable[[Subspace], bool],
    resources: Resources,
) -> Subspace:
    """Grow the span of the rows of `start` by the residuals of as many Ritz pairs, pass by pass.

    That span is the block Krylov space, and can be cut back to its best vectors at any time.
    """
    (width, size), block = start.shape, start
    most = max(3, min(MOST_BLOCKS, resources.memory // (64 * width * size))) * width
    basis, images = np.empty((2, min(most, size), size))  # pages are only touched as needed
    projected, used = np.empty((len(basis), len(basis))), 0
    found = Subspace(np.empty(0), projected[:0, :0], basis[:0], images[:0], np.empty(0))
    while True:
        with resources.threaded_blas(size * width // 100):
            block = orthonormal(block, basis[:used])[: len(basis) - used]
        if len(block) == 0:  # the span is invariant
            return found._replace(residuals=0 * found.residuals)
        new, used = slice(used, used + len(block)), used + len(block)
        basis[new] = block
        del block  # with many rows, each block of vectors counts
        images[new] = multiply(basis[new])
        with resources.threaded_blas(size * width // 100):
            Q, Y = basis[:used], images[:used]
            projected[new, :used] = images[new] @ Q.T
            values, vectors = np.linalg.eigh(projected[:used, :used])
            values, rotation = values[::-1], np.ascontiguousarray(vectors.T[::-1])
            block = rotation[:width] @ Y
            block -= values[:width, None] * rotation[:width] @ Q
        found = Subspace(values, rotation, Q, Y, np.sqrt(np.vecdot(block, block)))
        if enough(found):
            return found
        if used + width > most:
            used = most // 2
            basis[:used], images[:used] = rotation[:used] @ Q, rotation[:used] @ Y
            projected[:used, :used] = np.diag(values[:used])
            found = Subspace(
                values[:used], np.eye(used), basis[:used], images[:used], found.residuals
            )


def centred_lanczos(
    K: Array, count: int, tol: float, rng: np.random.Generator
) -> tuple[Array, Array, Array, Array] | None:
    """For a small stored K, centred: the leading values, vectors and images, and K's row means.

    Two vectors at a time take a fraction of the products that a block does, but can miss the third
    copy of an eigenvalue. So it gives up, with None, if two are nearly equal, or if it is slow.
    """
    from mercer.linalg.loops import lanczos_steps

    size, used, stop = len(K), 0, 2 * count + 16
    basis, images = np.empty((2, min(size // 2, 6 * count + 60), size))
    basis[0], basis[1 : 1 + BAND] = (
        1,
        rng.standard_normal((BAND, size)),
    )  # the first centres the rest
    while stop <= len(basis):
        lanczos_steps(K, basis, images, used, stop, BAND)
        Q, Y = basis[1:stop], images[1:stop]
        if not np.isfinite(projected := Y @ Q.T).all():
            break
        values, rotation = (each[..., : -count - 1 : -1] for each in np.linalg.eigh(projected))
        vectors, Z = rotation.T @ Q, rotation.T @ Y
        Z -= Z.sum(axis=1, keepdims=True) / size
        residuals = Z - values[:, None] * vectors
        if values[-1] <= 0 or np.any(values[1:] > (1 - TIE) * values[:-1]):
            break
        if np.all(np.vecdot(residuals, residuals) <= (tol * values) ** 2):
            return values, vectors, Z, images[0] / size**0.5
        used, stop = stop, stop + 4 + stop // 5
    return None


def orthonormal(block: Array, basis: Array) -> Array:
    """Orthonormal rows for what the block adds to the basis. Directions that vanish are dropped."""
    block = block / np.sqrt(np.vecdot(block, block) + 1e-300)[:, None]
    for least in (1e-12, 0.1):
        if len(basis):
            block -= block @ basis.T @ basis
        values, vectors = np.linalg.eigh(block @ block.T)
        kept = np.flatnonzero(values > least)[::-1]
        block = (vectors[:, kept] / np.sqrt(values[kept])).T @ block
        if len(kept) == 0 or values[kept[-1]] > 1e-3:  # then rounding has not spoilt it
            break
    return block
