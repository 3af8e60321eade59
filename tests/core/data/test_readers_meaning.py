"""Cells that are not what they seem, in every format: totals, formulas, merges, codes and encodings."""

import csv
import gzip
import zipfile
from decimal import Decimal

import duckdb
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from test_readers_text import in_bulk  # noqa: F401

from gradmesh_core.data.readers import delimited, read
from gradmesh_core.data.table import Flaw, Text
from gradmesh_core.errors import InputError
from tables import plain

FORMATS = ["csv", "large csv", "xlsx", "parquet", "pandas", "polars"]


def write_book(path, rows, merges=()):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(list(row))
    for merge in merges:
        book.active.merge_cells(merge)
    book.save(path)
    return path


@pytest.fixture
def text_file(tmp_path):
    def write(content):
        path = tmp_path / "site"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture(params=FORMATS)
def saved(request, tmp_path, monkeypatch):
    """Saves rows, of which the first has the names, and reads them back."""

    def load(rows, **options):
        names, *body = rows
        path = tmp_path / "site"
        if "csv" in request.param:
            monkeypatch.setattr(delimited, "LARGE_BYTES", 0 if request.param == "large csv" else 1e12)
            with path.open("w", newline="", encoding="utf-8") as file:
                csv.writer(file).writerows(rows)
            return read(path, **options)
        if request.param == "xlsx":
            return read(write_book(path, rows), **options)
        if request.param == "pandas":
            return read(pd.DataFrame(body, columns=names), **options)
        frame = pl.DataFrame(dict(zip(names, map(list, zip(*body, strict=True)), strict=True)), strict=False)
        frame.write_parquet(path)
        return read(frame if request.param == "polars" else path, **options)

    return load


def patients(count=30, seed=0):
    rng = np.random.default_rng(seed)
    return [
        [f"P{seed}-{i}", int(rng.integers(30, 85)), round(rng.normal(27, 4), 1), int(rng.integers(2))]
        for i in range(count)
    ]


def summary(label, rows, statistic=np.sum):
    return [label, *(round(float(statistic(column)), 2) for column in list(zip(*rows, strict=True))[1:])]


NAMES = ["id", "age", "bmi", "y"]
A = patients(12, 1)
B = patients(18, 2)
ALL = A + B
WITH_TOTALS = {
    "total": [*ALL, summary("TOTAL:", ALL)],
    "german": [*ALL, summary("Gesamtergebnis", ALL)],
    "chinese": [*ALL, summary("合计", ALL)],
    "unknown word": [*ALL, summary("Kokku", ALL)],
    "no label": [*ALL, summary(None, ALL)],
    "mean": [*ALL, summary("Moyenne", ALL, np.mean)],
    "mean, no label": [*ALL, summary(None, ALL, np.mean)],
    "sum and mean, no label": [*ALL, summary(None, ALL), summary(None, ALL, np.mean)],
    "top": [summary("All patients", ALL), *ALL],
    "one cell": [*ALL, ["Sum", None, None, summary("", ALL)[3]]],
    "statistics": [*ALL, *(summary(*each[:1], ALL, each[1]) for each in [("Mean", np.mean), ("SD", np.std)])],
    "subtotals": [*A, summary("East total", A), *B, summary("West total", B), summary("Grand total", ALL)],
    "subtotals above": [summary("Subtotal", A), *A, summary("Subtotal", B), *B],
    "subtotals, no label": [*A, summary(None, A), *B, summary(None, B), summary(None, ALL)],
}


def test_totals_are_left_out_with_a_note(saved):
    clean = saved([NAMES, *ALL])
    assert (clean.rows, clean.notes) == (30, [])
    for kind, rows in WITH_TOTALS.items():
        table = saved([NAMES, *rows])
        assert plain(table) == plain(clean), kind
        assert table.columns["id"].values == clean.columns["id"].values
        assert "up other rows" in table.notes[-1]
    assert saved([NAMES, *WITH_TOTALS["total"]], keep_totals=True).rows == 31


def test_a_label_of_totals_does_not_spoil_its_column(text_file):
    rows = "".join(f"{i},2024-01-{i + 10},{i * i}\n" for i in range(1, 7))
    for last in ("Total,,91\n", ",Total,91\n"):
        table = plain(read(text_file("id,day,x\n" + rows + last)))
        assert table == {"id": [1, 2, 3, 4, 5, 6], "day": "dates", "x": [1, 4, 9, 16, 25, 36]}


def test_totals_leave_the_target_of_a_pair_too():
    frame = pd.DataFrame(WITH_TOTALS["total"], columns=NAMES)
    assert plain(read((frame[NAMES[:3]], frame["y"])))["y"] == [row[3] for row in ALL]


