"""The commands and their options. Each imports its work late, so that `--help` is quick."""

import gc
import sys
import warnings
from functools import reduce
from pathlib import Path
from typing import Any

import click


class Input(click.Path):
    """A file or a folder. Standard input, "-", and pipes are copied to a file, to be read twice."""

    def convert(self, value: Any, parameter: Any, context: Any) -> Path:
        path = Path(value)
        if value != "-" and (path.is_file() or path.is_dir() or not path.exists()):
            return path
        import shutil
        import tempfile

        copy = Path(context.with_resource(tempfile.TemporaryDirectory())) / "standard input"
        with click.open_file(value, "rb") as source, copy.open("wb") as stream:
            shutil.copyfileobj(source, stream)
        return copy


INPUT = Input()
OUTPUT = click.Path(path_type=Path, dir_okay=False)
POSITIVE = click.FloatRange(0, min_open=True)
METHODS = {
    "regression": ["auto", "iterative", "exact", "local", "sparse", "sor", "subset", "committee"],
    "classification": ["auto", "iterative", "variational", "sparse", "laplace", "propagation"],
}


class Commands(click.Group):
    """Shows each error and warning as one line."""

    def invoke(self, context: click.Context) -> Any:
        try:
            with warnings.catch_warnings(action="default", category=UserWarning):
                warnings.showwarning = lambda message, *_, **__: note(f"Warning: {message}")
                return super().invoke(context)
        except BrokenPipeError:
            raise  # click ends quietly
        except OSError as error:
            cause = f"{error.filename}: {error.strerror}" if error.filename else str(error)
            raise click.ClickException(one_line(cause)) from error
        except (ValueError, MemoryError) as error:
            raise click.ClickException(one_line(str(error) or "out of memory")) from error


def one_line(text: str) -> str:
    """Text from a file cannot move the cursor or start a line."""
    if text.isprintable():
        return text.strip()
    return "".join(letter if letter.isprintable() else " " for letter in text).strip()


def note(text: str) -> None:
    click.echo(one_line(text), file=sys.stderr)  # a progress bar may stand in for it


def table_options(command: Any) -> Any:
    encoding = click.option("--encoding", help="If not UTF-8, UTF-16 or cp1252.")
    decimal = click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark.")
    dates = click.option(
        "--dates",
        "day_first",
        type=click.Choice(["day-first", "month-first"]),
        callback=lambda _, __, order: order and order == "day-first",
        help="How to read 01/02/2024, if no other date settles it.",
    )
    header = click.option(
        "--header/--no-header", default=None, help="Whether there is one.  [default: by the rows]"
    )
    sheet = click.option("--sheet", help="Of an Excel workbook with several.")
    return encoding(decimal(dates(header(sheet(command)))))


JOBS = click.option("--jobs", "n_jobs", type=int, help="Threads.  [default: all cores]")
DEVICE = click.option("--device", help="cuda, for a GPU.  [default: cpu]")
CSV_OUTPUT = click.option(
    "--output", "-o", type=OUTPUT, help="The CSV file.  [default: standard output]"
)
TRUE_VALUES = click.option(
    "--target", "-t", multiple=True, help="The column of true values.  [default: as in fit]"
)
SCHEDULER = click.option("--scheduler", metavar="ADDRESS", help="Work on this Dask cluster.")
JSON = click.option("--json", "as_json", is_flag=True, help="Print the results as JSON.")
KEEP = click.option(
    "--keep", multiple=True, help="A column to copy out, and not to use. May be repeated."
)


def model_options(kernel: str) -> Any:
    """Those of a command that fits a model to a table."""
    options = [
        click.option("--drop", multiple=True, help="A column to leave out. May be repeated."),
        click.option("--categorical", multiple=True, help="A column of codes. May be repeated."),
        click.option(
            "--kernel", help=f"A kernel's name, such as exponential.  [default: {kernel}]"
        ),
        click.option("--memory", help="The budget, such as 2GB.  [default: half of the machine's]"),
        JOBS,
        DEVICE,
        table_options,
    ]
    return lambda command: reduce(lambda inner, option: option(inner), reversed(options), command)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="mercer")
def main() -> None:
    """Predictions with honest uncertainty from a table."""


