"""The compiled steps of the kernel Hebbian algorithm, with stochastic meta-descent."""

import math

import numpy as np

from mercer.arrays import Array
from mercer.compiling import OPTIONS, loop

DECAY = 0.99  # xi, of the differential B


@loop(OPTIONS)
def steps(A: Array, B: Array, Z: Array, rho: Array, K: Array, gains: Array, mu: float) -> None:
    """One step for each row of K, which stand for the last columns of A. Z stays A K'.

    `gains` is (steps, r). B has no rows without meta-descent. Row i of lt(y y') A is y_i times a
    running sum of the old rows, which makes a step O(r n).
    """
    r, size = A.shape
    sum_a, sum_z, sum_b, sum_u = np.empty(size), np.empty(size), np.empty(size), np.empty(size)
    for step in range(len(K)):
        k, point = K[step], size - len(K) + step
        for j in range(size):
            sum_a[j], sum_z[j], sum_b[j], sum_u[j] = 0.0, -k[j], 0.0, 0.0
        sum_a[point] = -1.0  # so that Gamma = -y sum_a, and Gamma K' = -y sum_z
        for i in range(r):
            y, gain = Z[i, point], gains[step, i]
            if len(B):
                u = slope = 0.0
                for j in range(size):
                    u += B[i, j] * k[j]
                    slope -= (sum_z[j] + y * Z[i, j]) * B[i, j]
                rho[i] += mu * y * slope
                gain *= math.exp(rho[i])
                for j in range(point + 1):
                    sum_b[j] += y * B[i, j]
                    sum_u[j] += u * A[i, j]
                    change = (y + DECAY * u) * (sum_a[j] + y * A[i, j]) + DECAY * y * (
                        sum_b[j] + sum_u[j]
                    )
                    B[i, j] = DECAY * B[i, j] - gain * change
            for j in range(point + 1):  # later columns are still 0
                sum_a[j] += y * A[i, j]
                A[i, j] -= gain * y * sum_a[j]
            for j in range(np.uint64(0 if len(B) else point), np.uint64(size)):
                sum_z[j] += y * Z[i, j]
                Z[i, j] -= gain * y * sum_z[j]
