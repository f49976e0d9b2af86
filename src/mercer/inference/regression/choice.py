"""The solver that `auto` takes. No switch between two of them makes time or error jump."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from mercer.arrays import Array, Rows
from mercer.engine import device
from mercer.engine.resources import Resources
from mercer.inference.regression import corrected, exact, iterative, local
from mercer.inference.regression.posterior import Posterior, Problem, Settings

METHODS: dict[str, Any] = {"exact": exact, "iterative": iterative, "local": local}
EXACT_ROWS = 4096
ITERATIVE_ROWS = 60_000  # at 10 columns; a product costs about n^2 (columns + 30)
ROW_BYTES = 4000  # with less for the preconditioner, steps are many
# All of that reach is used where the farther half of the neighbours moves predictions by this
# share of their error. Where they move less, so would the exact mean.
FAR_PULL, LEAST_SHARE = 0.3, 1 / 3
FADING, LEAST_SOLVED = 1.5, 2000  # beyond the reach, the rows solved fall by this power of n

Solver = Callable[[Problem, Settings], Posterior]


def by_size(method: str, X: Rows, copies: int, resources: Resources) -> str:
    """The method for these distinct rows, when `copies` models share the budget."""
    n = X.shape[0]
    needs = {"exact": copies * exact.memory_needed(n), "iterative": iterative.memory_needed(n)}
    needs["local"] = copies * local.memory_needed(X)
    fitting = [name for name in METHODS if needs[name] <= resources.memory]
    if method == "auto":
        method = "iterative" if n <= _reach(X, resources) else "local"
        method = "exact" if n <= EXACT_ROWS and "exact" in fitting else method
    advice = f'use method="{fitting[0]}"' if fitting else 'use GPRegressor(method="sparse")'
    resources.require(needs[method], f'method="{method}" on {n:,} rows', advice)
    return method


def outgrows(X: Rows, copies: int, resources: Resources) -> bool:
    """Whether the budget is too small for `auto` to keep every row."""
    large = X.shape[0] > max(_reach(X, resources), EXACT_ROWS)
    return large and copies * local.memory_needed(X) > resources.memory


def by_kernel(
    given: str, method: str, problems: list[Problem], resources: Resources
) -> tuple[str, Solver]:
    """The last word on the `method` that the size gave, once the kernels are learned."""
    if given != "auto" or method == "exact":
        return method, METHODS[method].fit
    n, reach = len(problems[0].data), _reach(problems[0].data.X, resources)
    if all(_nearly_exact(each, resources) for each in problems):
        return "local", local.fit
    least = min(max(LEAST_SHARE * _quick(problems[0].data.X), EXACT_ROWS), reach)
    if n > least and (n <= reach or _solved(reach, n)):
        pull = max(_far_pull(each, resources) for each in problems)
        reach = float(np.clip(reach * pull / FAR_PULL, least, reach))
    if n <= reach:
        return "iterative", iterative.fit
    rows = _solved(reach, n)
    return "local", partial(corrected.fit, rows) if rows else local.fit


def going_on(
    given: str, X: Rows, earlier: list[Posterior], resources: Resources
) -> tuple[str, Callable[..., Posterior]]:
    """For rows added to these posteriors. The solver takes one as its third argument."""
    first = earlier[0]
    near = isinstance(first, local.LocalPosterior)
    near = near and not isinstance(first, iterative.IterativePosterior)
    method = by_size("local" if given == "auto" and near else given, X, len(earlier), resources)
    solved = isinstance(first, corrected.CorrectedPosterior | iterative.IterativePosterior)
    if given == "auto" and method == "local" and solved:
        return method, corrected.extend
    return method, METHODS[method].fit


def _reach(X: Rows, resources: Resources) -> float:
    return min(_quick(X), resources.memory / ROW_BYTES)


def _quick(X: Rows) -> float:
    """The most rows of this width that `iterative` solves in good time."""
    width = X.size / X.shape[0]  # stored entries in a row
    speed = remote.reach if (remote := device.current()) else 1
    return ITERATIVE_ROWS * speed * (40 / (width + 30)) ** 0.5


def _solved(reach: float, n: int) -> int:
    """How many of n rows to solve exactly. Some stay out of it, to calibrate on."""
    rows = int(min(reach * (reach / n) ** FADING, n - min(local.CALIBRATING_ROWS, n / 8)))
    return rows if rows >= LEAST_SOLVED else 0


def _far_pull(problem: Problem, resources: Resources) -> float:
    half, whole = _errors(problem, resources)
    return float(np.linalg.norm(half - whole) / (np.linalg.norm(whole) + 1e-300))


def _nearly_exact(problem: Problem, resources: Resources) -> bool:
    """Whether neighbours alone predict more finely than the iterative solver could."""
    resolved = iterative.FINEST**2 * problem.data.variance()
    if np.any(problem.noise > resolved):
        return False
    return bool(np.all(np.mean(_errors(problem, resources)[1] ** 2, axis=0) <= resolved))


def _errors(problem: Problem, resources: Resources) -> Array:
    """At some rows left out, from half of the most neighbours and from all: (2, rows, targets)."""
    rows = local.last_rows(len(problem.data), local.CHOOSING_ROWS)
    errors, _ = local.Neighbourhoods(problem).leave_out(rows, local.COUNTS[-2:], resources)
    return errors.swapaxes(0, 1)
