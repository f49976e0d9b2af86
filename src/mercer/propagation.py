"""Laplace propagation over factors of your own (Smola, Vishwanathan and Eskin, 2003).

It finds the mode and the curvature of a product of factors while looking at one at a time.

>>> import numpy as np
>>> def seen(y):  # minus the log density of y under N(w[0], 1), its gradient and its Hessian
...     return Factor(lambda w: ((w[0] - y) ** 2 / 2, w - y, np.eye(1)))
>>> propagate([seen(1.0), seen(2.0), seen(5.0)], size=1).mean.round(6)
array([2.])
"""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from mercer.arrays import Array
from mercer.engine.resources import reserve
from mercer.estimators import validation
from mercer.inference.propagation.beliefs import Joint, Local, Variables
from mercer.inference.propagation.sites import Site
from mercer.inference.propagation.sweeps import Sweep, sweeps

__all__ = ["Factor", "Result", "committee", "propagate"]

NEWTON_STEPS = 100


@dataclass(frozen=True)
class Factor:
    """`function(w)` gives minus the factor's logarithm, and its gradient and Hessian.

    w holds the `variables` in that order, or by default all. An infinite value marks a w that is
    not allowed.
    """

    function: Callable[[Array], tuple[float, Array, Array]]
    variables: Sequence[int] | None = None


class Result(NamedTuple):
    mean: Array  # the mode, if it has converged
    variance: Array
    covariance: Array | None  # None with local messages
    converged: bool
    disagreements: Array  # after each sweep: a factor's farthest mode, in standard deviations


