import gzip
import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from mercer import TableEncoder
from mercer.io.folders import read_tables as read_table
from mercer.io.folders import table_parts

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
        (b'a,b,price\n1,"x,2\n1,y,2\n1,z",2\n', "line 2 has a quote that is not closed"),
        (b'a,price\n1,2\n"x,2\n1,2\n', "line 3 has a quote that is not closed"),
        (b"a,price\n1.5,2\n2.5,2\n3.5,2\n3.S,2\n", "line 5 has '3.S'"),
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


@pytest.mark.parametrize("form", [form for form in SAVED if form != "empty columns"])
def test_parts_equal_the_whole(form, tmp_path):
    top, body = (
        SAVED[form]
        .replace("\r", "\n")
        .rsplit("price" if "PRICE" not in SAVED[form] else "PRICE", 1)
    )
    (path := tmp_path / "t.csv").write_text(
        top + "price" + body + body[body.index("\n") + 1 :] * 30
    )
    parts = list(table_parts(path, ["price"], 1))
    assert len(parts) > 3
    assert_allclose(TableEncoder().fit_transform(pd.concat(parts)), encoded(path))
    assert pd.concat(parts).index.equals(read_table(path, ["price"]).index)


def test_a_late_letter_decides_the_encoding(tmp_path):
    (path := tmp_path / "t.csv").write_text(
        "a,price\n" + f"{'x' * 99},1\n" * 50_000 + "café,2\n", "cp1252"
    )
    assert read_table(path, ["price"]).a.iloc[-1] == "café"


@pytest.mark.parametrize(
    ("text", "names", "rows"),
    [
        ("1.5,clay,3\n2.5,sand,4\n", ["column 1", "column 2", "column 3"], 2),
        ('ham\t"Hi, you\nspam\tWin "now"!\nham\t"Yes" I said\n', ["column 1", "column 2"], 3),
        ("Title\n\nsize,soil\n1.5,clay\n2.5,sand\n", ["size", "soil"], 2),
        ("0,1,2\n1.5,3,3\n2.5,2,4\n", ["0", "1", "2"], 2),
    ],
)
def test_a_header_is_told_from_data(text, names, rows, tmp_path):
    (tmp_path / "t.csv").write_text(text)
    table = read_table(tmp_path / "t.csv", ["1"])
    assert (list(table), len(table)) == (names, rows)


def test_a_doubtful_header_names_the_option(tmp_path):
    (path := tmp_path / "t.csv").write_text("2010,2020\n" + "1.5,2\n2.5,3\n" * 9)
    with pytest.raises(ValueError, match="give --header or --no-header"):
        read_table(path, [])
    assert [len(read_table(path, [], header=each)) for each in (True, False)] == [18, 19]
    assert list(read_table(path, ["2020"])) == ["2010", "2020"]


def test_a_workbook_equals_the_clean_file(tmp_path):
    (tmp_path / "t.csv").write_text(CLEAN)
    table = pd.read_csv(tmp_path / "t.csv")
    with pd.ExcelWriter(path := tmp_path / "t.xlsx") as book:
        pd.DataFrame(["Notes"]).to_excel(book, sheet_name="About")
        table.to_excel(book, sheet_name="Data", startrow=3, startcol=1, index=False)
        table.assign(day=pd.date_range("2024-01-02", periods=3)).to_excel(book, sheet_name="Days")
    with pytest.raises(ValueError, match=r"give --sheet .* 'Data', 'Days'"):
        read_table(path, ["price"])
    found = read_table(path, ["price"], sheet="data")
    assert_allclose(TableEncoder().fit_transform(found), EXPECTED)
    assert found.index.tolist() == [5, 6, 7]
    assert TableEncoder().fit_transform(read_table(path, ["day"]))[0, -1] == 19724
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(tmp_path / "far.xlsx", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b'r="D7"', b'r="XFD1048576"'))
    with pytest.raises(ValueError, match="column XFD, past the limit"):
        read_table(tmp_path / "far.xlsx", ["price"])
    path.write_bytes(path.read_bytes().replace(b"xl/_rels", b"xl/_gone"))
    with pytest.raises(ValueError, match="the workbook cannot be read"):
        read_table(path, ["price"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda: b"price" + b",x" * 50_000, "50,001 columns, and the limit is 50,000"),
        (lambda: b"a,price\n" + b"x" * 100_001 + b",1\n", "line 2 has a cell longer than"),
        (lambda: b"x" * 2**23, "a line is longer than the limit"),
        (lambda: gzip.compress(b"1,2\n" * 10**6) * 500, "unpacks to over 200 times its size"),
    ],
)
def test_limits(content, message, tmp_path):
    (tmp_path / "t").write_bytes(content())
    with pytest.raises(ValueError, match=message):
        read_table(tmp_path / "t", ["price"])


def test_valid_utf8_is_never_taken_for_cp1252(tmp_path):
    (tmp_path / "t.csv").write_text("a,price\n" + "</b>土 $a_$,1.25\nsand,2\n" * 99, "utf-8")
    assert read_table(tmp_path / "t.csv", ["price"]).a.iloc[0] == "</b>土 $a_$"