def test_totals_that_do_not_add_up_stop_the_job(saved):
    with pytest.raises(InputError, match=r"3[12] looks like a row of totals"):
        saved([NAMES, *ALL, summary("Total", ALL[2:])])


def test_real_rows_stay(saved):
    knees = [[("Total", "Partial", "Subtotal")[i % 3], *row[1:]] for i, row in enumerate(ALL)]
    imputed = [*ALL, [*summary("P9", ALL, np.mean)[:3], 1]]
    counting = [["a", 1, 10, 100], ["b", 2, 20, 200], ["c", 3, 30, 300]]
    for rows in (knees, [*ALL, ["Total", 50, 22.5, 1]], imputed, counting):
        assert saved([NAMES, *rows]).rows == len(rows)
    assert saved([NAMES, *knees, summary("Total", knees)]).rows == len(knees)


def test_random_tables_lose_no_row():
    for seed in range(600):
        rng = np.random.default_rng(seed)
        rows = int(rng.integers(2, 40))
        frame = {}
        for j in range(rng.integers(1, 6)):
            draws = rng.choice([rng.normal, rng.exponential, rng.lognormal])(size=rows)
            frame[f"x{j}"] = np.round(draws * rng.choice([1, 5, 100]), rng.integers(3))
        if seed % 2 and rows > 20:
            frame["rating"] = rng.choice(["Average", "Total", "Good", "N"], rows)
        assert read(pd.DataFrame(frame)).rows == rows, seed


def test_sparse_counts_beside_a_level_called_total_lose_no_row():
    for seed in range(600):
        rng = np.random.default_rng(seed)
        rows = int(rng.integers(8, 40))
        frame = {
            f"x{j}": rng.poisson(rng.choice([0.05, 0.3, 2, 30]), rows) for j in range(rng.integers(2, 12))
        }
        frame["surgery"] = rng.choice(["Total", "Partial", "Average", None], rows)
        assert read(pd.DataFrame(frame)).rows == rows, seed


def with_results(path, result, recalculate):
    """The workbook with a stored result for each formula."""
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in parts.items():
            data = data.replace(b"<v />", b"<v>%d</v>" % result).replace(b"<v></v>", b"<v>%d</v>" % result)
            archive.writestr(name, data if recalculate else data.replace(b' fullCalcOnLoad="1"', b""))
    return path


@pytest.mark.parametrize(
    ("result", "recalculate", "expected"),
    [(None, True, None), (0, True, None), (0, False, [0, 0, 0]), (7, True, [7, 7, 7])],
)
def test_formulas_need_results(tmp_path, result, recalculate, expected):
    rows = [[], [None, "x", "twice"], *([None, x, "=2*B3"] for x in (4, 5, 9))]
    path = write_book(tmp_path / "book.xlsx", rows)
    table = plain(read(path if result is None else with_results(path, result, recalculate), labels=["twice"]))
    assert table["x"] == [4, 5, 9]
    if expected:
        assert table["twice"] == expected
    else:
        assert (table["twice"].where, table["twice"].spoils_labels) == ("row 3", True)
        assert "formula" in table["twice"].cause


def test_totals_that_were_never_calculated_are_left_out(tmp_path):
    path = write_book(tmp_path / "book.xlsx", [NAMES, *ALL, ["Total", *["=SUM(B2:B31)"] * 3]])
    assert plain(read(path))["age"] == [row[1] for row in ALL]


@pytest.mark.parametrize(
    ("header", "merges", "names"),
    [
        ([["id", "age", "Visit", None], [None, None, "bmi", "y"]], ["A1:A2", "B1:B2", "C1:D1"], NAMES),
        ([["id", "Before", None, "y"], [None, "age", "bmi", None]], [], NAMES),
        ([NAMES, [None, "years", "kg/m2", None]], ["A1:A2", "D1:D2"], NAMES),
        ([["Trial 7"], [], NAMES, []], ["A1:D2", "A3:A4", "B3:B4", "C3:C4", "D3:D4"], NAMES),
        (
            [["id", "Visit", None, None], [None, "Body", None, "y"], [None, "age", "bmi", None]],
            ["A1:A3", "B1:D1", "B2:C2", "D2:D3"],
            NAMES,
        ),
        (
            [["id", "Before", None, "After"], [None, "age", "bmi", "bmi"]],
            ["A1:A2", "B1:C1"],
            ["id", "age", "Before bmi", "After bmi"],
        ),
    ],
)
def test_a_header_of_several_rows(tmp_path, header, merges, names):
    path = write_book(tmp_path / "book.xlsx", [*header, *ALL], merges)
    for named in ([], ["id"], ["age"]):
        table = plain(read(path, named=named))
        assert table == dict(zip(names, map(list, zip(*ALL, strict=True)), strict=True))


