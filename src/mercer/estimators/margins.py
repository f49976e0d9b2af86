"""What the classifiers by margins share."""

from typing import Any

from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.callback import CallbackSupportMixin

from mercer.arrays import Array
from mercer.engine.resources import Resources, reserve
from mercer.estimators import validation
from mercer.inference.margin.dual import Settings
from mercer.inference.margin.graph import Graph
from mercer.inference.progress import Report
from mercer.kernels import Kernel


class MarginClassifier(CallbackSupportMixin, ClassifierMixin, BaseEstimator):
    """Holds a `model_` with a `kernel` and `scores`."""

    model_: Any
    classes_: Array
    memory: float | str | None
    n_jobs: int | None
    device: str | None = None

    def decision_function(self, X: Any) -> Array:
        """For two classes the second's margin, (m,); else a score for each, (m, n_classes)."""
        X = validation.check_queries(self, X)
        with reserve(self.memory, self.n_jobs, self.device) as resources:
            return self.model_.scores(X, resources)

    def predict(self, X: Any) -> Array:
        """The class with the best score."""
        scores = self.decision_function(X)
        return self.classes_[
            (scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)
        ]

    @property
    def kernel_(self) -> Kernel:
        return self.model_.kernel

    def _names(self) -> Any:
        return getattr(self, "feature_names_in_", None)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def check_solver(estimator: Any, resources: Resources, report: Report) -> Settings:
    most = estimator.max_iter
    most = None if most is None else validation.check_count(most, "max_iter")
    return Settings(validation.check_fraction(estimator.tol, "tol"), most, resources, report)


def check_graph(estimator: Any, beta: float, level: bool = True) -> Graph:
    """`beta` stands in for one that is left out."""
    if estimator.beta is not None:
        beta = estimator.beta != 0 and validation.check_positive(estimator.beta, "beta")
    heat = None if estimator.heat is None else validation.check_positive(estimator.heat, "heat")
    return Graph(
        float(beta), validation.check_count(estimator.n_neighbors, "n_neighbors"), heat, level
    )
