"""Choose a series' seasons, variances and noise by the evidence."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.optimize import minimize, minimize_scalar

from mercer.arrays import Array
from mercer.inference.progress import Report
from mercer.inference.propagation.sites import Site
from mercer.inference.series.features import Design
from mercer.inference.series.posterior import Series, Timeline

MOST_TIMES, MOST_KNOTS, VARIANCE_STEPS = 100_000, 30, 12
# The evidence that a season must add: one of the calendar, and one that was searched for.
EXPECTED_GAIN, FOUND_GAIN, MOST_FOUND = 3.0, 8.0, 2
LEAST_CYCLES, LEAST_FOUND_CYCLES = 1.5, 3


def merged(t: Array, others: Array, y: Array) -> Timeline:
    """Beyond MOST_TIMES, neighbouring times are merged too."""
    times, place = np.unique(t, return_inverse=True)
    place //= -(-len(times) // MOST_TIMES)
    counts = np.bincount(place).astype(float)
    means = np.array([np.bincount(place, column) / counts for column in (t, *others.T, y)]).T
    scatter = float(np.sum((y - means[place, -1]) ** 2))
    return Timeline(means[:, 0], means[:, 1:-1], means[:, -1], counts, scatter)


def fit(data: Timeline, expected: Sequence[float], report: Report) -> Series:
    """`expected` are the periods to try before any other is searched for."""
    step = float(np.median(np.diff(data.t)))
    model = _tuned(data, Design(min(MOST_KNOTS, len(data.t) // 4 + 1), step, ()))
    trials = [each for each in sorted(expected) if 2.5 * step < each <= 1 / LEAST_CYCLES]
    for given in [*trials, *[None] * MOST_FOUND]:
        period = given or _strongest_period(model)
        if not period or report("seeking seasons", f"evidence {model.evidence:.1f}"):
            break
        design = model.design._replace(periods=(*model.design.periods, period))
        trial = _tuned(data, design)
        if trial.evidence > model.evidence + (
            EXPECTED_GAIN if given else FOUND_GAIN + np.log(len(data.t))
        ):
            model = trial
        elif not given:
            break
    return model


def _tuned(data: Timeline, design: Design) -> Series:
    """The noise's memory and its white share have two or three optima, so a grid comes first."""
    solve, shortest = solver(data, design), np.log(design.step / 2)

    def loss(logs: Array) -> float:
        return -solve(*np.exp(logs)).evidence

    starts = [
        np.array([shortest * share, white]) for share in (0.85, 0.5, 0.15) for white in (-3, 1)
    ]
    start = min(starts, key=loss)
    options = {"initial_simplex": start + np.eye(3, 2), "xatol": 0.3, "fatol": 0.3, "maxfev": 40}
    bounds = [(shortest, 1.0), (-12, 6)]
    return solve(
        *np.exp(minimize(loss, start, method="Nelder-Mead", bounds=bounds, options=options).x)
    )


def solver(data: Timeline, design: Design) -> Callable[[float, float], Series]:
    """Given the noise, the groups' variances follow by MacKay's updates."""
    groups = design.groups(data.t, data.others)
    group = np.repeat(np.arange(len(groups)), [each.shape[1] for each in groups])
    B, rows = np.asfortranarray(np.column_stack([*groups, data.y])), data.counts.sum()

    def solve(memory: float, white: float) -> Series:
        noise = data.noise(memory, white)
        gram, variances = B.T @ noise.solve(B), np.full(len(groups), 100 * (1 + white))
        flat = 1e4 * variances[0]
        for remaining in range(VARIANCE_STEPS, -1, -1):
            variances[0] = flat
            prior, own = variances[group], gram.diagonal()[:-1]
            site = Site(gram[:-1, :-1] + np.diag(1 / prior + 1e-11 * own), gram[-1, :-1])
            misfit = max(gram[-1, -1] - site.mean @ site.h, 0) + (data.scatter + 1e-9 * rows) / (
                white if data.scatter else 1 + white
            )
            scale = misfit / max(rows - 4, 1)
            if remaining:
                used = np.bincount(group, 1 - np.sum(site.whitener**2, axis=0) / prior)
                variances = (
                    np.bincount(group, site.mean**2) / (scale * np.maximum(used, 1e-9)) + 1e-9
                )
        volume = noise.log_determinant() + site.log_determinant() + np.log(prior).sum()
        volume += (rows - len(B)) * np.log(white) + rows * np.log(scale)
        found = float(variances[2]), float(scale), site.mean, site.covariance()
        return Series(data, design, float(memory), float(white), *found, float(-volume / 2))

    return solve


def _strongest_period(model: Series) -> float | None:
    """The peak of the residual's periodogram, relative to the power around it."""
    t, residual, step = model.data.t, model.residual(), max(model.design.step, 1e-6)
    size = 4 * (int(1 / step) + 1)
    power = np.abs(np.fft.rfft(np.bincount(np.round(t / step).astype(int), residual), size)) ** 2
    cycles, kept = np.fft.rfftfreq(size, step), np.exp(-step / model.memory)
    # A noise that was fitted without the season follows it, so only part of its colour counts.
    colour = (1 - kept**2) / (1 + kept**2 - 2 * kept * np.cos(2 * np.pi * cycles * step))
    power *= (cycles >= LEAST_FOUND_CYCLES) / np.sqrt(colour + model.white)
    if not power.any():
        return None
    peak = cycles[power.argmax()]
    found = minimize_scalar(
        lambda cycles: -abs(np.exp(2j * np.pi * cycles * t) @ residual),
        bounds=(peak - 0.25, peak + 0.25),
    )
    return float(1 / found.x)
