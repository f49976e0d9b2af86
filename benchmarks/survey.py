"""Print every estimator beside its fastest peer. docs/benchmarks.md has the method."""

import ctypes
import multiprocessing
import pickle
import re
import sys
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil
import survey_commands
import survey_tables
from measure import fastest
from report import header, mean, row
from survey_families import FAMILIES

MOST_BYTES, OTHER_SECONDS = 10**10, 120  # at which a contender is stopped; the fit has `patience`
LEVEL = 0.1  # a peer counts if its loss is within this share of mercer's, and 0.005
STEPS = ("Fit", "Predict", "One row", "Save, load")


class Result(NamedTuple):
    seconds: list[float]  # of each step; NaN if it has none, or was stopped before it
    loss: float = np.nan
    gigabytes: float = np.nan


def _storage(who: str, model: Any) -> float:
    """Peers pickle, and write without waiting for the disk."""
    from mercer import load, save

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model"
        ways = (
            lambda: path.write_bytes(pickle.dumps(model)),
            lambda: pickle.loads(path.read_bytes()),
        )
        if who == "mercer":
            ways = lambda: save(model, path), lambda: load(path)
        return sum(fastest(way, 0.2)[0] for way in ways)


def _resident(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1e6


def serve(family: str, who: str, seed: int, pipe: Any) -> None:
    """One contender's process. It says when a job's clock starts, and when the fit has ended."""
    warnings.simplefilter("ignore")
    fit, loss = FAMILIES[family].contenders[who].fit, FAMILIES[family].loss
    while job := pipe.recv():
        data = survey_tables.read(*job, seed)
        # Imports and compiled code are loaded before the clock starts.
        large = who == "mercer" and len(data.y) > 5000
        rows = min(len(data.y) // 4, 5000) if large else min(len(data.y), 60)
        own = who == "mercer" or hasattr(data.X, "iloc")  # a peer may fail on constant columns
        X = data.X[:rows] if own else np.random.default_rng(0).normal(size=(rows, 6))
        fit(X, data.y[:rows] if data.y.dtype == float else np.arange(rows) % 2)
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
        before = _resident("VmRSS")
        pipe.send("began")
        first, fitted = fastest(lambda data=data: fit(data.X, data.y), 1e-9)
        pipe.send("fitted")
        seconds, answer = [first, *[np.nan] * 3], None
        if first < 8:  # it may have compiled a loop that the warm-up did not need
            seconds[0] = min(first, fastest(lambda data=data: fit(data.X, data.y), 0.6, 25)[0])
        if answer_for := fitted.answer:
            seconds[1], answer = fastest(lambda: answer_for(data.X_test), 0.4, 25)  # noqa: B023
            one = data.X_test[:1]
            seconds[2] = fastest(lambda: answer_for(one), 0.2, 200)[0]  # noqa: B023
        gigabytes = max(_resident("VmHWM") - before, 0.0)
        if fitted.model is not None:
            seconds[3] = _storage(who, fitted.model)
        pipe.send(Result(seconds, loss(data, answer, fitted.own), gigabytes))
        del fitted, answer_for


def _heard(pipe: Any, process: Any, seconds: float) -> Any:
    """The next message, or None once the process has taken too long or too much memory."""
    end, watched = time.perf_counter() + seconds, psutil.Process(process.pid)
    while not pipe.poll(0.1):
        if time.perf_counter() > end or watched.memory_info().rss > MOST_BYTES:
            return None
    return pipe.recv()


def run(family: str, who: str, limits: dict[tuple, float], seed: int) -> dict[tuple, Result]:
    """A contender that is stopped has the time that it had taken, and no loss."""
    context, results, process = multiprocessing.get_context("spawn"), {}, None
    for job, limit in limits.items():
        if process is None or not process.is_alive():
            pipe, other = context.Pipe()
            process = context.Process(target=serve, args=(family, who, seed, other), daemon=True)
            process.start()
            other.close()
        pipe.send(job)
        try:
            if _heard(pipe, process, OTHER_SECONDS):
                began = time.perf_counter()
                fitted = _heard(pipe, process, limit)
                results[job] = Result([time.perf_counter() - began, *[np.nan] * 3])
                if fitted and (found := _heard(pipe, process, OTHER_SECONDS)):
                    results[job] = found
                    continue
        except EOFError:
            results.pop(job, None)
            print(f"{who} failed on {job}", file=sys.stderr)
        process.kill()
        process.join()
    if process is not None:
        process.kill()
    return results


def rivals(ours: Result, peers: dict[str, Result]) -> dict[str, Result]:
    """Those that do about as well as mercer; failing that the best; failing that those stopped."""
    ended = {who: found for who, found in peers.items() if np.isfinite(found.loss)}
    least = min((found.loss for found in ended.values()), default=0)
    bar = max(ours.loss + LEVEL * abs(ours.loss) + 0.005, least)
    return {who: found for who, found in ended.items() if found.loss <= bar} or peers


def _short(number: float) -> str:
    return "" if np.isnan(number) else f"{float(f'{number:.2g}'):g}"


def line(name: str, job: tuple, shape: str, ours: Result, peers: dict[str, Result]) -> np.ndarray:
    peers = rivals(ours, peers) or {"none": Result([np.nan] * len(STEPS))}
    who = min(peers, key=lambda who: peers[who].seconds[0])
    ratios = np.fmin.reduce([found.seconds for found in peers.values()]) / ours.seconds
    cells, theirs = [*map(_short, ratios)], peers[who]
    if np.isnan(theirs.loss) and cells[0]:
        cells[0] = f"over {cells[0]}"
    losses = (ours.loss, theirs.loss) if FAMILIES[name].measure else ()
    both = (
        " / ".join(f"{value:.{digits}f}" for value in pair if np.isfinite(value))
        for pair, digits in ((losses, 3), ((ours.gigabytes, theirs.gigabytes), 2))
    )
    first = job == FAMILIES[name].jobs[0]
    row(name * first, job[0], shape, _short(ours.seconds[0]), who, *cells, *both)
    return ratios


def means(ratios: Any, measure: str) -> None:
    """Of each step, and of all but saving and loading."""
    steps = [*np.transpose(ratios), np.array(ratios)[:, :-1].ravel()]
    *cells, whole = (
        f"**{_short(mean(step[np.isfinite(step)]))}**" if np.isfinite(step).any() else ""
        for step in steps
    )
    if whole:
        row("", "**mean**", whole, "", "", *cells, measure, "")


def patience(seconds: float) -> float:
    """How long a peer may take to fit, given mercer's time."""
    return max(4.0, min(8 * seconds, 40.0), 2.5 * seconds)


def compare(name: str, seed: int) -> None:
    family = FAMILIES[name]
    ours = run(name, "mercer", dict.fromkeys(family.jobs, 600.0), seed)
    limits = {job: patience(found.seconds[0]) for job, found in ours.items()}
    peers = {
        who: run(name, who, {j: limits[j] for j in ours if least <= j[1] <= most}, seed)
        for who, (_, least, most) in list(family.contenders.items())[1:]
    }
    ratios = []
    for job, found in ours.items():
        shape = survey_tables.shape(survey_tables.read(*job, seed).X)
        others = {who: each[job] for who, each in peers.items() if job in each}
        ratios.append(line(name, job, shape, found, others))
    means(ratios, family.measure)


def commands(seed: int) -> None:
    ratios = []
    for command, table, shape, ours, peer, theirs in survey_commands.measured(seed):
        ratios.append(np.full(len(STEPS), np.nan))
        ratios[-1][int(command in ("predict", "evaluate"))] = theirs / ours
        cells = map(_short, ratios[-1])
        row(f"`{command}`", table, shape, _short(ours), peer or "none", *cells, "", "")
    means(ratios, "")


if __name__ == "__main__":
    header("Job", "Table", "Shape", "Seconds", "Fastest peer", *STEPS, "Loss", "GB")
    for name in sys.argv[1:] or [*FAMILIES, "commands"]:
        if name == "commands":
            commands(seed=1)
        else:
            compare(name, seed=1)
