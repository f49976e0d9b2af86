"""Pass the progress of inference on to scikit-learn's callbacks and to standard error."""

import sys
import time
import warnings
from typing import Any

from sklearn.exceptions import ConvergenceWarning


class Reporter:
    """A `Report`. Each step of each stage is one subtask of the fit."""

    def __init__(self, estimator: Any, X: Any, y: Any) -> None:
        self.verbose, self.steps = estimator.verbose, 0
        self.arguments = {"estimator": estimator, "X": X, "y": y}
        self.context = estimator._init_callback_context(max_subtasks=None)
        self.context.call_on_fit_task_begin(**self.arguments)
        self.began = time.perf_counter()

    def __call__(self, stage: str, detail: str) -> bool:
        self.steps += 1
        if self.verbose:
            print(f"[{time.perf_counter() - self.began:7.2f} s] {stage}: {detail}", file=sys.stderr)
        step = self.context.subcontext(task_name=stage)
        step.call_on_fit_task_begin(**self.arguments)
        return bool(step.call_on_fit_task_end(**self.arguments))

    def finish(self) -> None:
        self.context.call_on_fit_task_end(**self.arguments, reconstruction_attributes={})


def warn_if_short(measure: str, reached: float, tol: float, stacklevel: int) -> None:
    if reached > tol:
        message = f"the solver stopped at a {measure} of {reached:.3g}, short of tol={tol:g}"
        warnings.warn(message, ConvergenceWarning, stacklevel=stacklevel + 1)
