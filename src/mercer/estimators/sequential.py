"""A kernel classifier that keeps learning."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.special import softmax
from sklearn.callback import with_callbacks

from mercer.arrays import Array, Rows, dense, is_dense, spans
from mercer.engine.resources import Resources, reserve
from mercer.estimators import labels, validation
from mercer.estimators.margins import MarginClassifier, check_graph
from mercer.estimators.reporting import Reporter, warn_if_short
from mercer.inference.distinct import Distinct
from mercer.inference.progress import Report, silent
from mercer.inference.stream import averaged, published, record
from mercer.inference.stream.belief import Examples, Margin
from mercer.kernels import RBF, Kernel

METHODS = ("averaged", "exact", "approximate")
DENSE_COLUMNS = 512
BETA = 0.05


class SequentialMED(labels.PartlyLabelled, MarginClassifier):
    """Maximum entropy discrimination on a stream (Hou and Hero, 2018), each class against the rest.

    Each batch solves a problem like an SVM's, with the last posterior as its prior. Rows with no
    label help through the graph of their batch's nearest neighbours.

    Parameters
    ----------
    kernel : Kernel or str, default=None
        RBF by default. Numbers that are left out come from the rows, and follow them as they come.
    C : float, default=3
        The cost of a row's loss. It must exceed 1.
    method : {"averaged", "exact", "approximate"}, default="averaged"
        `averaged` suits any stream, in constant time and memory. The others are the paper's exact
        recursion and its approximate kernel.
    n_landmarks : int, default=2000
        The most rows that `averaged` expands its functions on.
    beta : float, default=None
        The graph's weight. By default only batches that lack labels get a graph.
    n_neighbors, heat, unlabeled
        As in `LaplacianSVC`.
    tol, memory, n_jobs, random_state, verbose
        As in `SVC`.

    Attributes
    ----------
    classes_ : the labels so far, in order.
    kernel_ : the kernel with every number filled in.
    method_ : the method that runs.
    n_samples_seen_ : the rows so far.
    n_iter_ : the batches so far.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> X, y = load_digits(return_X_y=True)
    >>> model = SequentialMED()
    >>> for start in range(0, 1500, 100):
    ...     model = model.partial_fit(X[start : start + 100], y[start : start + 100])
    >>> model.score(X[1500:], y[1500:]) > 0.9
    True
    """

    model_: record.Stream
    arrivals_: Array  # the classes in the order of their first rows

    def __init__(
        self,
        kernel: Kernel | str | None = None,
        *,
        C: float = 3.0,
        method: str = "averaged",
        n_landmarks: int = 2000,
        beta: float | None = None,
        n_neighbors: int = 6,
        heat: float | None = None,
        unlabeled: Any = None,
        tol: float = 1e-3,
        memory: float | str | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.kernel = kernel
        self.C = C
        self.method = method
        self.n_landmarks = n_landmarks
        self.beta = beta
        self.n_neighbors = n_neighbors
        self.heat = heat
        self.unlabeled = unlabeled
        self.tol = tol
        self.memory = memory
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @with_callbacks
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Start anew, with X, (n, d), and y, (n,), as the first batch."""
        self.__dict__.pop("model_", None)
        report = Reporter(self, X, y)
        self._learn(X, y, None, sample_weight, report)
        if len(self.arrivals_) == 0:
            del self.model_
            raise ValueError("y has no label; only partial_fit can begin without one")
        report.finish()
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn from one more batch, of any size. None or NaN in y is no label.

        `classes` may name classes ahead of their rows. A batch that is refused changes nothing.
        """
        self._learn(X, y, classes, sample_weight, silent)
        return self

    def decision_function(self, X: Any) -> Array:
        """For two classes the second's margin, (m,); else each class's, (m, n_classes)."""
        scores = self._scores(X)
        return (scores[:, 1] - scores[:, 0]) / 2 if scores.shape[1] == 2 else scores

    def predict_proba(self, X: Any) -> Array:
        """Each class's probability, (m, n_classes)."""
        scores = self._scores(X)
        return softmax(self.model_.calibration.slope * scores, axis=1)

    def _scores(self, X: Any) -> Array:
        found = super().decision_function(X)
        if found.shape[1] == 0:
            raise ValueError("the model has seen no label yet")
        scores = np.full((len(found), len(self.classes_)), found.min(axis=1, keepdims=True) - 1e3)
        scores[:, np.searchsorted(self.classes_, self.arrivals_)] = found
        return scores

    def _learn(self, X: Any, y: Any, declared: Any, sample_weight: Any, report: Report) -> None:
        first = not hasattr(self, "model_")
        rows = validation.check_rows(self, X, reset=first)
        names, label = labels.check_partial_labels(y, rows.shape[0], self.unlabeled)
        weight = validation.check_weights(sample_weight, len(label))
        arrivals = names[:0] if first else self.arrivals_
        arrivals, label = _numbered(arrivals, names, np.where(weight > 0, label, -1))
        classes = labels.joined_classes(arrivals, names[:0] if first else self.classes_)
        if declared is not None:
            declared = labels.check_partial_labels(declared, len(declared), self.unlabeled)[0]
            classes = labels.joined_classes(classes, declared)
        labels.limit_classes(len(classes))
        with reserve(self.memory, self.n_jobs) as resources:
            options = self._options(first, resources)
            batch = Examples(self._in_form(rows, first, resources), label, np.array(weight))
            size = record.BLOCK if options.method == "averaged" else len(label)
            if options.method == "averaged" and (first or len(label) > size):
                data = Distinct.of(*batch, options.seed)
                batch = Examples(batch.X[data.rows], data.label, data.weight)
            elif not weight.all():
                batch = batch.take(np.flatnonzero(weight))
            model = record.start(batch, len(arrivals), options) if first else self.model_
            learn = averaged.learn if options.method == "averaged" else published.learn
            gap, blocks = 0.0, spans(len(batch.label), size)
            for block in blocks:
                part = batch.take(block)
                model = learn(model.counting(part, len(arrivals)), part, options)
                gap = max(gap, model.gap)
                if report("learning", f"{block.stop:,} of {len(batch.label):,} rows"):
                    break
        if first:
            self.method_, self.seed_ = options.method, options.seed
            self.target_name_, self.n_iter_, self.n_samples_seen_ = validation.target_name(y), 0, 0
        self.model_, self.arrivals_, self.classes_ = model, arrivals, np.sort(classes)
        self.n_iter_, self.n_samples_seen_ = self.n_iter_ + 1, self.n_samples_seen_ + len(label)
        warn_if_short("gap", gap, options.margin.tol, stacklevel=3)

    def _in_form(self, rows: Rows, first: bool, resources: Resources) -> Rows:
        """Dense or sparse, as the first batch settled."""
        if first:
            return dense(rows) if rows.shape[1] <= DENSE_COLUMNS and rows.shape[0] < 10**5 else rows
        return dense(rows) if is_dense(self.model_.belief.X) else sparse.csr_array(rows)

    def _options(self, first: bool, resources: Resources) -> record.Options:
        method = validation.check_choice(self.method, "method", METHODS)
        if not first and method != self.method_:
            raise ValueError(f"this stream began with method={self.method_!r}; fit starts anew")
        if (C := validation.check_positive(self.C, "C")) <= 1:
            raise ValueError(f"C must exceed 1, or MED learns nothing; it is {C:g}")
        count = validation.check_count(self.n_landmarks, "n_landmarks")
        if method == "averaged":
            resources.require(4 * count**2, f"n_landmarks={count:,}", "lower n_landmarks")
        return record.Options(
            validation.check_kernel(self.kernel, RBF()),
            method,
            Margin(
                C, validation.check_fraction(self.tol, "tol"), 1.0 if method == "averaged" else None
            ),
            check_graph(self, BETA, level=method == "averaged"),
            self.beta is not None,
            count,
            self._names(),
            validation.check_seed(self.random_state) if first else self.seed_,
            resources,
        )


def _numbered(arrivals: Array, names: Array, label: Array) -> tuple[Array, Array]:
    """The classes as they have arrived, and each row's number among those."""
    arrivals = labels.joined_classes(arrivals, names[np.unique(label[label >= 0])])
    places = {name: place for place, name in enumerate(arrivals.tolist())}
    return arrivals, np.array([*(places.get(name, -1) for name in names.tolist()), -1])[label]
