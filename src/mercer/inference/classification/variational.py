"""The dense variational multinomial logit model (Chai, 2012), and Laplace's for two classes."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mercer.arrays import Array, Rows
from mercer.engine.matrix import KernelMatrix
from mercer.engine.queries import FittedRows
from mercer.engine.resources import SERIAL, Resources
from mercer.inference.classification import laplace
from mercer.inference.classification.ascent import Ascent, State
from mercer.inference.classification.forms import FORMS, Dense, Full, single_error
from mercer.inference.classification.labelled import Labelled
from mercer.inference.classification.learning import Fit, Search
from mercer.inference.classification.pairs import THREADED_ROWS, Block
from mercer.inference.classification.posterior import ClassPosterior, Task
from mercer.kernels import Kernel
from mercer.likelihoods import softmax
from mercer.likelihoods.links import LINKS
from mercer.linalg.cholesky import diagonal

CALIBRATING_ROWS = 300
CLASS_SPREAD = 0.5  # of the prior on the entries of the class covariance's factor


@dataclass(frozen=True)
class DenseClasses(ClassPosterior):
    log_evidence: float
    data: Labelled
    coefficients: Array  # (n, latents)
    sites: Array
    form: str
    class_covariance: Array | None
    link: str
    temperature: float = 1.0  # divides the mean, for probabilities

    def covariance(self, resources: Resources) -> Dense:
        """In float64. It is too large for a model file, and quick to compute again."""
        if "_covariance" not in vars(self):
            need = memory_needed(len(self.data), self.data.latents, self.form)
            resources.require(need, "this model", "fit it again")
            K = KernelMatrix(self.kernel, self.data.X, resources=resources).dense()
            vars(self)["_covariance"] = _form(
                self.form, K, self.sites, resources, self.class_covariance
            )
        return vars(self)["_covariance"]

    @cached_property
    def fitted(self) -> FittedRows:
        return FittedRows(self.kernel, self.data.X)

    def evidence(self, resources: Resources) -> float:
        return self.log_evidence

    def latent(self, X: Rows, resources: Resources) -> Array:
        latent = self.fitted.sums(X, self.coefficients, resources)
        between = self.class_covariance
        return self.mean + (latent if between is None else latent @ between)

    def variance(self, X: Rows, resources: Resources) -> Array:
        form = self.covariance(resources)

        def predict(matrix: KernelMatrix) -> Array:
            return form.predict(matrix.dense(), matrix.diagonal())

        return self.fitted.over(predict, X, resources, self.sites.size)

    def probabilities(self, X: Rows, resources: Resources) -> Array:
        mean, variance = self.latent(X, resources) / self.temperature, self.variance(X, resources)
        if self.link == "logit":
            return softmax.average(mean, variance, resources)
        return LINKS[self.link].both(mean, variance)


def memory_needed(rows: int, latents: int, form: str) -> int:
    """For two sweeps' factors, since a sweep may be undone."""
    matrices = {"factorised": 2 * latents, "coupled": 5 * latents, "full": 4 * latents**2}[form]
    return 8 * rows**2 * (matrices + 3)


def _form(name: str, K: Array, sites: Array, resources: Resources, between: Array | None) -> Dense:
    with resources.threaded_blas(len(K) if sites.shape[1] == 1 else 0):
        return FORMS[name](K, sites, resources, *([] if between is None else [between]))


class Solver:
    """Solves one kernel after another, each from the last one's sites."""

    def __init__(self, task: Task) -> None:
        self.task = task
        self.state: State | None = None

    def solve(self, kernel: Kernel, between: Array | None, ascent: Ascent) -> State:
        data, form, resources = self.task.data, self.task.options.form, self.task.resources
        prior = kernel.diagonal(data.X)
        # The other forms lose their digits in float32.
        rough = form == "factorised" and ascent.tolerance > 0.15
        error = single_error(prior, data.weight, 0) * rough
        resources = resources if len(data) >= THREADED_ROWS else SERIAL
        K = KernelMatrix(kernel, data.X, None, resources, error, compiled=True).dense()
        self.state = ascent.run(
            lambda sites: _form(form, K, sites, resources, between),
            prior,
            form == "full",
            self.state,
        )
        return self.state


