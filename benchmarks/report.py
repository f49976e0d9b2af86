"""What the benchmark scripts share: their command line, and tables in Markdown."""

import argparse
import multiprocessing
from collections.abc import Callable
from pathlib import Path

import numpy as np


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*cells: object) -> None:
    print()
    row(*cells)
    row(*["---"] * len(cells))


def mean(ratios: list[float]) -> float:
    return float(np.exp(np.mean(np.log(ratios))))


def main(description: str | None, *parts: Callable[[Path, int], None]) -> None:
    named = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", default=list(named), help=" ".join(named))
    parser.add_argument(
        "--data", type=Path, default=Path("../shared/data"), help="the tables' folder"
    )
    parser.add_argument("--seed", type=int, default=1, help="of the splits")
    arguments = parser.parse_args()
    for part in arguments.parts:
        # A process inherits its parent's peak memory, so each part gets a fresh one.
        process = multiprocessing.Process(target=named[part], args=(arguments.data, arguments.seed))
        process.start()
        process.join()
        if process.exitcode:
            raise SystemExit(process.exitcode)
