"""Profiles of radial kernels: f and df/dr2 at the squared distance r2, in length scales.

Each runs on arrays as written, and is compiled from the same lines. Write constants as floats.
"""

from typing import Any

from mercer.kernels.elementary import exp, log1p, sqrt


def squared_exponential(r2: Any) -> tuple[Any, Any]:
    value = exp(-0.5 * r2)
    return value, -0.5 * value


def exponential(r2: Any) -> tuple[Any, Any]:
    r = sqrt(r2)
    value = exp(-r)
    # The cusp at r = 0 has no slope; this quotient is 0 there and 1 / r elsewhere.
    return value, -0.5 * value * r / (r2 + 1e-30)


def matern_32(r2: Any) -> tuple[Any, Any]:
    u = sqrt(3.0 * r2)
    decay = exp(-u)
    return (1.0 + u) * decay, -1.5 * decay


def matern_52(r2: Any) -> tuple[Any, Any]:
    u = sqrt(5.0 * r2)
    decay = exp(-u)
    return (1.0 + u + (5.0 / 3.0) * r2) * decay, (-5.0 / 6.0) * (1.0 + u) * decay


def rational_quadratic(r2: Any, alpha: Any) -> tuple[Any, Any, Any]:
    """The third result is df/dlog alpha."""
    t = r2 * (0.5 / alpha)
    logarithm = log1p(t)
    value = exp(-alpha * logarithm)
    return value, -0.5 * value / (1.0 + t), alpha * value * (t / (1.0 + t) - logarithm)
