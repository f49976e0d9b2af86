"""The compiled solvers of the bound h, one row at a time (Chai, 2012, section 3).

Both find t = log g by Newton's method, from the t they are given. Every iterate is a valid bound.
They write `ceiling`, for which h = m[label] - ceiling, and W = -2 dh/dV.
"""

import math

import numpy as np

from mercer.arrays import Array
from mercer.compiling import INNER, OPTIONS, loop

MOST_STEPS, FULL_STEPS = 60, 9


@loop(INNER)
def _softmax(z: Array, g: Array) -> float:
    """Write softmax(z) into g, and return log sum exp z."""
    top, total = z[0], 0.0
    for c in range(len(z)):
        top = max(top, z[c])
    for c in range(len(z)):
        g[c] = math.exp(max(z[c] - top, -200.0))
        total += g[c]
    for c in range(len(z)):
        g[c] /= total
    return top + math.log(total)


@loop(INNER)
def _residual(z: Array, t: Array, g: Array, r: Array) -> tuple[float, float]:
    """Write r = log softmax(z) - t. Returns log sum exp z and the duality gap."""
    normaliser, gap = _softmax(z, r), 0.0
    for c in range(len(z)):
        r[c] = z[c] - normaliser - t[c]
        gap -= g[c] * r[c]
    return normaliser, gap


@loop(INNER)
def _advance(t: Array, change: Array, variance: Array, step: int) -> None:
    """Newton's step, held back where g times the variance passes 1 and the equation bends."""
    for c in range(len(t)):
        new = t[c] + change[c] * (1.0 if step < FULL_STEPS else 0.5)
        if not -3.0 < change[c] < 1.5:
            bend = -math.log1p(max(variance[c], 0.0))
            new = min(new, max(t[c], bend) + 1.5)
            if t[c] > bend - 2.0:
                new = max(new, t[c] - 3.0)
        t[c] = new


@loop(OPTIONS)
def diagonal(m: Array, v: Array, tol: float, t: Array, out: tuple[Array, Array, Array]) -> None:
    """For diagonal V and S, in O(classes) a step. `out` is the ceiling, g and W."""
    ceiling, G, W = out
    C = m.shape[1]
    z, r, slope = np.empty(C), np.empty(C), np.empty(C)
    for i in range(len(m)):
        g, own = G[i], t[i]
        for step in range(MOST_STEPS):
            shift, cost, product = _softmax(own, g), 0.0, 1.0
            for c in range(C):
                own[c] -= shift
                a = g[c] * (1.0 - g[c])
                s = 0.5 + math.sqrt(0.25 + v[i, c] * a)
                u = v[i, c] / s
                z[c], W[i, c] = m[i, c] + u * (0.5 - g[c]), a / s
                slope[c] = 1.0 + g[c] * (u + (u * (1.0 - 2.0 * g[c])) ** 2 / (4.0 * s - 2.0))
                cost, product = cost + s - 1.0 + u * g[c] * g[c], product * s
                if product > 1e100:
                    cost, product = cost - math.log(product), 1.0
            normaliser, gap = _residual(z, own, g, r)
            ceiling[i] = normaliser + (cost - math.log(product)) / 2.0
            if gap < tol:
                break
            top = bottom = 0.0
            for c in range(C):
                top, bottom = top + g[c] * r[c] / slope[c], bottom + g[c] / slope[c]
            for c in range(C):
                r[c] = (r[c] - top / bottom) / slope[c]
            _advance(own, r, v[i], step)


@loop(INNER)
def _diagonalise(A: Array, Q: Array) -> None:
    """Jacobi's rotations leave the eigenvalues on A's diagonal, and the vectors in Q's rows.

    On matrices this small, a call to LAPACK costs more than the arithmetic.
    """
    C, size = len(A), 1.0
    for c in range(C):
        size += A[c, c]
        for j in range(C):
            Q[c, j] = 1.0 if c == j else 0.0
    for _ in range(30):
        settled = True
        for p in range(C - 1):
            for q in range(p + 1, C):
                if abs(A[p, q]) < 1e-10 * size:
                    continue
                settled, half = False, (A[q, q] - A[p, p]) / 2.0
                tan = A[p, q] / (half + math.copysign(math.sqrt(half**2 + A[p, q] ** 2), half))
                cos = 1.0 / math.sqrt(1.0 + tan * tan)
                sin, first, second = tan * cos, A[p, p] - tan * A[p, q], A[q, q] + tan * A[p, q]
                for j in range(C):
                    A[p, j], A[q, j] = cos * A[p, j] - sin * A[q, j], sin * A[p, j] + cos * A[q, j]
                    Q[p, j], Q[q, j] = cos * Q[p, j] - sin * Q[q, j], sin * Q[p, j] + cos * Q[q, j]
                for j in range(C):
                    A[j, p], A[j, q] = A[p, j], A[q, j]
                A[p, p], A[q, q], A[p, q], A[q, p] = first, second, 0.0, 0.0
        if settled:
            break


