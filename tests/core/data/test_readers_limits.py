"""A small file that would unpack to a huge table is refused, and a lack of memory is one line.

The files in workbooks/ hold 40 made-up rows of x and y.
"""

import gzip
import struct
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest

from gradmesh_core import limits
from gradmesh_core.data.readers import read
from gradmesh_core.errors import InputError
from tables import plain

WORKBOOKS = Path(__file__).with_name("workbooks")
SHEET = "xl/worksheets/sheet1.xml"
ROWS = b"x,y\n" + b"1.5,0\n2.5,1\n" * 200


def workbook(folder, ending, *edits):
    """A copy of a sample, where each edit is a part, some of its bytes, and what to put before those."""
    path = folder / f"site.{ending}"
    with zipfile.ZipFile(WORKBOOKS / f"rows.{ending}") as sample:
        parts = {name: sample.read(name) for name in sample.namelist()}
    for name, mark, added in edits:
        before, found, after = parts.get(name, b"").rpartition(mark) if mark else (b"", b"", b"")
        assert found == mark
        parts[name] = before + added + mark + after
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, part in parts.items():
            archive.writestr(name, part)
    return path


def with_rows(folder, rows, *edits):
    return workbook(folder, "xlsx", (SHEET, b"</sheetData>", rows), *edits)


def with_stray_cell(folder, address):
    return with_rows(folder, b'<row r="1048576"><c r="%b"><v>1</v></c></row>' % address.encode())


def refusal(path):
    with pytest.raises(InputError) as raised:
        read(path)
    return str(raised.value)


@pytest.mark.parametrize("ending", ["xls", "xlsb", "ods"])
def test_each_kind_of_workbook_reads_alike(ending):
    expected = plain(read(WORKBOOKS / "rows.xlsx"))
    found = plain(read(WORKBOOKS / f"rows.{ending}"))
    assert found == {name: pytest.approx(cells, rel=1e-14) for name, cells in expected.items()}


@pytest.mark.parametrize("address", ["C1048576", "BZ1048576", "XFD1048576"])
def test_a_stray_cell_is_named(tmp_path, address):
    assert f"stray cell far from its table, and so reaches to {address};" in refusal(
        with_stray_cell(tmp_path, address)
    )


def test_a_stray_cell_below_a_long_table(tmp_path):
    rows = b"".join(b'<row r="%d"><c r="A%d"><v>1</v></c></row>' % (i, i) for i in range(42, 40_000))
    assert "stray" in refusal(with_rows(tmp_path, rows + b'<row><c r="C1048576"><v>1</v></c></row>'))


def test_a_stray_cell_with_no_address(tmp_path):
    row = b'<row r="1048576">' + b"<c/>" * 100 + b"<c><v>1</v></c></row>"
    assert "CW1048576" in refusal(with_rows(tmp_path, row))


def test_a_stray_cell_in_the_other_kinds_of_workbook(tmp_path):
    far = b'<table:table-row table:number-rows-repeated="1000000"/><table:table-row>'
    far += b'<table:table-cell table:number-columns-repeated="77"/>'
    far += b'<table:table-cell office:value-type="float" office:value="1"/></table:table-row>'
    assert "BZ2048042" in refusal(workbook(tmp_path, "ods", ("content.xml", b"</table:table>", far)))

    far = b"\0\x04" + struct.pack("<I", 1048575) + b"\x05\x10" + struct.pack("<IId", 77, 0, 1)
    assert "BZ1048576" in refusal(
        workbook(tmp_path, "xlsb", ("xl/worksheets/sheet1.bin", b"\x92\x01\0", far))
    )

    number = b"\x03\x02\x0e\0"
    old = (WORKBOOKS / "rows.xls").read_bytes()
    (tmp_path / "site.xls").write_bytes(old.replace(number + b"\x01\0\0\0", number + b"\xff\xff\xff\0"))
    assert "IV65536" in refusal(tmp_path / "site.xls")


def test_far_cells_that_hold_nothing_are_harmless(tmp_path):
    styled = b'<row r="1048576"><c r="XFC1048576" s="0"></c><c r="XFD1048576" s="0"/></row>'
    merged = (SHEET, b"<pageMargins", b'<mergeCells><mergeCell ref="C1:XFD1048576"/></mergeCells>')
    assert read(with_rows(tmp_path, styled, merged)).rows == 40


def test_overlapping_merges(tmp_path):
    merges = b"<mergeCells>" + b'<mergeCell ref="A2:A1048576"/>' * 1000 + b"</mergeCells>"
    assert "overlap" in refusal(with_rows(tmp_path, b"", (SHEET, b"<pageMargins", merges)))


def test_a_workbook_that_unpacks_hugely(tmp_path):
    assert "unpacks to over 8,000,000 bytes" in refusal(with_rows(tmp_path, b" " * 9_000_000))

    strings = ("xl/sharedStrings.xml", b"", b"<sst><si><t>%b</t></si></sst>" % (b"a" * 1_000_000))
    rows = b"".join(b'<row r="%d"><c r="A%d" t="s"><v>0</v></c></row>' % (i, i) for i in range(42, 300))
    assert "unpacks to over 200,000,000 bytes" in refusal(with_rows(tmp_path, rows, strings))

    copies = b'<table:table-row table:number-rows-repeated="1000000"><table:table-cell office:value="1" '
    copies += b'office:value-type="float" table:number-columns-repeated="90"/></table:table-row>'
    assert "cells" in refusal(workbook(tmp_path, "ods", ("content.xml", b"</table:table>", copies)))


