"""Delimited text: every way of saving a table gives that table, and every fault names its line."""

import csv
import gzip
import io
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import support
from gradmesh_core import limits
from gradmesh_core.data.readers import bulk, delimited, read
from gradmesh_core.errors import InputError
from tables import plain

CLEAN = "age,dose,ward,y\n61,0.5,east,1\n47,,west,0\n55,1.25,east,1\n39,-2,far north,0\n"
EXPECTED = {
    "age": [61, 47, 55, 39],
    "dose": [0.5, None, 1.25, -2],
    "ward": ["east", "west", "east", "far north"],
    "y": [1, 0, 1, 0],
}
HEADER, *ROWS = CLEAN.splitlines()
BODY = "\n".join(ROWS) + "\n"


@pytest.fixture
def load(tmp_path):
    def load(content, *named, name="site.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read(path, named=named)

    return load


@pytest.fixture
def in_bulk(monkeypatch):
    """Send even small files to Arrow, in small blocks, and record whether it read each."""
    outcomes, original = [], bulk.read

    def spy(*arguments):
        table = original(*arguments)
        outcomes.append(table is not None)
        return table

    monkeypatch.setattr(delimited, "LARGE_BYTES", 0)
    monkeypatch.setattr(bulk, "read", spy)
    monkeypatch.setattr(bulk, "BLOCK_CHARACTERS", 1500)
    monkeypatch.setattr(bulk, "COLUMN_CHARACTERS", 0)
    return outcomes


def each_cell(template, separator=","):
    rows = (map(template.format, line.split(",")) for line in CLEAN.splitlines())
    return "".join(separator.join(row) + "\n" for row in rows)


SAVED = {
    "clean": CLEAN,
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "no last line end": CLEAN.strip(),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "runs of spaces": each_cell(' "{}"', "  \t"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": each_cell('"{}"').replace(".", ","),
    "quotes": each_cell('"{}"'),
    "spaces": each_cell("  {} "),
    "spaces round quotes": each_cell('  "{}" '),
    "blank rows": "\n" + CLEAN.replace("\n47", "\n\n  \n,,,\n47") + ",,,\n\n",
    "title": "Trial 7, all wards\n\n" + CLEAN,
    "padded title": "Trial 7,,,\n,,,\n" + CLEAN,
    "export details": "Exported,2024-01-31,,\nRows,4,,\nTarget,y,,\n" + CLEAN,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "group names": "Patient,,Stay,Outcome\n" + CLEAN,
    "units": f"{HEADER}\nyears,mg,-,-\n{BODY}",
    "dashes for units": f"{HEADER}\n-,-,,\n{BODY}",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators on rows": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "trailing separator on header": f"{HEADER},\n{BODY}",
    "pandas index": f",{HEADER}\n" + "".join(f"{i},{row}\n" for i, row in enumerate(ROWS)),
    "R row names": f"{HEADER}\n" + "".join(f'"{i}",{row}\n' for i, row in enumerate(ROWS, 1)),
    "savetxt header": "# " + CLEAN,
    "true minus": CLEAN.replace("-", "−"),
    "full-width number": CLEAN.replace("-2", "－２．０"),
    "booleans": CLEAN.replace(",1\n", ",TRUE\n").replace(",0\n", ",false\n"),
} | {
    f"missing as {word}": CLEAN.replace(",,", f",{word},")
    for word in ("?", "NA", "n/a", "NaN", "NULL", "#N/A", ".", "-", "None")
}


@pytest.mark.parametrize("way", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(load, way):
    for named in ((), ("Y",)):
        assert plain(load(SAVED[way], *named)) == EXPECTED


def test_arrow_reads_each_saved_form_the_same(load, in_bulk):
    for way, content in SAVED.items():
        assert plain(load(content)) == EXPECTED, way
    assert sum(in_bulk) > len(SAVED) / 2


def test_what_is_skipped_is_noted(load):
    assert load(CLEAN).notes == []
    for way, word in (("title", "above"), ("units", "line 2"), ("pandas index", "index")):
        (note,) = load(SAVED[way]).notes
        assert word in note


@pytest.mark.parametrize("above", ["", "|1x3 Cross validator\n", "Trial 7,,,\n", "# a, b, c\n"])
def test_columns_with_no_header_are_numbered(load, above):
    assert plain(load(above + BODY, "4")) == dict(zip("1234", EXPECTED.values(), strict=True))


@pytest.mark.parametrize(
    ("content", "named", "names", "rows"),
    [
        ("town,2019,2020\nA,1,2\nB,3,4\n", ["2020"], ["town", "2019", "2020"], 2),
        ("900,902,fat\n1.5,2.5,3\n2.5,1,4\n", ["fat"], ["900", "902", "fat"], 2),
        ("0,1,2,3\n5,6,7,8\n", [], ["0", "1", "2", "3"], 1),
        ("cap,kind\nflat,p\nbell,e\n", [], ["cap", "kind"], 2),
        ("flat,p\nbell,e\n", ["2"], ["1", "2"], 2),
        ("flat,p\nbell,e\nflat,p\nflat,e\n", [], ["1", "2"], 4),
        ("vote,y\nn,y\ny,y\nn,n\ny,y\n", ["y"], ["vote", "y"], 4),
        ("?,?,?\n1,2,3\n4,5,6\n", [], ["1", "2", "3"], 3),
        ("1,,,\n1,2,3,4\n4,5,6,7\n", [], ["1", "2", "3", "4"], 3),
        ("a,b,c\n?,?,?\n1,2,3\n", [], ["a", "b", "c"], 2),
        ("1,5;2,5\n3,5;4,5\n", [], ["1", "2"], 2),
        ('blood pressure\n120\n""\n130\n', [], ["blood pressure"], 3),
        ("dose\n1,5\n2,5\n", ["dose"], ["dose"], 2),
        ('"it\'s ""x""","a,b"\n1,2\n', [], ['it\'s "x"', "a,b"], 1),
        ("tags,y\na;b,1\nc;d,0\ne;f,1\n", [], ["tags", "y"], 3),
        ("a,b,c\n1,2,\n3,4,\n", [], ["a", "b", "c"], 2),
    ],
)
def test_the_header_is_found_and_no_row_is_lost(load, content, named, names, rows):
    table = load(content, *named)
    assert (list(table.columns), table.rows) == (names, rows)


def column(load, *cells, beside="1"):
    return plain(load("x;other\n" + "".join(f"{cell};{beside}\n" for cell in cells), "x"))["x"]


def test_words_for_missing_do_not_swallow_real_levels(load):
    assert column(load, "None", "Mild", "NA", " Mild ", "mild") == ["None", "Mild", None, "Mild", "mild"]
    assert column(load, "-", "-") == ["-", "-"]  # another site may hold the "+" rows
    assert column(load, "None", "None", "None", "3") == [None, None, None, 3]
    assert column(load, "1", "2", "a", "b") == ["1", "2", "a", "b"]


@pytest.mark.parametrize(
    "date", ["2024-01-31", "31/01/2024", "1/2/24", "31.01.2024", "2024-01-31T10:00:00Z", "5-Jan-24", "10:30"]
)
def test_dates_are_recognised(load, date):
    assert column(load, date, "", date) == "dates"


@pytest.mark.parametrize(
    ("cells", "beside", "numbers"),
    [
        (["1,234", "0,5"], "1", [1.234, 0.5]),
        (["1,234", "2"], "0,5", [1.234, 2]),
        (["1,234", "2"], "0.5", [1234, 2]),
        (["1,234", "2,000.5"], "1", [1234, 2000.5]),
        (["1.234", "2.000,5"], "1", [1234, 2000.5]),
        (["1\u00a0234,5", "2"], "1", [1234.5, 2]),
        (["1.234", "0.250"], "1", [1.234, 0.25]),
    ],
)
def test_separators_in_numbers_follow_the_evidence(load, cells, beside, numbers):
    assert column(load, *cells, beside=beside) == numbers


@pytest.mark.parametrize(
    ("cells", "beside", "cause"),
    [
        (["1", "oops", "3"], "1", "is not a number"),
        (["1", "1_000", "3"], "1", "is not a number"),
        (["1", "#DIV/0!", "3"], "1", "is not a number"),
        (["1", "-inf", "3"], "1", "is infinite"),
        (["1", "1,234", "3"], "1", "ambiguous"),
        (["1", "1.234", "3"], "0,5", "ambiguous"),
        (["0.5", "1,001", "0.7"], "1", "ambiguous"),
        (["0.5", "0,6", "0.7"], "1", "marks decimals"),
        (["", "12%", "15%"], "1", "percent"),
    ],
)
def test_a_bad_cell_is_a_flaw_with_its_line(load, cells, beside, cause):
    flaw = column(load, *cells, beside=beside)
    assert (flaw.where, flaw.cell) == ("line 3", cells[1])
    assert cause in flaw.cause


def test_a_late_flaw_has_its_true_line(load, in_bulk):
    rows = '1,2,3,"two\nlines"\n\n' + "1,2,3,a\n" * 3000 + "1,oops,3,a\n"
    assert load("Title\n\na,b,c,d\n" + rows).columns["b"].flaw.where == "line 3007"
    assert load("a,b,c,d\n\n" + "1,2,3,4\n" * 300 + "1,2,3,x\n").columns["d"].flaw.where == "line 303"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no rows"),
        ("\n,,\n", "no rows"),
        ("a,b\n", "no rows"),
        ("a,b\n1,2\nsecret\n3,4\n", "line 3 has 1 cell, but the header has 2"),
        ("a,b\n1,2\n3,4\n5,6,secret\n", "line 4 has 3 cells"),
        ("1,2\n1,2,3\n4,5,6\n7,8,9\n", "line 1 has 2 cells"),
        ("a,b\n7,1,5\n3,2,5\n", "line 2 has 3 cells"),
        ('a,b\n1,x\n2,"secret\n3,y\n4,"z\n', "line 3 has a quote"),
        ("Age,b, age\n1,2,3\n", "columns 1 and 3 have the same name"),
        ("a,b\n1,2\n".encode("utf-16-le"), "not text in UTF-8"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "damaged"),
        pytest.param("1," * limits.NAMED_COLUMNS + "1\n", "limit is 20,000", id="too wide"),
    ],
)
def test_refusals_name_the_file_and_the_cause(load, content, message):
    with pytest.raises(InputError, match=rf"site\.csv: .*{message}") as raised:
        load(content)
    assert "secret" not in str(raised.value)


def test_a_path_that_is_no_file_is_refused(tmp_path):
    with pytest.raises(InputError, match="No such file"):
        read(tmp_path / "absent.csv")
    with pytest.raises(InputError, match="folder"):
        read(tmp_path)


def test_a_path_is_never_a_pattern(load, in_bulk):
    load("a,b\n9,9\n", name="it's 1.csv")
    assert plain(load(CLEAN, name="it's [1]*.csv")) == EXPECTED
    assert all(in_bulk)


def test_floats_are_exact_in_both_readers_and_in_threads(tmp_path, in_bulk, monkeypatch):
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=(3000, 4)) * 10.0 ** rng.integers(-300, 300, size=(3000, 4))
    np.savetxt(tmp_path / "x.csv", numbers, fmt="%.17g", delimiter=",")
    for large in (0, 1e12):
        monkeypatch.setattr(delimited, "LARGE_BYTES", large)
        with ThreadPoolExecutor(3) as pool:
            for table in pool.map(read, [tmp_path / "x.csv"] * 3):
                assert np.array_equal(np.column_stack(list(table.columns.values())), numbers)
    assert in_bulk == [True] * 3


