import io
import json
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from mercer import GPRegressor, TableEncoder, load, save
from mercer.kernels import RBF

RELEASED = Path(__file__).parent / "models"
WHOLE = (RELEASED / "format-1-pipeline.mercer").read_bytes()
TABLE = pd.DataFrame(
    {"x": [0.3, None], "soil": ["clay", "peat"], "day": ["2024-03-01", "2024-04-01"]}
)


class Wide(RBF):
    pass


@pytest.mark.parametrize("method", ["exact", "iterative", "local"])
@pytest.mark.parametrize("rows", [40, 700])
def test_a_loaded_model_predicts_and_learns_as_the_original(method, rows, waves, tmp_path):
    data = waves(rows)
    Y = np.column_stack([data.y, data.f + data.X[:, 0]])
    model = GPRegressor(method=method).fit(data.X[:-20], Y[:-20])
    save(model, tmp_path / "model")
    loaded = load(tmp_path / "model")
    for _ in range(2):
        ours, theirs = (each.predict(data.X_test[:50], return_std=True) for each in (model, loaded))
        assert_allclose(ours, theirs, atol=1e-7)
        for each in (model, loaded):
            each.partial_fit(data.X[-20:], Y[-20:])


def test_sparse_rows_and_a_new_process(rng, tmp_path):
    X = sparse.random_array((50, 600), density=0.05, rng=rng).tocsr()
    model = GPRegressor(random_state=np.random.RandomState(0)).fit(X, X.sum(axis=1))
    save(model, tmp_path / "model")
    script = "import mercer, numpy; print(mercer.load('model').predict(numpy.eye(1, 600))[0])"
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)
    assert float(printed) == pytest.approx(model.predict(np.eye(1, 600))[0], rel=1e-12)


@pytest.mark.parametrize("path", sorted(RELEASED.glob("*.mercer")), ids=lambda path: path.stem)
def test_released_files_open_whole(path):
    expected = json.loads((RELEASED / "predictions.json").read_text())[path.stem]
    model = load(path)
    queries = TABLE if "pipeline" in path.stem else [[0.3, -0.2], [1.0, 2.0]]
    if isinstance(expected, dict):  # by the name of each method
        for name, values in expected.items():
            assert_allclose(getattr(model, name)(queries), values, rtol=1e-5, atol=1e-7)
        return
    assert_allclose(model.predict(queries, return_std=True), expected, rtol=1e-6)
    if "pipeline" not in path.stem:
        model.partial_fit(queries, np.array(expected[0]) + 1)
        assert np.all(model.predict(queries) > expected[0])


def test_a_users_kernel_needs_its_class(waves, tmp_path):
    data = waves(30)
    save(GPRegressor(Wide() + RBF()).fit(data.X, data.y), tmp_path / "model")
    with pytest.raises(ValueError, match=r"'Wide'.*kernels=\["):
        load(tmp_path / "model")
    assert type(load(tmp_path / "model", kernels=[Wide]).kernel_.left) is Wide


@given(st.integers(0, len(WHOLE) - 1), st.booleans())
def test_damage_is_refused_or_harmless(tmp_path_factory, place, truncate):
    path = tmp_path_factory.mktemp("damage") / "model"
    rest = b"" if truncate else bytes([WHOLE[place] ^ 16]) + WHOLE[place + 1 :]
    path.write_bytes(WHOLE[:place] + rest)
    try:
        model = load(path)
    except ValueError as error:
        assert "is damaged" in str(error)
    else:
        assert_array_equal(
            model.predict(TABLE), load(RELEASED / "format-1-pipeline.mercer").predict(TABLE)
        )


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ({"format": 99}, "format 99.*upgrade"),
        ({"format": 1, "model": {"class": "Popen", "fields": {}}}, "not a mercer model: 'Popen'"),
    ],
)
def test_newer_and_foreign_files_are_refused(header, message, tmp_path):
    with zipfile.ZipFile(tmp_path / "model", "w") as archive:
        archive.writestr("mercer.json", json.dumps(header))
    with pytest.raises(ValueError, match=message):
        load(tmp_path / "model")


def test_a_failed_save_keeps_the_old_file(waves, tmp_path):
    data, path = waves(20), tmp_path / "model"
    path.write_text("precious")
    path.chmod(0o600)
    with pytest.raises(NotFittedError):
        save(GPRegressor(), path)
    with pytest.raises(ValueError, match="cannot hold a StandardScaler"):
        save(make_pipeline(StandardScaler(), GPRegressor()).fit(data.X, data.y), path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["precious"]
    save(TableEncoder().set_output(transform="pandas").fit(TABLE), path)
    assert path.stat().st_mode & 0o777 == 0o600
    assert isinstance(load(path).transform(TABLE), pd.DataFrame)


def rewritten(path, change, compression=zipfile.ZIP_STORED):
    with (
        zipfile.ZipFile(RELEASED / "format-1-exact.mercer") as old,
        zipfile.ZipFile(path, "w", compression) as new,
    ):
        for name in old.namelist():
            new.writestr(name, change(name, old.read(name)))
    return path


def npy(array):
    np.save(stream := io.BytesIO(), array)
    return stream.getvalue()


@pytest.mark.parametrize(
    ("entry", "change", "cause"),
    [
        ("0.npy", lambda _: npy(np.array([print], dtype=object)), "not as long as it declares"),
        (
            "0.npy",
            lambda _: npy(np.zeros(1)).replace(b"(1,), }       ", b"(999999999,),}"),
            "not as long",
        ),
        ("mercer.json", lambda old: old.replace(b'"array": 1}', b'"array": 0}'), "used twice"),
        ("mercer.json", lambda _: b"[" * 10**5, "recursion"),
    ],
)
def test_hostile_files_are_refused(entry, change, cause, tmp_path):
    path = rewritten(tmp_path / "model", lambda name, old: change(old) if name == entry else old)
    with pytest.raises(ValueError, match=cause):
        load(path)


def test_a_packed_file_and_arrays_that_do_not_fit_are_refused(tmp_path):
    with pytest.raises(ValueError, match="unpacks to more than its own size"):
        load(rewritten(tmp_path / "model", lambda _, old: old + b" " * 10**5, zipfile.ZIP_DEFLATED))

    def widened(name, old):
        array = np.load(io.BytesIO(old)) if name.endswith("npy") else np.empty(0)
        return npy(np.hstack([array] * 9)) if array.shape[1:] == (2,) else old

    with pytest.raises(ValueError, match="is damaged"):
        load(rewritten(tmp_path / "model", widened))
