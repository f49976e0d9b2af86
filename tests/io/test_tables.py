import gzip

import numpy as np
import pytest
from numpy.testing import assert_allclose

from mercer import TableEncoder
from mercer.io.folders import read_tables as read_table

CLEAN = "size,soil,price\n1.5,clay,1200.5\n,lœss,-30\n2.25,clay,7\n"
EXPECTED = [[1.5, 0, 1, 0, 1200.5], [1.875, 1, 0, 1, -30], [2.25, 0, 1, 0, 7]]
SAVED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": "size soil  price\n1.5 clay 1200.5\nNA lœss -30\n2.25 clay 7\n",
    "padded": CLEAN.replace(",", " , "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
    "old line ends": CLEAN.replace("\n", "\r"),
    "title": 'Soil survey, "price" by size\nprice\n\n' + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,\n"),
    "empty columns": "," + CLEAN.replace("\n", ",\n,"),
    "trailing separators": CLEAN.replace("5\n", "5,\n"),
    "letter case": CLEAN.replace("price", "PRICE").replace("clay", "Clay", 1),
    "money": CLEAN.replace("1200.5", '"$1,200.50"').replace("-30", "($30)"),
    "percent": CLEAN.replace("1.5,", "150%,"),
    "spelled gap": CLEAN.replace("\n,", "\n#N/A,"),
}


def encoded(path):
    return TableEncoder().fit_transform(read_table(path, ["price"]))


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it_equals_the_clean_one(form, tmp_path):
    (tmp_path / "t.csv").write_bytes(SAVED[form].encode())
    assert_allclose(encoded(tmp_path / "t.csv"), EXPECTED)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_encodings_and_gzip(encoding, tmp_path):
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(CLEAN.encode(encoding)))
    table = read_table(tmp_path / "t.csv.gz", ["price"])
    assert list(table.columns) == ["size", "soil", "price"]
    assert table.soil.tolist() == ["clay", "lœss", "clay"]


def test_a_gap_in_every_cell_is_still_a_row(tmp_path):
    (tmp_path / "t.csv").write_text("a,price\nNA,NA\n1,2\n")
    assert np.array_equal(read_table(tmp_path / "t.csv", ["price"]).index, [2, 3])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"a,price\n\n", "no rows"),
        (b"PK\x03\x04\x00\x00\x14\x00\x81", "not a text table"),
        (b"title\na,price\n1,2\n1,2,3\n", "line 4 has more cells"),
        (b"title\na,price\n1,2\n1,2,3,4\n", "line 4"),
        (b"a,price\n1,2,3,4\n1,2,3,4\n", "line 2 has more cells"),
        (b"a,price\n,EUR\n1,2\n3,4\n", "line 2 holds units or a note"),
        (b"a,price\n1,2\n3,4\nSource: survey\n", "line 4 holds units or a note"),
        (b"a,price\n-,-\n1,2\n", "line 2 holds only dashes"),
        (b"a,a,price\n1,2,3\n", "two columns are named 'a'"),
        (b"a;price\n1.234;2\n", "'1.234' may hold decimals or thousands"),
        (b"a,price\nx,1\ny,2\nTotal,3\n", "line 4 is a row of totals"),
        (
            b"\na,price\n" + b"1,2\n" * 20 + b"\noops,2\n",
            "'a' should hold finite numbers, but line 24",
        ),
    ],
)
def test_what_cannot_be_read_is_named(content, message, tmp_path):
    (tmp_path / "t.csv").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        encoded(tmp_path / "t.csv")


def test_wide_rows_are_no_oversized_cell(tmp_path):
    names = [f"wavelength_number_{place}" for place in range(8000)]
    (tmp_path / "t.csv").write_text(",".join(names) + ",price\n" + "0.5," * 8000 + "2\n")
    assert read_table(tmp_path / "t.csv", ["price"]).shape == (1, 8001)
