"""What `mercer fit` found, in words and as JSON."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mercer.cli import METHODS, note
from mercer.cli.checking import Check
from mercer.cli.notes import describe, note_list
from mercer.estimators.columns import CYCLES
from mercer.estimators.predictor import Predictor
from mercer.estimators.scores import brief

SHOWN_SCORES = ("RMSE", "R2", "95% coverage", "accuracy", "log loss")


def facts(
    model: Predictor, names: list[str], y: Any, check: Check | None, relevance: pd.Series | None
) -> dict[str, Any]:
    last, columns = model.last, model.encoder.columns_ if model.encoder else []
    return {
        "task": "classification" if model.classifies else "regression",
        "targets": names,
        "rows": len(y),
        "classes": getattr(last, "classes_", None),
        "columns": [
            {"name": each.name, "kind": each.kind, "reason": each.reason} for each in columns
        ],
        "model": type(last).__name__,
        "method": last.method_,
        "log_target": getattr(last, "log_target", False),
        "seasons": getattr(last, "seasons_", None),
        "check": check and check._asdict(),
        "relevance": None if relevance is None else relevance.to_dict(),
    }


def tell(found: dict[str, Any], model: Predictor, y: Any, reason: str, output: Path) -> None:
    task, names = found["task"], found["targets"]
    note(f"{task.capitalize()} of {', '.join(map(repr, names))} on {found['rows']:,} rows.")
    if reason:
        other = next(name for name in METHODS if name != task)
        note(f"The target {reason}; for {other}, give --task {other}.")
    if model.classifies and isinstance(y, pd.Series):
        counts = y.value_counts().sort_index()
        note_list("Classes", [f"{name} ({count:,})" for name, count in counts.items()])
    elif model.classifies:
        note_list("Classes", [str(name) for name in found["classes"]])
    if model.encoder:
        describe(model.encoder)
    else:
        first, width = model.last.first_index_, model.last.n_features_in_
        note(f"Read LIBSVM's format, with indices {first} to {first + width - 1}.")
    if found["log_target"]:
        note("The target is modelled on a log scale; predictions are in its own units.")
    if found["seasons"] is not None:
        seasons = ", ".join(_season(period, model.last.dated_) for period in found["seasons"])
        which = f"these seasons: {seasons}" if seasons else "no season"
        note(f"A time series, with a trend and {which}.")
    if check := found["check"]:
        note(f"Scores on {check['method']}:")
        for name, own, plain in zip(names, check["scores"], check["baseline"], strict=True):
            shown = [key for key in SHOWN_SCORES if np.isfinite(own.get(key, np.nan))]
            ours, theirs = (
                ", ".join(f"{key} {brief(scores[key])}" for key in keys)
                for scores, keys in ((own, shown), (plain, shown[: 1 + model.classifies]))
            )
            title = f"{name}: " * (len(names) > 1)
            note(f"- {title}{ours}; by {check['baseline_name']} alone, {theirs}")
    leading = [item for item in (found["relevance"] or {}).items() if item[1] >= 0.01][:8]
    if check and not any(map(_gains, check["scores"], check["baseline"])):
        note("The model does no better than that.")
    else:
        note_list("What matters", [f"{name} {share:.0%}" for name, share in leading])
    method, seconds = found["method"], found["seconds"]
    note(f"Fitted by the {method} method in {seconds:.1f} s, and saved to {output}.")


def _gains(own: dict[str, float], plain: dict[str, float]) -> bool:
    loss = next((key for key in ("RMSE", "log loss") if key in own), None)
    return own[loss] < 0.99 * plain[loss] if loss else own["accuracy"] > plain["accuracy"]


def _season(period: float, dated: bool) -> str:
    named = [f"the {name}" for days, name in CYCLES.items() if dated and np.isclose(days, period)]
    return named[0] if named else f"{period:.4g}{' days' * dated}"
