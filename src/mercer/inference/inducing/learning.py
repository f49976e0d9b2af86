"""Learn the kernel, the noise and the inducing inputs on the bound.

The numbers settle first, on a few rows. Adam's steps on changing samples then carry the inputs
far, across ground where L-BFGS crawls. L-BFGS on all rows finishes.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import cycle, islice

import numpy as np

from mercer.arrays import Array, is_dense
from mercer.inference.inducing import bound
from mercer.inference.inducing.basis import Basis
from mercer.inference.inducing.bound import Gaussian
from mercer.inference.progress import Report
from mercer.inference.regression.learning import Request
from mercer.inference.sources import Source
from mercer.inference.space import KernelSpace
from mercer.kernels import Radial
from mercer.linalg import lbfgs

FIRST_ROWS, FIRST_STEPS = 4000, 15
SAMPLES, SAMPLE_ROWS, ADAM_STEPS = 6, 12_000, 60
NUMBER_RATE, INPUT_RATE = 0.1, 0.03
LAST_STEPS, LEAST_RISE = 15, 5e-4  # nats for a row

# Given the model so far, a number of rows, a seed, and how many rows each is to stand for.
Sampler = Callable[[Gaussian, int, int, float], Source]


@dataclass(frozen=True)
class Space:
    """The kernel's coordinates, the log noise, and then how far each inducing input has moved."""

    request: Request
    start: Gaussian
    inputs: bool

    @cached_property
    def kernels(self) -> KernelSpace:
        return KernelSpace(self.start.basis.kernel, extra=1)

    @cached_property
    def unit(self) -> Array:
        """An input moves in length scales, or in its column's spread."""
        kernel, Z, _ = self.start.basis
        spread = Z.std(axis=0) * Z.shape[1] ** 0.5
        radial = isinstance(kernel, Radial) and kernel.columns is None
        return np.minimum(kernel.get_params()["lengthscale"], 10 * spread) if radial else spread

    def filled(self, number: float, input: float) -> Array:
        counts = len(self.kernels.origin()), self.inputs and self.start.basis.Z.size
        return np.repeat([number, input], counts)

    def at(self, position: Array) -> Gaussian:
        (own, moves), Z = np.split(position, [len(self.kernels.origin())]), self.start.basis.Z
        basis = Basis.of(
            self.kernels.at(own), Z + self.unit * moves.reshape(Z.shape) if self.inputs else Z
        )
        return self.start._replace(basis=basis, noise=self.start.noise * float(np.exp(own[-1])))

    def objective(self, source: Source, position: Array) -> tuple[float, Array]:
        space, (lower, upper) = self.kernels, self.kernels.bounds()
        own = position[: len(lower)]
        try:
            if np.all((lower <= own) & (own <= upper)):
                value, by_numbers, by_inputs = bound.gradient(self.at(position), source)
            else:
                return -np.inf, 0 * position
        except np.linalg.LinAlgError:
            return -np.inf, 0 * position
        gradient = np.append(space.gather(by_numbers[:-1]), by_numbers[-1]) - space.precision @ own
        gradient[:-1] *= self.request.optimize
        gradient[-1] *= self.request.noise is None
        return value - space.penalty(own), np.append(
            gradient, by_inputs * self.unit if self.inputs else []
        )


def learn(
    request: Request, model: Gaussian, rows: int, sample: Sampler, report: Report
) -> Gaussian:
    kernel, Z, _ = model.basis
    inputs = request.optimize and model.method == "sparse" and is_dense(Z) and rows > len(Z)
    free = request.noise is None or (request.optimize and kernel.free())
    if not (free or inputs) or model.method == "committee" or rows < 3:
        return model
    stopped = False

    def stops(stage: str, source: Source, value: float) -> bool:
        nonlocal stopped
        stopped = report(stage, f"{source.rows:,} rows, bound {value:.1f}")
        return stopped

    if free and (inputs or rows > 1.5 * FIRST_ROWS):
        model = _climb(
            Space(request, model, False), sample(model, FIRST_ROWS, 0, 1), FIRST_STEPS, stops
        )
    if inputs and not stopped and 4 * len(Z) < rows:
        count = min(SAMPLES, 2 * round(rows / SAMPLE_ROWS)) if rows > 1.3 * SAMPLE_ROWS else 1
        size = max(SAMPLE_ROWS, 8 * len(Z)) if count > 1 else rows
        model = _adam(
            Space(request, model, True),
            [sample(model, size, 1 + seed, max(1, rows / size)) for seed in range(count)],
            stops,
        )
    return (
        model
        if stopped
        else _climb(Space(request, model, inputs), sample(model, rows, 0, 1), LAST_STEPS, stops)
    )


def _climb(
    space: Space, source: Source, most: int, stops: Callable[[str, Source, float], bool]
) -> Gaussian:
    scales = space.filled(1.0, space.start.basis.Z.shape[0] / 100) / source.rows
    step = lbfgs.climb(
        partial(space.objective, source),
        0 * scales,
        partial(np.multiply, scales),
        most,
        least_gain=1e-4,
        least_rise=LEAST_RISE * source.rows,
        report=lambda step: stops("learning", source, step.value),
    )
    return space.at(step.position)


def _adam(
    space: Space, samples: list[Source], stops: Callable[[str, Source, float], bool]
) -> Gaussian:
    """Kingma and Ba (2015), with a short memory, and a rate that falls to 0 in the last half."""
    rates = space.filled(NUMBER_RATE, INPUT_RATE)
    position = last = mean = square = 0 * rates
    for step, source in enumerate(islice(cycle(samples), ADAM_STEPS), 1):
        value, gradient = space.objective(source, position)
        if not np.isfinite(value):
            return space.at(last)
        if stops("moving the inducing inputs", source, value):
            break
        mean, square = 0.8 * mean + 0.2 * gradient, 0.95 * square + 0.05 * gradient**2
        move = mean / (1 - 0.8**step) / (np.sqrt(square / (1 - 0.95**step)) + 1e-3)
        last, position = (
            position,
            position + min(1, step / 3, 2 - 2 * step / ADAM_STEPS) * rates * move,
        )
    return space.at(position)