ODD_CELLS = [
    "",
    " ",
    "?",
    " NA",
    "-",
    "None",
    "nan",
    "inf",
    "1e999",
    "1_0",
    "+-1",
    "0x1F",
    "1,234",
    "1.234",
    "2,5",
]
ODD_CELLS += [
    "2.5",
    " 7 ",
    "1 000",
    "true",
    "x",
    "a\nb",
    "a\r\nb",
    'say "x"',
    "#",
    "2024-01-31",
    "１２",
    "07",
    "Total",
    "<0.5",
    "\\N",
]
ODD_LINES = ["", "  ", "{0}{0}{0}{0}", "?{0}?{0}?{0}?{0}?", "1{0}2", "1{0}2{0}3{0}4{0}a{0}", "# note"]
ODD_LINES += ['1{0}2{0}3{0}4{0}"a', '1{0}2{0}3{0}4{0}  "a"', '1{0}2{0}3{0}4{0}"a"b', "1{0}2{0}3{0}4{0}a{0}?"]


def odd_file(rng):
    """A regular file with one oddity, which lies past the rows that the layout is judged by."""
    separator, mark, end = rng.choice(",;\t|"), rng.choice(".,"), rng.choice(["\n", "\r\n"])
    rows = [[f"{rng.gauss(0, 9):.2f}".replace(".", mark) for _ in range(4)] + ["a"] for _ in range(210)]
    is_cell = rng.random() < 0.6
    if is_cell:
        rows[205][rng.choice([0, 3, 4])] = rng.choice(ODD_CELLS)
    text = io.StringIO(newline="")
    text.write(rng.choice(["", "\ufeff", "Title" + end * 2, f'"Two{end}lines"{end}']))
    csv.writer(text, delimiter=separator, lineterminator=end).writerows([list("pqrst"), *rows])
    if not is_cell:
        text.write(rng.choice(ODD_LINES).format(separator) + end)
    return text.getvalue()


