"""The examples in the README, the manual, the docstrings and examples/ all run."""

import doctest
import re
import runpy
import shlex
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from sklearn.datasets import load_diabetes

from mercer.cli import main
from mercer.estimators import encoder, regressor

ROOT = Path(__file__).parents[1]
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if re.search(r"^(```python|mercer fit)", page.read_text(), re.M)
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_pages(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = load_diabetes(as_frame=True, scaled=False).frame.rename(columns={"target": "price"})
    for name, rows in {"train": table[:300], "test": table[300:], "new": table[300:]}.items():
        rows.to_csv(f"{name}.csv", index=False)
    namespace = {"__name__": __name__}
    for language, block in re.findall(r"```(\w+)\n(.*?)```", page.read_text(), re.S):
        if language == "python":
            exec(block, namespace)
        for line in re.findall(r"^mercer (.*)", block, re.M):
            result = CliRunner().invoke(main, shlex.split(line, comments=True))
            assert result.exit_code == 0, result.output


@pytest.mark.parametrize("module", [regressor, encoder])
def test_docstrings(module):
    result = doctest.testmod(module)
    assert result.attempted > 0
    assert result.failed == 0


def test_the_co2_example_forecasts_a_series_of_that_shape(rng, tmp_path, capsys):
    year = np.arange(1960, 2000, 1 / 12)
    ppm = (
        315 + 0.012 * (year - 1940) ** 2 + 3 * np.sin(2 * np.pi * year) + 0.2 * rng.normal(size=480)
    )
    np.savez(tmp_path / "co2.npz", X=year[:, None], y=ppm)
    runpy.run_path(ROOT / "examples/co2.py")["main"](tmp_path / "co2.npz", tmp_path / "co2.png")
    assert float(re.search(r"RMSE (\S+)", capsys.readouterr().out)[1]) < 2
    assert (tmp_path / "co2.png").read_bytes().startswith(b"\x89PNG")
