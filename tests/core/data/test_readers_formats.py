"""Parquet, spreadsheets, LIBSVM, NumPy files, frames and arrays."""

import datetime
import gzip

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

import support
from gradmesh_core import limits
from gradmesh_core.data.readers import libsvm, read
from gradmesh_core.errors import InputError
from tables import plain

DAY = datetime.date(2024, 1, 31)
GIVEN = {
    "n": [1, None, 3],
    'a "x"': [0.1, 1 / 3, None],
    "ok": [True, None, False],
    "ward": [" east", None, "None"],
    "day": [DAY, DAY, None],
}
EXPECTED = GIVEN | {"ok": [1, None, 0], "ward": ["east", None, "None"], "day": "dates"}


def workbook(path, *sheets):
    book = openpyxl.Workbook(write_only=True)
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


@pytest.mark.parametrize(
    "frame", [pd.DataFrame(GIVEN), pd.DataFrame(GIVEN).convert_dtypes(), pl.DataFrame(GIVEN)]
)
def test_frames(frame):
    table = read(frame)
    assert (plain(table), table.target) == (EXPECTED, None)
    assert read(table) is table


def test_a_category_stays_labels_and_infinity_is_a_flaw():
    columns = plain(read(pd.DataFrame({"c": pd.Categorical([1, None, 3]), "x": [1, np.inf, 2]})))
    assert [label and float(label) for label in columns["c"]] == [1, None, 3]
    assert (columns["x"].where, columns["x"].cause) == ("row 2", "is infinite")


def test_the_target_of_a_frame_takes_a_free_name():
    table = read((pd.DataFrame({"Y": [1, 2]}), pd.Series(["no", "yes"])))
    assert plain(table) == {"Y": [1, 2], table.target: ["no", "yes"]}
    assert table.target.lower() != "y"


def test_parquet(tmp_path):
    path = tmp_path / "n=7" / "it's [1]*"
    path.parent.mkdir()
    with path.open("wb") as file:
        pl.DataFrame(GIVEN | {"__index_level_0__": [4, 5, 6]}).write_parquet(file)
    assert plain(read(path)) == EXPECTED
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(InputError, match="damaged"):
        read(path)


def test_a_workbook_with_notes_a_title_and_a_margin(tmp_path):
    rows = [[None, *row] for row in [["Trial 7"], [], GIVEN, *zip(*GIVEN.values(), strict=True)]]
    table = read(workbook(tmp_path / "book.xlsx", [["Exported today"]], [[], *rows]))
    assert plain(table) == EXPECTED
    assert any("sheet 2" in note for note in table.notes)


def test_the_job_picks_the_sheet_and_an_error_cell_is_a_flaw(tmp_path):
    data = [[], ["x", "y"], [1, "#N/A"], ["#DIV/0!", 0], [3, 1]]
    columns = plain(read(workbook(tmp_path / "book", [list("abc"), [1, 2, 3]], data), named=["y"]))
    assert (columns["x"].where, columns["y"]) == ("row 4", [None, 0, 1])


def test_a_matrix_is_not_copied():
    X = np.array([[1.0, np.nan], [3.0, 4.0]])
    table = read((X, [True, False]))
    assert table.matrix is X
    assert (plain(table), table.target) == ({"y": [1, 0]}, "y")
    assert (read(X).columns, read(X).target) == ({}, None)
    assert np.isnan(read(np.ma.masked_equal([[1, 2]], 2)).matrix).tolist() == [[False, True]]
    S = sparse.csr_matrix(np.eye(2))
    assert np.shares_memory(read(S).matrix.data, S.data)


def test_a_sparse_matrix_is_tidied_without_touching_the_callers():
    S = sparse.csr_array(([1.0, 2.0, 0.0], [1, 1, 0], [0, 3]), shape=(1, 2))
    matrix = read(S).matrix
    assert (matrix.toarray().tolist(), matrix.nnz, S.nnz) == ([[0, 3]], 1, 3)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ((np.eye(2), [1, 2, 3]), "2 rows"),
        (np.ones(3), "shape"),
        (None, "give a path"),
        (np.ones((0, 3)), "no rows"),
        ([[1, 2], [3], [4]], "differ in length"),
        ([["a", 1]], "not numbers"),
        (np.eye(2) * 1j, "complex"),
        (np.array([[1, np.nan], [-np.inf, 2]]), "row 2, column 1"),
        (sparse.coo_array([[0, 1], [0, np.nan]]), "row 2, column 2"),
        (sparse.csr_array((1, limits.MATRIX_COLUMNS + 1)), "limit"),
        (pd.DataFrame([[1, 2]], columns=["a", "A "]), "same name"),
        (pl.LazyFrame({"a": [1]}), "collect"),
    ],
)
def test_bad_arrays_are_refused(source, message):
    with pytest.raises(InputError, match=message):
        read(source)


def test_npz(tmp_path):
    path = tmp_path / "site.npz"
    np.savez_compressed(path, x=np.eye(2, dtype=np.int8), y=np.array([["a"], ["b"]]))
    table = read(path)
    assert (table.matrix.dtype, table.matrix.tolist()) == (np.float64, [[1, 0], [0, 1]])
    assert plain(table) == {"y": ["a", "b"]}
    for arrays, message in (({"data": np.eye(2)}, "called X and y"), ({"X": np.array([[{}]])}, "object")):
        np.savez(path, **arrays)
        with pytest.raises(InputError, match=rf"site\.npz: .*{message}"):
            read(path)


def assert_matches_scikit_learn(path):
    X, y = load_svmlight_file(str(path), zero_based=False)
    table = read(path)
    assert table.matrix.shape == X.shape
    assert (table.matrix != X).nnz == 0
    assert table.matrix.indices.dtype == table.matrix.indptr.dtype == np.int32
    assert np.array_equal(table.columns[table.target], y)


def test_a9a():
    assert_matches_scikit_learn(support.data("libsvm/a9a.t"))


def test_libsvm_across_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(libsvm, "BLOCK_CHARACTERS", 100)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 30)) * (rng.random((200, 30)) < 0.08)
    path = tmp_path / "site"
    dump_svmlight_file(X, rng.normal(size=200), str(path), zero_based=False, comment="a", query_id=range(200))
    assert_matches_scikit_learn(path)


def test_libsvm_as_people_write_it(tmp_path):
    path = tmp_path / "site.csv"
    path.write_bytes(gzip.compress(b"\xef\xbb\xbf-1\r\n\r\n+1\t3:.5  1:1e1 2:0 # 9:9\r\n"))
    table = read(path)
    assert (table.matrix.toarray().tolist(), plain(table)) == ([[0, 0, 0], [10, 0, 0.5]], {"y": [-1, 1]})
    assert table.matrix.indices.tolist() == [0, 2]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("1 0:1", "feature 0"),
        ("1 2:1 5:1 2:3", "twice"),
        ("1 2:nan", "not a LIBSVM row"),
        ("1,2 2:1", "not a LIBSVM row"),
        ("2:1 3:1", "not a LIBSVM row"),
        ("1 2:1e999", "too large"),
        ("1 99999999999999:1", "limit"),
    ],
)
def test_a_bad_libsvm_row_is_named(tmp_path, row, message):
    path = tmp_path / "site"
    path.write_text(f"1 2:1\n\n0\n1 2:1\n{row}\n0 1:1\n")
    with pytest.raises(InputError, match=f"line 5 .*{message}"):
        read(path)