def test_arrow_never_changes_the_reading(load, in_bulk, monkeypatch, files=80):
    def outcome(content, large):
        monkeypatch.setattr(delimited, "LARGE_BYTES", large)
        try:
            return plain(load(content))
        except InputError as error:
            return str(error)

    for seed in range(files):
        content = odd_file(random.Random(seed))
        assert outcome(content, 0) == outcome(content, 1e12), seed
    assert 0.5 < np.mean(in_bulk) < 1  # it both read files and handed them back


@pytest.mark.soak
def test_arrow_never_changes_the_reading_of_many_files(load, in_bulk, monkeypatch):
    test_arrow_never_changes_the_reading(load, in_bulk, monkeypatch, files=2000)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("heart-disease/processed.switzerland.data", {}),
        ("wine-quality/winequality-red.csv", {"sep": ";"}),
        ("adult/adult.test", {"header": None, "skiprows": 1}),
    ],
)
def test_real_files_match_pandas(name, options):
    path = support.data(name)
    frame = pd.read_csv(path, skipinitialspace=True, na_values="?", **options)
    expected = [[None if pd.isna(cell) else cell for cell in cells] for _, cells in frame.items()]
    assert list(plain(read(path)).values()) == expected


def test_readers_import_only_what_they_need(tmp_path):
    (tmp_path / "small.csv").write_text(CLEAN)
    (tmp_path / "sparse").write_text("1 2:3\n")
    np.savez(tmp_path / "arrays.npz", X=np.eye(2), y=[0, 1])
    pd.read_csv(tmp_path / "small.csv").to_parquet(tmp_path / "rows.parquet")
    script = """if True:
        import sys
        from gradmesh_core.data.readers import delimited, read
        def loaded(*files):
            for file in files:
                read(file)
            heavy = {"duckdb", "pandas", "polars", "pyarrow", "scipy", "sklearn"}
            print(*sorted(heavy & set(sys.modules)))
        loaded("small.csv", "arrays.npz")
        loaded("sparse")
        delimited.LARGE_BYTES = 0
        loaded("small.csv", "rows.parquet")
    """
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert output.splitlines() == ["", "scipy", "pyarrow scipy"]
