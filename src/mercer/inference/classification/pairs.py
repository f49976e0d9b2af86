"""The evidence that kernels are learned on: that of blocks of rows from two classes.

Among the rows of two classes, the softmax model is exactly a binary one whose kernel is doubled.
Such blocks cost a small share of the joint model, however many classes there are.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri

from mercer.arrays import Array, dense
from mercer.engine.matrix import KernelMatrix
from mercer.engine.neighbours import Neighbours
from mercer.engine.partition import local_blocks
from mercer.engine.resources import SERIAL, Resources
from mercer.inference.classification import laplace
from mercer.inference.classification.forms import single_error
from mercer.inference.classification.labelled import Labelled
from mercer.inference.space import KernelSpace
from mercer.kernels import Kernel
from mercer.likelihoods.links import Link
from mercer.linalg.trust_region import Point

MOST_PAIRS, SAMPLE_ROWS = 32, 1500
THREADED_ROWS = 150  # smaller blocks hold the interpreter lock most of the time
BINS = 5
MODE_TOL = 0.6  # the evidence is corrected to first order


@dataclass
class Block:
    data: Labelled  # with two classes
    mean: float
    gain: float  # the kernel of the log odds, over the model's
    last: laplace.Mode | None = None  # from which the next search starts

    def evidence(
        self, kernel: Kernel, space: KernelSpace, link: Link, resources: Resources
    ) -> Point:
        X = self.data.X
        error = single_error(kernel.diagonal(X), self.data.weight, X.size)
        matrix = KernelMatrix(kernel, X, None, resources, error, compiled=True)
        K = matrix.dense()
        K *= self.gain
        with resources.threaded_blas(len(K)):
            mode = laplace.find_mode(K, self.data, self.mean, link, MODE_TOL, self.last)
            self.last = mode._replace(factor=np.empty(0))
            return laplace.differentiate(matrix, K, mode, self.gain, space)


def evidence(
    blocks: list[Block], space: KernelSpace, position: Array, link: Link, resources: Resources
) -> Point:
    kernel, inner = space.at(position), resources if len(blocks) == 1 else SERIAL
    outer = resources if max(len(block.data) for block in blocks) >= THREADED_ROWS else SERIAL
    points = outer.map(lambda block: block.evidence(kernel, space, link, inner), blocks)
    return Point._make(map(sum, zip(*points, strict=True)))


def missed_columns(blocks: list[Block]) -> Array:
    """Columns along which the last modes' residuals still show a pattern, by a chi-squared test.

    A column with no linear effect has no gradient to shorten its scale, once that is long.
    """
    squares, freedom = 0.0, 0.0
    for block in blocks:
        if block.last is not None and (W := block.last.root**2).sum() > 1:
            X = dense(block.data.X)
            edges = np.sort(X, axis=0)[len(X) * np.arange(1, BINS) // BINS]
            bins = (edges[:, None] <= X).sum(axis=0) + BINS * np.arange(X.shape[1])
            pull, weight = (
                np.bincount(bins.ravel(), each.repeat(X.shape[1]), BINS * X.shape[1])
                for each in (block.last.alpha, W)
            )
            squares += (pull**2 / (weight + 0.5)).reshape(-1, BINS).sum(axis=1)
            freedom += BINS - 1
    return np.flatnonzero(squares > chdtri(max(freedom, 1), 0.01 / np.size(squares)))


def confused_pairs(data: Labelled, kernel: Kernel) -> Array:
    """About a pair for each class, (pairs, 2): those whose rows most often lie side by side."""
    C, sample = data.classes, data[:SAMPLE_ROWS]
    first, second = np.triu_indices(C, 1)
    score = np.zeros((C, C))
    if C > 3:
        points, count = kernel.coordinates(sample.X), min(32, len(sample))
        others = sample.label[Neighbours(points).query(points, count)]
        np.add.at(score, (sample.label[:, None], others), (1.0 + np.arange(count)) ** -2)
    order = np.argsort(-(score + score.T)[first, second], kind="stable")
    return np.column_stack([first, second])[order[: min(C, MOST_PAIRS)]]


class Pairs:
    """Makes blocks. `mean` is the prior mean of each class's latent function."""

    def __init__(self, data: Labelled, mean: Array, kernel: Kernel) -> None:
        self.data, self.mean, self.pairs = data, mean, confused_pairs(data, kernel)
        self.rows = [np.flatnonzero(np.isin(data.label, pair)) for pair in self.pairs]
        self.largest = max(map(len, self.rows))

    def random(self, size: int, most: int) -> list[Block]:
        """Up to `most` blocks, from each pair in turn."""
        return [
            self._block(pair, rows[start : start + size])
            for start in range(0, size * most, size)
            for pair, rows in zip(self.pairs, self.rows, strict=True)
            if start < len(rows)
        ][:most]

    def local(self, kernel: Kernel, size: int, most: int, rng: np.random.Generator) -> list[Block]:
        """Blocks of nearby rows. Those that a boundary crosses come first: they say the most."""
        found, each = [], -(-4 * most // len(self.pairs))
        for pair, rows in zip(self.pairs, self.rows, strict=True):
            for part in local_blocks(kernel.coordinates(self.data.X[rows]), size, each, rng):
                fewer = np.bincount(self.data.label[rows[part]] == pair[1], minlength=2).min()
                found.append(
                    (rng.exponential() / min(fewer / len(part) + 1e-3, 0.1), pair, rows[part])
                )
        found.sort(key=lambda item: item[0])
        return [self._block(pair, rows) for _, pair, rows in found[:most]]

    def _block(self, pair: Array, rows: Array) -> Block:
        data = self.data
        two = Labelled(data.X[rows], (data.label[rows] == pair[1]) * 1, data.weight[rows], 2)
        return Block(
            two, self.mean[pair[1]] - self.mean[pair[0]], 1.0 if data.classes == 2 else 2.0
        )
