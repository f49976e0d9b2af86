"""Make a profile compile to vector instructions, in the precision of its argument.

LLVM does not vectorise calls to the C library, so `exp` and `log1p` are polynomials here.
"""

import math
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic, overload

from mercer.compiling import INNER
from mercer.kernels import elementary

OPTIONS: Any = INNER | {"fastmath": {"contract"}, "forceinline": True}


def register(profile: Any) -> None:
    """Let compiled code call `profile`. Its constants would widen float32, so they narrow."""
    constants = tuple(
        np.float32(value) if isinstance(value, float) else value
        for value in profile.__code__.co_consts
    )
    code = profile.__code__.replace(co_consts=constants)
    narrow = FunctionType(code, profile.__globals__, closure=profile.__closure__)

    @overload(profile, jit_options=OPTIONS, strict=False)
    def choose(r2: Any, *shape: Any) -> Any:
        return narrow if r2 == types.float32 else profile


def _bitcast(context: Any, value: Any, like: Any) -> Any:
    """The bits of `value`, read as the type of `like`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(like))

    return like(value, like), generate


_reinterpret: Any = intrinsic(_bitcast)


def _layout(x: Any) -> tuple[Any, Any, int, int]:
    """The float type, the integer type of its size, its mantissa bits and its exponent bias."""
    return (
        (np.float32, np.int32, 23, 127) if x == types.float32 else (np.float64, np.int64, 52, 1023)
    )


@overload(elementary.sqrt, jit_options=OPTIONS, strict=False)
def _sqrt(x: Any) -> Callable[..., Any]:
    return lambda x: np.sqrt(x)


@overload(elementary.exp, jit_options=OPTIONS, strict=False)
def _exp(x: Any) -> Callable[..., Any]:
    real, integer, mantissa, bias = _layout(x)
    # Results under 2 ** least are 0: their products would be denormal, and very slow.
    degree, least = (6, real(-50)) if real is np.float32 else (11, real(-120))
    series = np.polynomial.Chebyshev.interpolate(np.exp2, degree, domain=[-0.5, 0.5])
    terms = series.convert(kind=np.polynomial.Polynomial).coef.astype(real)
    if real is np.float64:  # interpolation is not accurate to the last digit; Taylor's series is
        terms = np.array([math.log(2) ** power / math.factorial(power) for power in range(13)])
    terms[0] = 1
    # Two chains, of even and of odd powers, halve the wait for each multiplication.
    top, pairs = terms[-1], tuple(zip(terms[-2::-2], terms[-3::-2], strict=True))
    log2_e = real(1 / math.log(2))
    # Adding this rounds to an integer, and leaves the biased exponent in the lowest bits.
    shift = real(1.5 * 2**mantissa + bias)

    def exp(x: Any) -> Any:
        power = x * log2_e
        shifted = power + shift
        fraction = power - (shifted - shift)
        square, even, odd = fraction * fraction, top, real(-0.0)
        for odd_term, even_term in pairs:
            even, odd = even * square + even_term, odd * square + odd_term
        total = even + odd * fraction
        scale = _reinterpret(integer(_reinterpret(shifted, integer(0)) << mantissa), x)
        return total * scale if power > least else real(0)

    return exp


@overload(elementary.log1p, jit_options=OPTIONS, strict=False)
def _log1p(x: Any) -> Callable[..., Any]:
    real, integer, mantissa, _ = _layout(x)
    terms = tuple(real(2 / odd) for odd in range(9 if real is np.float32 else 21, 0, -2))
    root_half = real(0.5**0.5).view(integer)
    one, log_2 = real(1), real(math.log(2))

    def log1p(x: Any) -> Any:
        whole = one + x
        bits = _reinterpret(whole, root_half)
        exponent = (bits - root_half) >> mantissa
        reduced = _reinterpret(integer(bits - (exponent << mantissa)), x)
        # log(reduced) = 2 atanh(ratio)
        ratio = (reduced - one) / (reduced + one)
        total = real(0)
        for term in terms:
            total = total * (ratio * ratio) + term
        return real(np.int32(exponent)) * log_2 + ratio * total + (x - (whole - one)) / whole

    return log1p