def test_a_zip_archive_is_not_taken_for_a_locked_workbook(tmp_path):
    with zipfile.ZipFile(tmp_path / "site.zip", "w") as archive:
        archive.writestr("rows.csv", ROWS)
    assert "unzip it" in refusal(tmp_path / "site.zip")


@pytest.mark.parametrize(
    ("start", "unit", "times", "message"),
    [
        (b"", b"a", 3_000_000, "line 1 is over the limit of 2,000,000 characters"),
        (ROWS, b"1,", 3_000_000, "line 402 is over the limit"),
        (ROWS, b"\n", 9_000_000, "unpacks to over 8,000,000 bytes"),
        (b"", b"1 1:1\n", 2_000_000, "unpacks to over"),
        (b"", b"\n", 100_000, "blank lines"),
        (ROWS + b'1,"a\n', b"1,1\n", 100_000, "line 402 has a quote that does not close"),
    ],
    ids=["one line", "a late line", "blank rows", "LIBSVM", "a blank start", "an open quote"],
)
def test_text_past_a_limit(tmp_path, start, unit, times, message):
    (tmp_path / "site.gz").write_bytes(gzip.compress(start + unit * times))
    assert message in refusal(tmp_path / "site.gz")


def test_a_gzip_file_is_measured_past_its_start(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "UNPACKED_TEXT_BYTES", 20_000)
    monkeypatch.setattr(limits, "PACKING_RATIO", 20)
    start = "x,y\n" + "".join(f"{x},1\n" for x in np.random.default_rng(0).normal(size=300))
    (tmp_path / "site.gz").write_bytes(gzip.compress(start.encode() + b"1,1\n" * 50_000))
    assert "unpacks to over" in refusal(tmp_path / "site.gz")


@pytest.mark.parametrize("kind", ["<f8", "<U0"])
def test_an_array_whose_header_lies(tmp_path, kind):
    with zipfile.ZipFile(tmp_path / "site.npz", "w") as archive, archive.open("X.npy", "w") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": kind, "fortran_order": False, "shape": (10**9, 99)}
        )
    assert "damaged" in refusal(tmp_path / "site.npz")


def test_arrays_and_columns_packed_too_tightly(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "UNPACKED_ARRAY_BYTES", 10**6)
    monkeypatch.setattr(limits, "UNPACKED_CELLS", 10**5)
    monkeypatch.setattr(limits, "PACKING_RATIO", 100)
    np.savez_compressed(tmp_path / "bytes.npz", X=np.zeros((10**5, 2)))
    np.savez_compressed(tmp_path / "cells.npz", X=np.zeros((10**5, 9), np.int8))
    pl.DataFrame({"x": ["a" * 2_000_000]}).write_parquet(tmp_path / "bytes.parquet", statistics=False)
    pl.DataFrame({"x": np.zeros(10**6, int)}).write_parquet(tmp_path / "cells.parquet")
    for path in tmp_path.iterdir():
        assert f" {path.stem}, the limit" in refusal(path)


def test_a_garbled_name_in_an_archive(tmp_path):
    with zipfile.ZipFile(tmp_path / "site", "w") as archive:
        archive.writestr("é.npy", "")
    (tmp_path / "site").write_bytes((tmp_path / "site").read_bytes().replace("é".encode(), b"\xdc!"))
    assert "damaged" in refusal(tmp_path / "site")


def test_a_stata_header_that_lies(tmp_path):
    path = tmp_path / "site.dta"
    pyreadstat.write_dta(pd.DataFrame({"x": [1.5]}), path)
    path.write_bytes(path.read_bytes().replace(b"<N>\x01\0\0\0", b"<N>\0\0\0\x70"))
    assert "unpacks to over 20,000,000 cells" in refusal(path)


@pytest.mark.processes
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces ulimit -v")
def test_a_command_under_a_cap_on_memory_ends_with_one_line(tmp_path):
    (tmp_path / "line.gz").write_bytes(gzip.compress(b"a" * 1_000_000) * 200)
    column = np.resize(np.random.default_rng(0).integers(2, size=999_983, dtype=np.int8), 8_000_000)
    pl.DataFrame({f"x{j}": column for j in range(16)}).write_parquet(tmp_path / "real.parquet")
    for path, cause in (
        (with_stray_cell(tmp_path, "BZ1048576"), "stray cell"),
        (tmp_path / "line.gz", "unpacks to over"),
        (tmp_path / "real.parquet", "does not fit in memory"),
    ):
        command = [sys.executable, "-m", "gradmesh", "simulate", path, "--nodes", "2", "--target", "y"]
        capped = ["sh", "-c", 'ulimit -v 1000000; OPENBLAS_NUM_THREADS=1 exec "$@"', "sh", *command]
        done = subprocess.run(capped, capture_output=True, text=True, timeout=120)
        (line,) = done.stderr.splitlines()
        assert done.returncode == 2
        assert cause in line