def propagate(
    factors: Sequence[Factor],
    size: int,
    *,
    prior_mean: Any = 0.0,
    prior_variance: Any = 1.0,
    sweep: str = "serial",
    messages: str = "joint",
    damping: float = 1.0,
    tol: float = 1e-6,
    max_sweeps: int = 100,
    memory: float | str | None = None,
) -> Result:
    """Laplace's approximation to a Gaussian prior on `size` variables times the factors.

    Parameters
    ----------
    prior_mean, prior_variance : a number, or one for each variable
        With joint messages the variance may also be a covariance matrix.
    sweep : {"serial", "parallel"}
        Whether a factor sees the sites of this sweep, or only those of the last.
    messages : {"joint", "local"}
        `joint` keeps the covariance of all variables. `local` keeps one Gaussian for each, which
        scales to many variables; its mode is exact, and its variances are exact on a tree.
    damping : float
        The share of a new site that replaces the old, up to 1.
    tol : float
        It ends when every factor's own mode is within so many standard deviations of the mean.
        If that takes over `max_sweeps`, it warns and `converged` is False.
    """
    parallel = validation.check_choice(sweep, "sweep", ("serial", "parallel")) == "parallel"
    damping = 1.0 if damping == 1 else validation.check_fraction(damping, "damping")
    most, tol = (
        validation.check_count(max_sweeps, "max_sweeps"),
        validation.check_positive(tol, "tol"),
    )
    found, history = _run(
        factors, size, prior_mean, prior_variance, messages, memory, parallel, damping, tol, most
    )
    if not history[-1] <= tol:
        falling = len(history) < 3 or history[-1] < 0.9 * min(history[: len(history) // 2])
        advice = "raise max_sweeps" if falling else 'try damping=0.5, or sweep="serial"'
        warnings.warn(
            f"propagation did not converge in {most} sweeps: the mode of factor "
            f"{found.disagreements.argmax()} lies {history[-1]:.3g} standard deviations from the "
            f"mean, and tol is {tol:g}; {advice}",
            ConvergenceWarning,
            stacklevel=2,
        )
    return _result(found, history, tol)


def committee(
    factors: Sequence[Factor], size: int, *, prior_mean: Any = 0.0, prior_variance: Any = 1.0
) -> Result:
    """The Bayesian committee machine (Tresp, 2000): each factor fits alone against the prior.

    It is the first parallel sweep, and exact for Gaussian factors.
    """
    return _result(
        *_run(factors, size, prior_mean, prior_variance, "joint", None, True, 1.0, 0.0, 1), 0.0
    )


def _result(found: Sweep, history: list[float], tol: float) -> Result:
    covariance = found.belief.total.covariance() if isinstance(found.belief, Joint) else None
    return Result(found.mean, found.variance, covariance, history[-1] <= tol, np.array(history))


def _run(
    factors: Sequence[Factor],
    size: int,
    mean: Any,
    variance: Any,
    messages: str,
    memory: float | str | None,
    parallel: bool,
    damping: float,
    tol: float,
    most: int,
) -> tuple[Sweep, list[float]]:
    size = validation.check_count(size, "size")
    local = validation.check_choice(messages, "messages", ("joint", "local")) == "local"
    checked, history = [_Checked(*pair, size) for pair in enumerate(factors)], list[float]()
    if not checked:
        raise ValueError("there are no factors")
    with reserve(memory) as resources:
        entries = sum(each.size**2 for each in checked) + (0 if local else 4 * size**2)
        resources.require(8 * entries, "these sites", 'use fewer factors or messages="local"')
        prior = _prior(size, np.asarray(mean, float), np.asarray(variance, float), local)
        try:
            for found in islice(sweeps(checked, prior, parallel, damping), most):
                history.append(float(found.disagreements.max()))
                if history[-1] <= tol:
                    break
        except np.linalg.LinAlgError:
            raise ValueError(
                f"propagation broke down in sweep {len(history) + 1}: factors that are not convex "
                'left a precision that is not positive; try damping=0.5 and sweep="serial"'
            ) from None
    return found, history


def _prior(size: int, mean: Array, variance: Array, local: bool) -> Callable[[], Joint | Local]:
    shapes = [(), (size,)] + [(size, size)] * (not local)
    if mean.shape not in shapes[:2] or variance.shape not in shapes or not np.isfinite(mean).all():
        raise ValueError(f"prior_mean and prior_variance need one finite value, or {size}")
    spectrum = np.linalg.eigvalsh(variance) if variance.ndim == 2 else variance
    if not (np.all(np.isfinite(spectrum) & (spectrum > 0)) and np.allclose(variance, variance.T)):
        raise ValueError("prior_variance must be positive, or a positive definite matrix")
    mean = np.broadcast_to(mean, size)
    if local:
        return lambda: Local(np.ones(size) / variance, mean / variance)
    P = np.linalg.inv(variance) if variance.ndim == 2 else np.eye(size) / variance
    return lambda: Joint(Site(P.copy(), P @ mean))


class _Checked:
    """A user's factor, with errors that name it."""

    def __init__(self, index: int, factor: Factor, size: int) -> None:
        if not isinstance(factor, Factor):
            raise ValueError(f"factor {index} must be a mercer.propagation.Factor, not {factor!r}")
        self.index, self.function = index, factor.function
        self.variables: Variables = None if factor.variables is None else np.array(factor.variables)
        self.size = size if (chosen := self.variables) is None else chosen.size
        if chosen is not None and not (
            chosen.ndim == 1
            and chosen.dtype.kind in "iu"
            and 0 < np.unique(chosen[(chosen >= 0) & (chosen < size)]).size == chosen.size
        ):
            raise ValueError(f"factor {index}: variables must be distinct, from 0 to {size - 1}")

    def at(self, w: Array) -> tuple[float, Array, Array]:
        value, gradient, hessian = (np.array(part, float) for part in self.function(w.copy()))
        if (value.size, gradient.size, hessian.size) != (1, len(w), len(w) ** 2):
            raise ValueError(
                f"factor {self.index} must give a value, a gradient of shape ({len(w)},) and a "
                f"Hessian of shape ({len(w)}, {len(w)})"
            )
        finite = np.isfinite(value.sum() + gradient.sum() + hessian.sum())
        return value.item() if finite else np.inf, gradient.ravel(), hessian.reshape(len(w), -1)

    def match(self, cavity: Site, start: Array) -> tuple[Array, Site]:
        """Newton's method with backtracking. Curvature of the wrong sign counts by its size."""
        w, (value, gradient, hessian) = start, self.at(start)
        if value == np.inf:
            raise ValueError(f"factor {self.index} is not finite where it starts, at {start}")
        for _ in range(NEWTON_STEPS):
            rest, pull = cavity.at(w)
            unit = np.abs(hessian.diagonal()) + np.abs(cavity.P.diagonal())
            root = np.outer(unit, unit) ** -0.5
            values, vectors = np.linalg.eigh((hessian + cavity.P) * root)
            inverse = root * (vectors / np.maximum(np.abs(values), 1e-15) @ vectors.T)
            step = -inverse @ (gradient + pull)
            if (gain := -step @ (gradient + pull)) < 1e-20:
                break
            for length in 0.5 ** np.arange(40):
                there = self.at(w + length * step)
                rise = there[0] - value + length * step @ (pull + length * cavity.P @ step / 2)
                if rise <= 1e-12 * (abs(value) + abs(rest)) - 1e-4 * length * gain:
                    break
            else:
                break
            w, (value, gradient, hessian) = w + length * step, there
            if gain < 1e-12:
                break
        return w, Site.expanded(w, gradient, hessian)