def test_a_cell_merged_down_fills_its_rows(tmp_path):
    rows = [
        [],
        ["arm", "dose", "x"],
        ["a", 5, 1],
        [None, None, 7],
        [None, 2, 3],
        ["b", None, 9],
        [None, 4, 2],
    ]
    path = write_book(tmp_path / "book.xlsx", [[None, *row] for row in rows], ["B3:B5", "B6:B7", "C3:C4"])
    assert plain(read(path)) == {"arm": list("aaabb"), "dose": [5, 5, 2, None, 4], "x": [1, 7, 3, 9, 2]}


def beside(cells):
    return [["x", "y"], *([cell, i % 2] for i, cell in enumerate(cells))]


def test_measurements_in_text_are_a_flaw_and_bands_are_labels(saved):
    for cells in (
        ["<0.5", "<0.5", "< 0.5", "3.1"],
        [">100", "≥100", "88", ">100"],
        ["(12.5)", "(3)", "(0.4)"],
        ["12 mg", "15mg", "2.5 mg/dL"],
        ["ND"] * 9 + ["1.2", "3", "4.4", "0.7", "9"],
        [f"{i} widgets" for i in range(20)],
    ):
        assert isinstance(plain(saved(beside(cells)))["x"], Flaw), cells
    for cells in (["<=50K", ">50K"], ["<40", "40-60", ">60"], ["0", "1-5", ">5", ">5"], ["1st", "2nd", "3b"]):
        assert plain(saved(beside(cells)))["x"] == cells


@pytest.mark.parametrize("large", [0, 1e12])
def test_a_point_that_may_mark_thousands(text_file, monkeypatch, large):
    monkeypatch.setattr(delimited, "LARGE_BYTES", large)

    def load(separator, *cells):
        return read(text_file(f"x{separator}y\n" + "".join(f"{cell}{separator}1\n" for cell in cells)))

    for table in (
        load(";", "69.520", "1.001"),
        load("\t", "86.350", "850"),
        load(";", *["7"] * 300, "2.000"),
    ):
        assert "thousands" in table.columns["x"].flaw.cause
    for separator, other in ((",", "1.001"), (";", "0.125"), (";", "1234.567"), ("\t", "1.5")):
        table = load(separator, "69.520", other)
        assert (plain(table)["x"], table.ambiguous_points) == ([69.52, float(other)], set())
    assert load("\t", "69.520", "1.001").ambiguous_points == {"x"}


@pytest.mark.parametrize("large", [0, 1e12])
@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ('"NA",1\n"ZA",2\n"",3', ["NA", "ZA", None]),
        ('"NA",1\n"ZA",2\nNA,3', ["NA", "ZA", None]),  # R, with both
        ('"NA",1\n"ZA",NA\n"ZA",3', ["NA", "ZA", "ZA"]),
        ('NA,1\n"ZA",2\n"BW",3', [None, "ZA", "BW"]),  # R
        ("NA,1\nZA,NA\nBW,3", [None, "ZA", "BW"]),
        ('"NA","1"\n"ZA","NA"\n"BW","3"', [None, "ZA", "BW"]),  # pandas, quoting every cell
        ('"NA",1\n"mild",2\n"",3', [None, "mild", None]),
        ('"NA",1\n"ZA",2\n"za",\n"BW",3', ["NA", "ZA", "za", "BW"]),
        ('"NA",1\n"NA",\n"NA",3', ["NA", "NA", "NA"]),
        ("NA,1\nNA,\nNA,3", [None, None, None]),
        ('"NA",1\n"ZA",2\n"BW",3', "flaw"),
        ("NA,1\nZA,2\n,3", "flaw"),
    ],
)
def test_na_among_codes(text_file, monkeypatch, large, rows, expected):
    monkeypatch.setattr(delimited, "LARGE_BYTES", large)
    path = text_file(f"country,y\n{rows}\n")
    found = plain(read(path))["country"]
    if expected != "flaw":
        assert found == expected
        return
    assert (found.where, found.spoils_labels) == ("line 2", True)
    assert "--na country=NA" in found.advice
    assert plain(read(path, na={"country": ["NA"]}))["country"][0] is None
    assert plain(read(path, na={"country": [""]}))["country"][0] == "NA"


def test_na_beside_true_nulls_is_a_level():
    assert plain(read(pl.DataFrame({"c": ["NA", None, "ZA"]}))) == {"c": ["NA", None, "ZA"]}


def spelled(table, name):
    text = table.as_labels(name, table.columns[name])
    assert isinstance(text, Text)
    return [text.values[code] if code >= 0 else None for code in text.codes]