def fit(task: Task, kernel: Kernel, start: tuple[Search, Fit] | None) -> DenseClasses:
    """With a `start`, learning goes on from there on the bound itself."""
    data, options, solver = task.data, task.options, Solver(task)
    learn_classes = isinstance(options.class_covariance, str)
    between = None if learn_classes else options.class_covariance
    if start is not None:
        search, first = start
        count = data.classes * (data.classes + 1) // 2 * learn_classes
        space = replace(first.space, extra=count, extra_spread=CLASS_SPREAD)

        def evidence(position: Array) -> tuple[float, Array]:
            kernel, root = space.at(position), _class_root(position, data.classes, learn_classes)
            state = solver.solve(
                kernel, between if root is None else root @ root.T, Ascent.learning(task)
            )
            form: Any = state.form
            matrix = KernelMatrix(kernel, data.X, resources=task.resources)
            gradient = space.gather(matrix.adjoint(form.adjoint(state.x, task.resources)))
            if root is not None:
                gradient = np.append(gradient, _class_gradient(form, state.x, root))
            return state.value, gradient

        found = search.finish(first, space, evidence, len(data))
        kernel, root = found.kernel, _class_root(found.position, data.classes, learn_classes)
        between = between if root is None else root @ root.T
    state = solver.solve(kernel, between, Ascent.solving(task))
    form, temperature = state.form, _temperature(task, state) if options.calibrate else 1.0
    posterior = DenseClasses(
        kernel,
        task.mean,
        state.value,
        data,
        state.x,
        form.sites,
        options.form,
        between,
        "logit",
        temperature,
    )
    if isinstance(form, Dense) and form.K.dtype == float:
        vars(posterior)["_covariance"] = form
    return posterior


def _temperature(task: Task, state: State) -> float:
    """Under 1 if rows left out are right more often than the factorised form claims.

    With few rows for many columns or classes, the posterior is far too timid. A row is left out
    by removing its site.
    """
    rows = slice(CALIBRATING_ROWS)
    data, variance = task.data[rows], state.form.variances[rows]
    if data.is_repeated():
        return 1.0
    variance = variance / np.maximum(1 - variance * state.form.sites[rows], 1e-6)
    mean = task.mean + state.latent[rows] - variance * state.x[rows]
    p = softmax.average(mean, variance)
    sure, right = p.max(axis=1), p.argmax(axis=1) == data.label
    chance = np.sqrt(data.weight**2 @ (sure * (1 - sure)))
    if data.weight @ (right - sure) <= 2 * chance:
        return 1.0
    best, score = 1.0, data.total(np.log(p + 1e-300))
    for temperature in 0.8 ** np.arange(1, 9):
        p = softmax.average(mean / temperature, variance, task.resources)
        if (new := data.total(np.log(p + 1e-300))) < score + 0.5:
            break
        best, score = float(temperature), new
    return best


def _class_root(position: Array, classes: int, learned: bool) -> Array | None:
    """The class covariance's Cholesky factor: the last coordinates, with logs on its diagonal."""
    if not learned:
        return None
    root, lower = np.zeros((classes, classes)), np.tril_indices(classes)
    root[lower] = position[-len(lower[0]) :]
    diagonal(root)[:] = np.exp(root.diagonal())
    return root


def _class_gradient(form: Full, alpha: Array, root: Array) -> Array:
    gradient = 2 * form.class_adjoint(alpha) @ root
    diagonal(gradient)[:] *= root.diagonal()
    return gradient[np.tril_indices(len(root))]


def fit_laplace(task: Task, kernel: Kernel, start: tuple[Search, Fit] | None) -> DenseClasses:
    data, link, resources = task.data, task.options.link, task.resources
    block = Block(data, task.mean[0], 1.0)
    if start is not None:
        kernel = start[0].climb(start[1], [block], 0.05).kernel
    task.report("finding the mode", f"{len(data):,} rows")
    K = KernelMatrix(kernel, data.X, resources=resources).dense()
    with resources.threaded_blas(len(K)):
        tol = task.options.tol * 1e-4
        mode = laplace.find_mode(K, data, block.mean, LINKS[link], tol, block.last)
    alpha, sites = mode.alpha[:, None], mode.root[:, None] ** 2
    return DenseClasses(
        kernel, task.mean, mode.evidence, data, alpha, sites, "factorised", None, link
    )
