"""What the latent variable models share."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.callback import CallbackSupportMixin

from mercer.arrays import Array
from mercer.engine.resources import Resources, reserve
from mercer.estimators import validation
from mercer.inference.latent.ascent import EXACT_ROWS, Effort, usual_inducing
from mercer.inference.latent.embedding import Embedding
from mercer.inference.progress import Report
from mercer.kernels import Kernel


class LatentModel(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Holds a `model_` of rows that may have gaps, and their `embedding_`."""

    n_components: int
    embedding_: Array

    def _begin(self, X: Any) -> tuple[Array, int]:
        self.__dict__.pop("model_", None)  # a fit that fails leaves no stale model
        Y = validation.check_dense_rows(self, X, reset=True, gaps=True)
        return Y, validation.check_count(self.n_components, "n_components")

    def _rows(self, X: Any) -> Array:
        return validation.check_dense_rows(self, X, reset=False, gaps=True)

    @property
    def _n_features_out(self) -> int:
        return self.embedding_.shape[1]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags


class ProcessModel(CallbackSupportMixin, LatentModel):
    """One whose map from latents to rows is a Gaussian process."""

    model_: Embedding
    _most_inducing = 500
    n_inducing: int | None
    tol: float
    max_iter: int
    memory: float | str | None
    n_jobs: int | None
    device: str | None = None
    random_state: Any

    def transform(self, X: Any) -> Array:
        """The latent that best explains each row, from the cells that it has."""
        Y = self._rows(X)
        with reserve(self.memory, self.n_jobs, self.device) as resources:
            return self.model_.encode(Y, resources)

    def inverse_transform(self, X: Any, return_std: bool = False, latent: bool = False) -> Any:
        """The mean row at each latent, and the std of a new one; `latent` leaves out the noise."""
        points, model = validation.check_projections(self, X), self.model_
        with reserve(self.memory, self.n_jobs, self.device) as resources:
            mean = model.mean(points, resources)
            if not return_std:
                return mean
            variance = model.variance(points, resources) + (not latent) * model.decoder.noise
        return mean, model.units.sizes(np.sqrt(variance))

    def fill(self, X: Any, return_std: bool = False) -> Any:
        """X with its gaps filled, and the standard deviation of each cell: 0 where it was known."""
        filled = self._rows(X).copy()
        std, rows = np.zeros(filled.shape), np.flatnonzero(np.isnan(filled).any(axis=1))
        if len(rows):
            gaps = np.isnan(Y := filled[rows])
            with reserve(self.memory, self.n_jobs, self.device) as resources:
                mean, spread = self.model_.fill(Y, resources)
            filled[rows], std[rows] = np.where(gaps, mean, Y), gaps * spread
        return (filled, std) if return_std else filled

    @property
    def kernel_(self) -> Kernel:
        return self.model_.decoder.kernel

    @property
    def noise_(self) -> Array:
        return self.model_.decoder.noise * self.model_.units.spread**2

    def _effort(self, method: str, rows: int, resources: Resources, report: Report) -> Effort:
        count = usual_inducing(rows, self.n_components, self._most_inducing)
        if self.n_inducing is not None:
            count = validation.check_count(self.n_inducing, "n_inducing")
        exact = method != "sparse" and (
            method != "auto" or (rows <= EXACT_ROWS and self.n_inducing is None)
        )
        if exact:
            resources.require(
                80 * rows**2, f"the exact model of {rows:,} rows", 'use method="sparse"'
            )
        else:
            resources.require(
                160 * min(count, rows) ** 2, f"{count:,} inducing inputs", "lower n_inducing"
            )
        return Effort(
            count,
            exact,
            validation.check_fraction(self.tol, "tol"),
            validation.check_count(self.max_iter, "max_iter"),
            validation.check_seed(self.random_state),
            resources,
            report,
        )


def check_standardize(value: Any) -> bool | None:
    if value not in (None, True, False):
        raise ValueError(f"standardize must be None, True or False, not {value!r}")
    return None if value is None else bool(value)
