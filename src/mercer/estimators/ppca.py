"""Probabilistic principal component analysis."""

from typing import Any, Self

import numpy as np

from mercer.arrays import Array
from mercer.engine.resources import reserve
from mercer.estimators import validation
from mercer.estimators.latent import LatentModel, check_standardize
from mercer.inference.latent import ppca


class PPCA(LatentModel):
    """Principal components with a noise model: a density for rows, which may have gaps (NaN).

    Parameters
    ----------
    n_components : int, default=2
    dual : bool, default=False
        Integrate out the weights and not the latents. That is the GPLVM with a linear kernel.
    standardize : bool, default=None
        Whether each column is divided by its spread. By default unless many share a unit.
    memory : int or str, default=None
        The budget for making sparse rows dense.

    Attributes
    ----------
    embedding_ : the training rows' latents, (n, n_components).
    components_ : what one unit of each latent adds to a row, (n_components, d).
    mean_, noise_ : each column's mean, and its noise variance.
    method_ : "closed", or with gaps "em".
    n_iter_ : the steps of EM.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> X = load_wine().data
    >>> PPCA(5).fit(X).score(X) > PPCA(1).fit(X).score(X)
    True
    """

    model_: ppca.LinearMap

    def __init__(
        self,
        n_components: int = 2,
        *,
        dual: bool = False,
        standardize: bool | None = None,
        memory: float | str | None = None,
    ) -> None:
        self.n_components = n_components
        self.dual = dual
        self.standardize = standardize
        self.memory = memory

    def fit(self, X: Any, y: Any = None) -> Self:
        Y, count = self._begin(X)
        if count > Y.shape[1]:
            raise ValueError(
                f"{count} components need as many columns, not n_features={Y.shape[1]}"
            )
        standardize = check_standardize(self.standardize)
        with reserve(self.memory) as resources:
            found = ppca.fit_raw(Y, standardize, count, bool(self.dual), resources)
            self.units_, self.model_, self.n_iter_ = found
            with resources.threaded_blas(Y.size // 5000):
                self.embedding_ = ppca.project(Y, self.units_, self.model_)
        self.method_ = "em" if self.n_iter_ > 1 else "closed"
        return self

    def transform(self, X: Any) -> Array:
        """Each row's posterior mean latent."""
        return ppca.project(self._rows(X), self.units_, self.model_)

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        return self.fit(X).embedding_.copy()

    def inverse_transform(self, X: Any, return_std: bool = False) -> Any:
        """The mean row at each latent, and the standard deviation of a row about it."""
        mean = validation.check_projections(self, X) @ self.components_ + self.mean_
        return (mean, np.sqrt(self.noise_) + 0 * mean) if return_std else mean

    def fill(self, X: Any) -> Array:
        """X with each gap at its mean given the rest of its row."""
        Y = self._rows(X)
        return np.where(
            np.isnan(Y), self.units_.undo(self.model_.completed(self.units_.apply(Y))), Y
        )

    def score_samples(self, X: Any) -> Array:
        """The log density of each row's cells, in the data's units, without constant columns."""
        Y, spread = self._rows(X), self.units_.spread
        found = np.concatenate([*map(self.model_.log_density, self.units_.batches(Y))])
        return found - np.sum(
            np.broadcast_to(np.log(spread + (spread == 0)), Y.shape), axis=1, where=~np.isnan(Y)
        )

    def score(self, X: Any, y: Any = None) -> float:
        """The mean log density."""
        return float(self.score_samples(X).mean())

    @property
    def components_(self) -> Array:
        return self.units_.sizes(self.model_.W / self.model_.stretch[:, None])

    @property
    def mean_(self) -> Array:
        return self.units_.undo(self.model_.offset)

    @property
    def noise_(self) -> Array:
        return self.model_.noise * self.units_.spread**2