@main.command()
@click.argument("table", type=INPUT)
@click.option(
    "--target",
    "-t",
    multiple=True,
    help="The column to predict; with no header, its number. May be repeated.",
)
@click.option("--output", "-o", type=OUTPUT, required=True, help="The model file to write.")
@click.option("--task", type=click.Choice([*METHODS]), help="[default: by the target]")
@click.option(
    "--method",
    type=click.Choice([*dict.fromkeys(METHODS["regression"] + METHODS["classification"])]),
    default="auto",
)
@click.option(
    "--model",
    type=click.Choice(["gp", "svc", "stream"]),
    default="gp",
    help="A Gaussian process, a support vector machine, or a classifier for `update`.",
)
@click.option(
    "--likelihood", type=click.Choice(["gaussian", "student-t"]), help="student-t resists outliers."
)
@click.option("--inducing", "n_inducing", type=click.IntRange(1), help="How many inducing inputs.")
@click.option("--cost", "C", type=POSITIVE, help="C, for svc and stream.")
@click.option(
    "--gamma", type=POSITIVE, help="LIBSVM's, for the rbf kernel.  [default: by the data]"
)
@click.option("--features", type=click.IntRange(1), help="The highest LIBSVM index to expect.")
@click.option(
    "--time", "time_column", help="The column of times, to fit a series.  [default: a date]"
)
@click.option("--check/--no-check", default=True, help="Whether to score on held-out rows.")
@JSON
@model_options("matern; for svc and stream, rbf")
@SCHEDULER
def fit(**options: Any) -> None:
    """Learn to predict a column of TABLE from the others."""
    from mercer.cli import fitting

    fitting.fit(**options)


@main.command()
@click.argument("model", type=INPUT)
@click.argument("table", type=INPUT, required=False)
@CSV_OUTPUT
@click.option("--horizon", type=click.IntRange(1), help="Forecast so many steps, with no TABLE.")
@click.option("--keep", multiple=True, help="A column to copy out. May be repeated.")
@click.option(
    "--level",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    default=0.95,
    show_default=True,
    help="The probability of a regression's interval.",
)
@DEVICE
@table_options
@SCHEDULER
def predict(**options: Any) -> None:
    """Predict each row of TABLE, with an interval or the classes' probabilities."""
    from mercer.cli import applying

    applying.predict(**options)


@main.command()
@click.argument("model", type=INPUT)
@click.argument("table", type=INPUT)
@TRUE_VALUES
@JSON
@DEVICE
@table_options
@SCHEDULER
def evaluate(**options: Any) -> None:
    """Score MODEL on the rows of TABLE."""
    from mercer.cli import applying

    applying.evaluate(**options)


@main.command()
@click.argument("model", type=INPUT)
@click.argument("table", type=INPUT)
@TRUE_VALUES
@click.option("--output", "-o", type=OUTPUT, required=True, help="The HTML file to write.")
@DEVICE
@table_options
def report(**options: Any) -> None:
    """Write a page that shows how far to trust MODEL, judged on the rows of TABLE."""
    from mercer.cli import reporting

    reporting.report(**options)


@main.command()
@click.argument("model", type=INPUT)
@click.argument("table", type=INPUT)
@TRUE_VALUES
@click.option("--output", "-o", type=OUTPUT, help="The model file to write.  [default: MODEL]")
@DEVICE
@table_options
@SCHEDULER
def update(**options: Any) -> None:
    """Let MODEL learn from the rows of TABLE too."""
    from mercer.cli import applying

    applying.update(**options)


@main.command()
@click.argument("table", type=INPUT)
@click.option(
    "--components", type=click.IntRange(1), default=2, show_default=True, help="How many."
)
@click.option(
    "--model",
    type=click.Choice(["kpca", "ppca", "gplvm"]),
    default="kpca",
    help="Kernel PCA, probabilistic PCA, or the GP latent variable model.",
)
@CSV_OUTPUT
@KEEP
@model_options("rbf")
@SCHEDULER
def embed(**options: Any) -> None:
    """Write a few coordinates that describe each row of TABLE."""
    from mercer.cli import exploring

    exploring.embed(**options)


@main.command()
@click.argument("table", type=INPUT)
@click.option("--clusters", type=click.IntRange(1), help="How many.  [default: the clearest]")
@CSV_OUTPUT
@KEEP
@model_options("rbf")
def cluster(**options: Any) -> None:
    """Write the cluster of each row of TABLE."""
    from mercer.cli import exploring

    exploring.cluster(**options)


@main.command()
@click.argument("image", type=INPUT)
@click.option("--output", "-o", type=OUTPUT, required=True, help="The image file to write.")
@click.option(
    "--noise", type=float, help="Its standard deviation in pixel values.  [default: measured]"
)
@JOBS
def denoise(**options: Any) -> None:
    """Remove the noise from IMAGE."""
    from mercer.cli import denoising

    denoising.denoise(**options)


@main.command()
def demo() -> None:
    """Fit real data, and show predictions, intervals and scores."""
    from mercer.cli import demonstration

    demonstration.run()


def run() -> None:
    """The program. Collecting garbage among the libraries' objects would take a fifth of a run."""
    gc.set_threshold(200_000)
    try:
        main(prog_name="mercer")
    finally:
        gc.freeze()
