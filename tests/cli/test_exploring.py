import io
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from sklearn.datasets import make_moons
from sklearn.metrics import adjusted_rand_score

from mercer import GPLVM, PPCA, KernelPCA, images
from mercer.cli import main


def run(line):
    return CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)


def result(line, **options):
    return pd.read_csv(io.StringIO(run(line).stdout), **options)


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = make_moons(200, noise=0.05, random_state=0)
    table = pd.DataFrame(
        {"id": [f"{row:04}" for row in range(200)], "a": X[:, 0], "b": X[:, 1], "moon": y}
    )
    table.to_csv("data.csv", index=False)
    return table


@pytest.fixture
def noisy(rng, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ramp = np.add.outer(np.arange(40), np.arange(50))[..., None] * [1, 1.5, 2] + 30
    return (ramp + 10 * rng.normal(size=ramp.shape)).clip(0, 255).astype(np.uint8)


def test_embed_equals_the_library_and_carries_columns(table):
    table.loc[3, "id"], table.loc[4, "id"], table.loc[5, "id"] = "=1+1", "1,000", "NA"
    table.to_csv("data.csv", index=False)
    found = result(
        "embed data.csv --components 3 --keep ID --keep moon",
        dtype={"id": str},
        keep_default_na=False,
    )
    assert list(found) == ["id", "moon", "component_1", "component_2", "component_3"]
    assert found.id.tolist() == table.id.replace("=1+1", "'=1+1").tolist()
    assert_allclose(found.iloc[:, 2:], KernelPCA(3).fit_transform(table[["a", "b"]]), atol=1e-6)


@pytest.mark.parametrize("option", ["", "--clusters 2"])
def test_cluster(option, table):
    assert (
        "2 clusters, of 100, 100 rows"
        in run(f"cluster data.csv --drop id --keep moon -o out.csv {option}").stderr
    )
    found = pd.read_csv("out.csv")
    assert adjusted_rand_score(found.moon, found.cluster) == 1


@pytest.mark.parametrize(
    "write",
    [
        lambda table: table.to_csv(sep=";", decimal=",", index=False),
        lambda table: "Moons, measured in 2020\n\n" + table.to_csv(sep="\t", index=False),
        lambda table: "Moons,,\n,,\n" + table.to_csv(index=False) + ",,\n",
        lambda table: table.to_csv(sep=" ", index=False),
        lambda table: table.set_axis(range(3), axis=1).to_csv(index=False),
        lambda table: table.set_axis(["a", 2019, 2020], axis=1).to_csv(index=False),
        lambda table: table.rename(columns={"a": ""}).to_csv(index=False),
    ],
)
def test_the_header_is_found_with_no_name_to_look_for(write, table):
    table = table[["a", "b", "moon"]]
    Path("data.csv").write_text(write(table))
    assert_allclose(result("embed data.csv"), KernelPCA().fit_transform(table), atol=1e-6)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (
            "cluster data.csv --clusters 3 --drop id --drop a --drop b",
            "3 clusters need as many distinct rows",
        ),
        ("embed data.csv --components 500", "500 components need"),
        ("embed data.csv --drop id --drop a --drop b", "only 1 components"),
        ("embed data.csv --keep name", "no column 'name'"),
        ("embed noted.csv --keep id", "line 202 holds a note"),
        ("cluster clash.csv --keep cluster", "column 'cluster' of its own"),
        ("embed data.csv -o data.csv", "is an input"),
        ("denoise data.csv -o out.png", "is not an image"),
        ("denoise cut.png -o out.png", "cannot be used"),
        ("denoise clear.png -o out.txt", "type of image"),
        ("denoise clear.png -o out.jpg", "cannot be written as JPEG"),
        ("denoise clear.png -o clear.png", "is an input"),
        ("denoise clear.png -o out.png --noise -1", "noise must be a positive"),
    ],
)
def test_a_failure_is_one_line_and_loses_nothing(line, cause, table, noisy):
    Path("noted.csv").write_text(Path("data.csv").read_text() + "Source: a survey\n")
    table.rename(columns={"moon": "cluster"}).to_csv("clash.csv", index=False)
    Image.fromarray(noisy).convert("RGBA").save("clear.png")
    Path("cut.png").write_bytes(Path("clear.png").read_bytes()[:2000])
    before = {path: path.read_bytes() for path in Path().iterdir()}
    failure = run(line)
    assert (failure.exit_code, failure.stdout) == (1, "")
    assert len(failure.stderr.splitlines()) == 1
    assert cause in failure.stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L", "LA", "I;16"])
def test_denoise_keeps_the_depth_and_the_transparency(mode, noisy):
    pixels = {"R": noisy, "L": noisy[..., 0], "I": noisy[..., 0].astype(np.uint16) * 200}[mode[0]]
    image = Image.fromarray(pixels)
    if mode.endswith("A"):
        image.putalpha(Image.fromarray(noisy[..., 1]))
    image.save("in.png")
    assert run("denoise in.png -o out.png").exit_code == 0
    with Image.open("out.png") as found:
        assert found.mode == mode
        expected = [images.denoise(pixels)] + [noisy[..., 1]] * mode.endswith("A")
        assert_array_equal(np.atleast_3d(found), np.dstack(expected))


def test_denoise_turns_a_photograph_upright(noisy):
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(noisy).save("in.JPG", exif=exif)
    run("denoise in.JPG -o out.jpeg")
    with Image.open("out.jpeg") as found:
        assert (found.size, dict(found.getexif())) == ((40, 50), {})


@pytest.mark.parametrize("model", [PPCA(1), GPLVM(1)], ids=repr)
def test_latent_models_embed_a_table_with_gaps(model, table):
    table = table[["a", "b"]].assign(c=table.a * table.b)
    table.loc[::9, "b"] = None
    table.to_csv("gaps.csv", index=False)
    found = result(f"embed gaps.csv --components 1 --model {type(model).__name__.lower()}")
    assert_allclose(found, model.fit_transform(pd.read_csv("gaps.csv")), atol=1e-5)
