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
import survey_tables
from measure import fastest
from report import header, mean, row
from survey_families import FAMILIES

PATIENCE, LEAST_SECONDS, MOST_SECONDS = 8, 4.0, 40.0  # a peer is stopped at 8 times mercer's fit
MOST_BYTES, OTHER_SECONDS = 10**10, 120  # likewise; the second is for all but the fit
LEVEL = 0.1  # a peer counts if its loss is within this share of mercer's, and 0.005
STEPS = ("Fit", "Predict", "One row", "Save", "Load")


class Result(NamedTuple):
    seconds: list[float]  # of each step; NaN if it has none, or was stopped before it
    loss: float = np.nan
    gigabytes: float = np.nan


def _storage(who: str, model: Any) -> list[float]:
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
        return [fastest(way, 0.2)[0] for way in ways]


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
        X = data.X[:rows] if who == "mercer" else np.random.default_rng(0).normal(size=(rows, 6))
        fit(X, data.y[:rows] if data.y.dtype == float else np.arange(rows) % 2)
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
        before = _resident("VmRSS")
        pipe.send("began")
        first, fitted = fastest(lambda data=data: fit(data.X, data.y), 1e-9)
        pipe.send("fitted")
        seconds, answer = [first, *[np.nan] * 4], None
        if first < 2:
            seconds[0] = min(first, fastest(lambda data=data: fit(data.X, data.y), 0.6, 25)[0])
        if answer_for := fitted.answer:
            seconds[1], answer = fastest(lambda: answer_for(data.X_test), 0.4, 25)  # noqa: B023
            one = data.X_test[:1]
            seconds[2] = fastest(lambda: answer_for(one), 0.2, 200)[0]  # noqa: B023
        gigabytes = _resident("VmHWM") - before
        if fitted.model is not None:
            seconds[3:] = _storage(who, fitted.model)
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
                results[job] = Result([time.perf_counter() - began, *[np.nan] * 4])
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


def line(name: str, job: tuple, shape: str, ours: Result, peers: dict[str, Result]) -> np.ndarray:
    peers = rivals(ours, peers)
    who = min(peers, key=lambda who: peers[who].seconds[0])
    ratios = np.fmin.reduce([found.seconds for found in peers.values()]) / ours.seconds
    cells = ["" if np.isnan(ratio) else f"{float(f'{ratio:.2g}'):g}" for ratio in ratios]
    theirs = peers[who]
    if np.isnan(theirs.loss):
        cells[0] = f"over {cells[0]}"
    both = (
        " / ".join(f"{value:.{digits}f}" for value in pair if np.isfinite(value))
        for pair, digits in (((ours.loss, theirs.loss), 3), ((ours.gigabytes, theirs.gigabytes), 2))
    )
    row(name, job[0], shape, f"{ours.seconds[0]:.2g}", who, *cells, *both)
    return ratios


def compare(name: str, seed: int) -> None:
    family = FAMILIES[name]
    ours = run(name, "mercer", dict.fromkeys(family.jobs, 600.0), seed)
    limits = {
        job: float(np.clip(PATIENCE * found.seconds[0], LEAST_SECONDS, MOST_SECONDS))
        for job, found in ours.items()
    }
    peers = {
        who: run(name, who, {j: limits[j] for j in ours if least <= j[1] <= most}, seed)
        for who, (_, least, most) in list(family.contenders.items())[1:]
    }
    ratios = []
    for job, found in ours.items():
        shape = "{:,} × {:,}".format(*survey_tables.read(*job, seed).X.shape)  # noqa: RUF001
        others = {who: each[job] for who, each in peers.items() if job in each}
        if others:
            ratios.append(line(name * (not ratios), job, shape, found, others))
    means = [
        f"**{mean(step[np.isfinite(step)]):.2g}**" if np.isfinite(step).any() else ""
        for step in np.transpose(ratios)
    ]
    row("", "**mean**", "", "", "", *means, family.measure, "")


if __name__ == "__main__":
    header("Estimator", "Table", "Shape", "Fit, s", "Fastest peer", *STEPS, "Loss", "GB")
    for name in sys.argv[1:] or FAMILIES:
        began = time.perf_counter()
        compare(name, seed=1)
        print(f"{name} took {time.perf_counter() - began:.0f} s", file=sys.stderr)
