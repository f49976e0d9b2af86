"""The compiled pass of dual coordinate ascent on the softmax model's mode."""

import math

import numpy as np

from mercer.arrays import Array
from mercer.compiling import OPTIONS, loop

NEGLIGIBLE = 18.0  # a class this far below the best has probability 0


@loop(OPTIONS)
def visit(
    K: Array, start: int, order: Array, weight: Array, f: Array, g: Array, change: Array
) -> None:
    """Move each row's dual probabilities g towards softmax(f), for a block of rows.

    The block starts at row `start` of K. `f` and `change` are (latents, block): `f` follows the
    block's moves, and `change` receives those of weight * (one-hot - g). The step is exact where
    the entropy is quadratic, and never lowers the dual.
    """
    C, size = g.shape[1], f.shape[1]
    first, p = C - len(f), np.empty(C)  # with one latent, the first class has 0
    for i in order:
        top, total, gap = -np.inf, 0.0, 0.0
        for c in range(C):
            p[c] = f[c - first, i] if c >= first else 0.0
            top = max(top, p[c])
        for c in range(C):
            if g[i, c] > 0:
                gap += g[i, c] * (math.log(g[i, c]) - p[c] + top)
            p[c] = math.exp(p[c] - top) if p[c] > top - NEGLIGIBLE else 0.0
            total += p[c]
        gap, square = max(gap + math.log(total), 0.0), 0.0
        for c in range(C):
            p[c] = p[c] / total - g[i, c]
            square += p[c] ** 2 if c >= first else 0.0
        row = K[start + i]
        share = (2 * gap + 1e-12) / (2 * gap + 1e-12 + weight[i] * row[start + i] * square)
        for c in range(C):
            g[i, c] += share * p[c]
            if c >= first:
                change[c - first, i] = step = f.dtype.type(-weight[i] * share * p[c])
                for j in range(size if step else 0):
                    f[c - first, j] += step * row[np.uint64(start + j)]
