"""Sequential minimal optimisation on a stored kernel matrix, with second-order pairs.

The variables are the signed coefficients c = y a. They keep their sum, and minimise
c'K c / 2 - target'c - sum(barrier * log(1 - c / edge)) between `low` and `high`, where the edge is
the bound that is not 0. The barrier is 0 for an SVM. `residual` is target - K c.
"""

from typing import Any

import numpy as np
from numba import njit

from mercer.arrays import Array
from mercer.compiling import OPTIONS, loop
from mercer.engine.rows import add_rows

OUT = 1e30  # added to the rows that cannot move in a direction
LEAST = -(2**31)


@loop(OPTIONS)
def slopes(residual: Array, c: Array, low: Array, high: Array, barrier: Array) -> Any:
    """The gain from raising each coefficient that can rise, and from each that can fall."""
    rising, falling = np.full(len(c), -np.inf), np.full(len(c), np.inf)
    for t in range(len(c)):
        slope = residual[t] - _wall(c[t], low[t] + high[t], barrier[t])[0]
        if c[t] < high[t]:
            rising[t] = slope
        if c[t] > low[t]:
            falling[t] = slope
    return rising, falling


@loop(OPTIONS)
def solve(
    K: Array,
    residual: Array,
    c: Array,
    low: Array,
    high: Array,
    barrier: Array,
    tol: float,
    most: int,
) -> int:
    """Step until no pair's slopes differ by `tol`, or `most` times. Updates c and the residual."""
    real, n, start = K.dtype.type, len(c), c.copy()
    rising, falling = slopes(residual, c, low, high, barrier)
    if not rising.max() - falling.min() > tol:
        return 0
    # Slopes are held about their middle, where K's precision is finest.
    middle = (rising.max() + falling.min()) / 2
    v, curve = np.zeros(n, K.dtype), np.empty(n, K.dtype)
    no_rise, no_fall = np.empty(n, K.dtype), np.empty(n, K.dtype)
    for t in range(n):
        wall, bend = _wall(c[t], low[t] + high[t], barrier[t])
        v[t], curve[t] = residual[t] - wall - middle, K[t, t] + bend
        no_rise[t], no_fall[t] = OUT * (c[t] >= high[t]), OUT * (c[t] <= low[t])
    flat, mask = real(1e-7 * np.trace(K) / n + 1e-30), 1
    while mask < n:
        mask = 2 * mask + 1
    i, steps, centre = int(rising.argmax()), 0, real(0)
    while steps < most:
        top, own, best, widest = v[i], curve[i], np.int32(LEAST), np.int32(0)
        for t in range(n):
            gap = max(top - v[t] - no_fall[t], real(0))
            bend = max(own + curve[t] - K[i, t] - K[i, t], flat)
            best = max(best, _tagged(gap * gap / bend, t, mask))
            widest = max(widest, np.float32(gap).view(np.int32))
        j, span = int(best & mask), np.int32(widest).view(np.float32)
        if span <= tol or no_rise[i] > 0 or no_fall[j] > 0 or not top > v[j]:
            break
        bend = max(np.float64(K[i, i]) + K[j, j] - 2 * np.float64(K[i, j]), flat)
        edge_i, edge_j = low[i] + high[i], low[j] + high[j]
        room_i, room_j = high[i] - c[i], c[j] - low[j]
        step = _step(
            np.float64(top) - v[j],
            bend,
            min(room_i, room_j),
            (c[i], edge_i, barrier[i]),
            (c[j], edge_j, barrier[j]),
        )
        for row, moved in (
            (i, high[i] if step == room_i else c[i] + step),
            (j, low[j] if step == room_j else c[j] - step),
        ):
            wall, bend = _wall(moved, low[row] + high[row], barrier[row])
            v[row] -= wall - _wall(c[row], low[row] + high[row], barrier[row])[0]
            c[row], curve[row] = moved, K[row, row] + bend
            no_rise[row], no_fall[row] = OUT * (moved >= high[row]), OUT * (moved <= low[row])
        size, centre, best = real(step), real(top - span / 2), np.int32(LEAST)
        for t in range(n):
            v[t] -= size * (K[i, t] - K[j, t])
            best = max(best, _tagged(v[t] - centre - no_rise[t], t, mask))
        i, steps = int(best & mask), steps + 1
    changed = np.flatnonzero(c != start)
    add_rows(K, changed, start[changed] - c[changed], 0, residual)
    return steps


@loop(OPTIONS)
def solve_each(
    K: Array, residual: Array, low: Array, high: Array, barrier: Array, tol: float, most: int
) -> tuple[Array, Array, float]:
    """Problems in rows, from 0 and on one K: coefficients, intercepts and the widest gap."""
    c, intercepts, widest = np.zeros(residual.shape), np.zeros(len(residual)), 0.0
    for k in range(len(c)):
        solve(K, residual[k], c[k], low[k], high[k], barrier, 0.9 * tol, most)
        rising, falling = slopes(residual[k], c[k], low[k], high[k], barrier)
        intercepts[k] = (rising.max() + falling.min()) / 2
        widest = max(widest, rising.max() - falling.min())
    return c, intercepts, widest


@njit(inline="always")
def _tagged(value: float, index: int, mask: int) -> Any:
    """An integer in the value's order that ends in the index. Their maximum vectorises."""
    bits = np.float32(value).view(np.int32)
    return np.int32(((bits ^ ((bits >> 31) & 0x7FFFFFFF)) & ~mask) | index)


@njit(inline="always")
def _wall(c: float, edge: float, barrier: float) -> tuple[float, float]:
    """The barrier's slope and curvature."""
    if barrier == 0:
        return 0.0, 0.0
    return barrier / (edge - c), barrier / (edge - c) ** 2


@loop(OPTIONS)
def _step(gain: float, bend: float, room: float, up: Any, down: Any) -> float:
    """The best step within `room`. `up` and `down` hold a coefficient, its edge and its barrier."""
    if up[2] == 0 and down[2] == 0:
        return min(gain / bend, room)
    gain += _wall(up[0], up[1], up[2])[0] - _wall(down[0], down[1], down[2])[0]
    walled = (up[2] > 0 and room >= up[1] - up[0] > 0) or (
        down[2] > 0 and room >= down[0] - down[1] > 0
    )
    below, above, step = 0.0, room, 0.0 if walled else room
    for _ in range(60):  # Newton's method inside a bracket
        rise, fall = _wall(up[0] + step, up[1], up[2]), _wall(down[0] - step, down[1], down[2])
        slope = gain - bend * step - rise[0] + fall[0]
        if slope >= 0 and step == room:
            return room
        below, above = (step, above) if slope > 0 else (below, step)
        newton = step + slope / (bend + rise[1] + fall[1])
        if abs(newton - step) <= 1e-6 * step and below <= newton < room:
            return newton
        step = newton if below < newton < above else (below + above) / 2
    return below
