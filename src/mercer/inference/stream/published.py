"""The paper's update, as it stands: with its exact recursion or its approximate kernel."""

from dataclasses import replace

from mercer.inference.stream.belief import Examples
from mercer.inference.stream.record import (
    Options,
    Stream,
    cross_validated,
    penalty,
)


def learn(stream: Stream, batch: Examples, options: Options) -> Stream:
    belief, sketch, resources = stream.belief, stream.sketch, options.resources
    size, known = len(belief.mean) + len(batch.label), batch.label >= 0
    dense = options.every_graph or not known.all() or belief.D is not None
    needed = 32 * size * (size if dense and options.graph.beta else len(known))
    resources.require(needed, f"the {options.method} method on {size:,} rows", 'use "averaged"')
    M = penalty(belief.kernel, batch, options)
    if sketch is None:
        belief, scores, _, gap = belief.learn(batch, M, options.margin, 1.0, resources)
    else:
        scores = stream.scores(batch.X, resources)
        found, sketch = sketch.learn(
            belief, batch, M, options.graph.beta, options.margin, resources
        )
        belief, gap = replace(found.belief, D=None), found.gap
    if stream.belief.mean.any():
        calibration = stream.calibration.told(
            scores[known], batch.label[known], batch.weight[known], None
        )
    else:
        calibration = cross_validated(belief.kernel, batch, len(belief.bias), None, options)
    return replace(stream, belief=belief, calibration=calibration, sketch=sketch, gap=gap)
