"""What the estimators that run Markov chains share."""

import warnings
from typing import Any

from sklearn.exceptions import ConvergenceWarning

from mercer.engine.resources import Resources
from mercer.estimators import validation
from mercer.inference.progress import Report
from mercer.inference.sampling.chains import SOUND_R_HAT, SOUND_SIZE, Run, Schedule

LEAST_SWEEPS = 8


def check_schedule(estimator: Any, resources: Resources, report: Report) -> Schedule:
    most = validation.check_count(estimator.max_sweeps, "max_sweeps")
    if most < LEAST_SWEEPS:
        raise ValueError(f"max_sweeps must be at least {LEAST_SWEEPS}, not {most}")
    chains = validation.check_count(estimator.n_chains, "n_chains")
    return Schedule(chains, most, validation.check_seed(estimator.random_state), resources, report)


def limit(count: int, most: int, things: str, instead: str) -> None:
    if count > most:
        raise ValueError(f"the sampler takes at most {most:,} {things}, not {count:,}: {instead}")


def record(estimator: Any, run: Run) -> None:
    estimator.r_hat_, estimator.effective_size_ = run.r_hat, run.effective_size
    estimator.n_sweeps_ = run.sweeps
    if not run.sound:
        warnings.warn(
            f"after {run.sweeps} sweeps the chains have R-hat {run.r_hat:.2f} and an effective "
            f"sample size of {run.effective_size:.0f}, short of {SOUND_R_HAT} and {SOUND_SIZE}: "
            "raise max_sweeps",
            ConvergenceWarning,
            stacklevel=4,
        )