def test_labels_keep_their_spelling(saved):
    for cells in (["0117", "117", None], ["250.1", "250.10"], ["AA", "Aa"], ["1:20", "1:40"]):
        for options in ({"labels": ["X"]}, {"target": "x"}):
            table = saved(beside(cells), **options)
            assert spelled(table, "x") == cells
            assert spelled(table.take(np.array([1])), "x") == cells[1:2]


def test_naming_labels_leaves_numbers_and_the_header_alone(text_file):
    path = text_file("a;1,0\nb;2,50\na;1,0\n")
    table = read(path, labels=["b", "2"], na={"b": ["a"]})
    assert plain(table) == plain(read(path)) == {"1": ["a", "b", "a"], "2": [1, 2.5, 1]}
    assert spelled(table, "2") == ["1.0", "2.50", "1.0"]


def test_codes_that_collide_as_numbers_are_a_flaw(saved):
    assert "zero" in saved(beside(["117"] * 300 + ["0117"])).columns["x"].flaw.cause
    assert plain(saved(beside(["01", "02", "10"])))["x"] == [1, 2, 10]


def test_arrow_still_reads_files_with_leading_zeros_in_text(text_file, in_bulk):  # noqa: F811
    table = read(
        text_file("day,zip,x,y\n01/02/2024 09:00,02134,0.5,1\n03/02/2024,10001,1.05,0\n"), target="y"
    )
    assert (plain(table)["zip"], in_bulk) == ([2134, 10001], [True])


def test_typed_labels_are_spelled_as_in_csv(tmp_path):
    path = tmp_path / "site.parquet"
    duckdb.connect().execute(
        f"""COPY (SELECT encode('Zürich') AS town, 0.2::FLOAT AS dose, 0.1::DECIMAL(38, 20) AS rate,
        true AS ok, 'a'::ENUM('a', 'b') AS arm, 9007199254740993 AS long,
        DATE '2024-01-31' AS day) TO '{path}'"""
    )
    given = {
        "town": ["Zürich".encode()],
        "dose": np.float32([0.2]),
        "rate": [Decimal("0.1")],
        "ok": [True],
        "arm": ["a"],
        "long": [2**53 + 1],
        "day": np.array(["2024-01-31"], "M8[D]"),
    }
    for source in (path, pd.DataFrame(given), pl.DataFrame(given)):
        table = read(source, labels=list(given))
        cells = [spelled(table, name)[0] for name in given]
        assert cells == ["Zürich", "0.2", "0.1", "1", "a", str(2**53 + 1), "2024-01-31"]
        assert table.columns["dose"][0] == float(np.float32(0.2))
    assert plain(read(pd.DataFrame({"c": pd.Categorical(np.float32([0.2]))}))) == {"c": ["0.2"]}
    assert read(np.float32([[0.2]]), labels=["1"]).spellings["1"].values == ["0.2"]


def test_more_codes_for_a_missing_cell(saved):
    rows = [["a", "b", "c"], [-999.0, "Unknown", 9], [2.5, "unknown", -999], [9, "4", 3]]
    table = saved(rows, na={None: ["-999", "unknown"], "C": ["9.0"]})
    assert plain(table) == {"a": [None, 2.5, 9], "b": [None, None, 4], "c": [None, None, 3]}


def test_codes_for_a_missing_cell_in_arrays(tmp_path):
    X = np.float32([[-99.9, 7], [7, 1]])
    np.savez(tmp_path / "site.npz", X=X, y=[7, -1])
    for source in (tmp_path / "site.npz", (X, [7, -1])):
        table = read(source, na={None: ["-99.9"], "2": ["7"], "y": ["-1"]})
        assert np.isnan(table.matrix).tolist() == [[True, True], [False, False]]
        assert plain(table) == {"y": [7, None]}
    assert not np.isnan(X).any()
    with pytest.raises(InputError, match="sparse"):
        read(sparse.csr_array(X), na={"2": ["7"]})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-be"])
def test_ordinary_encodings(text_file, encoding):
    mark = "\ufeff" * (encoding == "utf-16-be")
    for word in ("é", "µg", "€", "Größe", "l’œil", "°C"):
        content = f"{mark}{word}\ty\r\n{word}s\t1\r\nb\t2\r\n".encode(encoding)
        for data in (content, gzip.compress(content)):
            assert plain(read(text_file(data))) == {word: [f"{word}s", "b"], "y": [1, 2]}
    late = f"{mark}town,y\n" + f"{'a' * 99},1\n" * 3000 + "Orléans,2\n"
    assert read(text_file(late.encode(encoding))).columns["town"].values[-1] == "Orléans"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_long_file_is_judged_by_whole_characters(text_file, encoding):
    for shift in range(4):
        content = "a" * shift + "name,y\n" + f"{'😀' * 99},1\n" * 800
        assert read(text_file(content.encode(encoding))).columns["a" * shift + "name"].values == ["😀" * 99]
