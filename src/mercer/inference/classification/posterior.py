"""What every classification method takes and returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mercer.arrays import Array, Rows
from mercer.engine.resources import Resources
from mercer.inference.classification.labelled import Labelled
from mercer.inference.progress import Report
from mercer.kernels import Kernel
from mercer.likelihoods import softmax
from mercer.likelihoods.links import LINKS


class Options(NamedTuple):
    """The estimator's arguments, checked. `GPClassifier` describes them."""

    kernel: Kernel | None
    mean: Array | None
    optimize: bool
    method: str
    link: str
    form: str
    class_covariance: Any
    n_inducing: int
    inducing: Any
    nystroem: bool
    tol: float
    names: Sequence[str] | None  # of the columns
    seed: int
    sweep: str
    calibrate: bool = False  # whether rows left out may sharpen a dense model


class Task(NamedTuple):
    data: Labelled
    mean: Array  # of the prior, (latents,)
    options: Options
    resources: Resources
    report: Report


@dataclass(frozen=True)
class ClassPosterior:
    """A record of arrays. Its fields are all that a model file stores; the rest is cached."""

    kernel: Kernel
    mean: Array  # of the prior, (latents,)

    def evidence(self, resources: Resources) -> float:
        raise NotImplementedError

    def latent(self, X: Rows, resources: Resources) -> Array:
        """The latent functions' means, (m, latents)."""
        raise NotImplementedError

    def variance(self, X: Rows, resources: Resources) -> Array:
        """Their variances, (m, latents), or their covariance in each row."""
        raise NotImplementedError

    def probabilities(self, X: Rows, resources: Resources) -> Array:
        return softmax.average(self.latent(X, resources), self.variance(X, resources), resources)


def prior_mean(totals: Array, options: Options) -> Array:
    """That which gives the classes' frequencies, unless nothing is to be learned."""
    if options.mean is not None or not options.optimize:
        return (
            np.zeros(1 if len(totals) == 2 else len(totals))
            if options.mean is None
            else options.mean
        )
    if len(totals) == 2:
        shares = np.clip(totals[1:] / totals.sum(), 1e-12, 1 - 1e-12)
        return LINKS[options.link].inverse(shares)
    return np.log(totals) - np.log(totals).mean()
