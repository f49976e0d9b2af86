"""Send a regression to the code for its method and its likelihood."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from mercer.engine.resources import Resources
from mercer.inference.inducing import regression as inducing
from mercer.inference.inducing.regression import Plan
from mercer.inference.observations import Observations
from mercer.inference.regression import choice, fitting, robust
from mercer.inference.regression.fitting import Batch
from mercer.inference.regression.posterior import Settings
from mercer.inference.sources import Held, Source

STREAMED = ("subset", *inducing.METHODS)  # they see their rows through a `Source`
METHODS = ("auto", *choice.METHODS, *STREAMED)


class Fitted(NamedTuple):
    parts: list[Any]  # for each target, or one for all
    method: str
    shift: float = 0.0  # of the evidence, under Student-t noise


def fit(plans: list[Plan], rows: Batch | Sequence[Source], settings: Settings) -> Fitted:
    """There is a plan for each target."""
    resources, free = settings.resources, plans[0].method == "auto"
    if free and isinstance(rows, Batch) and choice.outgrows(rows.X, len(plans), resources):
        size = min(plans[0].size, int((resources.memory / 200) ** 0.5))
        plans = [plan._replace(method="sparse", size=size) for plan in plans]
    _, method, _, _, dof = plans[0]
    if method in STREAMED:
        one = _subset if method == "subset" else _inducing
        pairs = zip(plans, _sources(rows, plans[0], settings), strict=True)
        return _together([one(plan, source, settings) for plan, source in pairs])
    assert isinstance(rows, Batch)
    requests = [plan.request for plan in plans]
    if dof:
        return _together(
            [
                robust.fit(each, _target(rows, i), dof, method, settings)
                for i, each in enumerate(requests)
            ]
        )
    alike = len({(each.noise, each.mean) for each in requests}) == 1 and requests[0].settled()
    return Fitted(*fitting.fit(requests[:1] if alike else requests, rows, method, settings))


def extend(old: Fitted, plan: Plan, rows: Batch | Sequence[Source], settings: Settings) -> Fitted:
    if old.method == "subset":
        raise ValueError('method="subset" has all the rows it takes; "sparse" can take more')
    if old.method in STREAMED:
        settings.report("summing", "more rows")
        pairs = zip(old.parts, _sources(rows, plan, settings), strict=True)
        return Fitted([inducing.extend(*pair, plan.dof) for pair in pairs], old.method)
    if plan.method in STREAMED or not isinstance(rows, Batch):
        raise ValueError(
            f'this model was fitted by "{old.method}", and goes on with rows in memory'
        )
    if plan.dof:
        more = _together(
            [
                robust.extend(each, _target(rows, i), plan.dof, plan.method, settings)
                for i, each in enumerate(old.parts)
            ]
        )
        return more._replace(shift=old.shift + more.shift)
    return Fitted(*fitting.extend(old.parts, rows, plan.method, settings))


def is_settled(plan: Plan, part: Any, rows: int) -> bool:
    """Whether so many rows are enough to keep what was chosen from them."""
    if plan.method in STREAMED and plan.inducing is None and rows < 4 * plan.size:
        return False
    return (plan.request.settled() and not plan.dof) or part.is_settled(rows)


def _together(found: list[tuple[Any, str, float]]) -> Fitted:
    parts, methods, shifts = zip(*found, strict=True)
    return Fitted(list(parts), methods[0], sum(shifts))


def _target(batch: Batch, index: int) -> Batch:
    return batch._replace(y=batch.y[:, index : index + 1])


def _sources(rows: Batch | Sequence[Source], plan: Plan, settings: Settings) -> Sequence[Source]:
    """Repeats are merged while the rows are few enough to copy."""
    if not isinstance(rows, Batch):
        return rows
    targets = range(rows.y.shape[1])
    if plan.dof or plan.method == "subset" or len(rows.y) > inducing.LEARNING_ROWS:
        groups = [Observations.unmerged(*_target(rows, index)) for index in targets]
    else:
        merged = rows.split(len(targets), settings.seed)
        groups = [replace(data, distinct=data.counts()) for data in merged]
    return [Held(data, settings.resources) for data in groups]


def _inducing(plan: Plan, source: Source, settings: Settings) -> tuple[Any, str, float]:
    return inducing.fit(plan, source, settings), plan.method, 0.0


def _subset(plan: Plan, source: Source, settings: Settings) -> tuple[Any, str, float]:
    settings.report("sampling", f"{min(plan.size, source.rows):,} rows")
    return source.sample(plan.size, settings.seed).at_once(partial(_exactly, plan, settings.seed))


def _exactly(
    plan: Plan, seed: int, rows: Observations, resources: Resources
) -> tuple[Any, str, float]:
    batch, settings = Batch(rows.X, rows.y, rows.weight, rows.known), Settings.quiet(resources)
    (found,), _, shift = fit([plan._replace(method="exact")], batch, settings._replace(seed=seed))
    return found, "subset", shift