@loop(INNER)
def _eliminate(J: Array, x: Array, y: Array) -> None:
    """Solve J for x and y in place. J is a positive definite matrix with its columns scaled."""
    C = len(J)
    for p in range(C):
        for c in range(C):
            if c != p:
                factor = J[c, p] / J[p, p]
                for j in range(C):
                    J[c, j] -= factor * J[p, j]
                x[c], y[c] = x[c] - factor * x[p], y[c] - factor * y[p]
    for c in range(C):
        x[c], y[c] = x[c] / J[c, c], y[c] / J[c, c]


@loop(OPTIONS)
def full(m: Array, V: Array, tol: float, t: Array, out: tuple[Array, Array, Array]) -> None:
    """For any V, in O(classes^3) a step. S has a closed form given g."""
    ceiling, G, W = out
    C = m.shape[1]
    T, A, Q, X = np.empty((C, C)), np.empty((C, C)), np.empty((C, C)), np.empty((C, C))
    z, r, root, s = np.empty(C), np.empty(C), np.empty(C), np.empty(C)
    spare, bend = np.empty(C), np.empty(C)
    for i in range(len(m)):
        g, own = G[i], t[i]
        for step in range(MOST_STEPS):
            shift, middle = _softmax(own, g), 0.0
            for c in range(C):
                own[c], root[c], spare[c] = own[c] - shift, math.sqrt(g[c]), 0.0
                for j in range(C):
                    spare[c] += V[i, c, j] * g[j]
                middle += g[c] * spare[c]
            for c in range(C):
                for j in range(C):
                    T[c, j] = V[i, c, j] - spare[c] - spare[j] + middle
                    A[c, j] = root[c] * T[c, j] * root[j]
            _diagonalise(A, Q)
            cost = 0.0
            for c in range(C):
                z[c] = m[i, c] + T[c, c] / 2.0
            for k in range(C):
                s[k] = 0.5 + math.sqrt(0.25 + max(A[k, k], 0.0))
                cost += s[k] - 1.0 - math.log(s[k])
                for j in range(C):
                    Q[k, j] *= root[j]
                for c in range(C):
                    total = 0.0
                    for j in range(C):
                        total += T[c, j] * Q[k, j]
                    X[k, c] = total / s[k]
                    z[c] -= X[k, c] ** 2 / 2.0
            normaliser, gap = _residual(z, own, g, r)
            ceiling[i] = normaliser + cost / 2.0
            if gap < tol or step == MOST_STEPS - 1:
                break
            for k in range(C):  # s^2 (1 - 1 / (s sqrt(2s - 1))) / lambda, free of cancellation
                q = math.sqrt(2.0 * s[k] - 1.0)
                bend[k] = (q * q + q + 2.0) / (q * (q + 1.0))
            for c in range(C):
                for j in range(c + 1):
                    U = N = T[c, j]
                    for k in range(C):
                        U, N = U - X[k, c] * X[k, j], N - bend[k] * X[k, c] * X[k, j]
                    A[c, j], A[j, c] = (U + N * N / 2.0) * g[j], (U + N * N / 2.0) * g[c]
                A[c, c], spare[c], z[c] = A[c, c] + 1.0, 1.0, T[c, c]
            _eliminate(A, r, spare)
            top = bottom = 0.0
            for c in range(C):
                top, bottom = top + g[c] * r[c], bottom + g[c] * spare[c]
            for c in range(C):
                r[c] -= spare[c] * top / bottom
            _advance(own, r, z, step)
        for c in range(C):
            for j in range(C):
                W[i, c, j] = 0.0
        for k in range(C):
            total = 0.0
            for c in range(C):
                total += Q[k, c]
            for c in range(C):
                r[c] = Q[k, c] - g[c] * total
            for c in range(C):
                for j in range(C):
                    W[i, c, j] += r[c] * r[j] / s[k]
