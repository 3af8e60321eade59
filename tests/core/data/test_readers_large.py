"""What Arrow reads: large CSV files as the csv module would, and Parquet from several writers."""

import datetime
import os
import sys
from decimal import Decimal

import duckdb
import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet
from test_readers_text import in_bulk  # noqa: F401

from gradmesh_core.data.readers import delimited, read
from tables import plain

START = "x,dose,ward\n" + "".join(f"{i},{i / 8},{['ZA', 'BW'][i % 2]}\n" for i in range(400))


@pytest.mark.parametrize(
    "late",
    [
        ",,\n  \n",
        "?,?,?\n",
        "1,oops,ZA\n",
        "1,nan(1),ZA\n",
        "1, None,ZA\n",
        "1,2,5'3\"\n",
        '1,2,"' + "many\nlines" * 400 + '"\n',
        "1,NA,NA\n",
        "1,,NA\n",
        '1,NA,"NA"\n',
        "\ufeff1,2,ZA\n" * 300,
        "1,2,Orléans\n" * 3,
    ],
    ids=lambda late: ascii(late[:14]),
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_late_oddity_stays_with_arrow_and_reads_alike(tmp_path, in_bulk, monkeypatch, late, encoding):  # noqa: F811
    path = tmp_path / "site.csv"
    path.write_text(START + late + "7,8,ZA\n", encoding=encoding)
    large = read(path)
    monkeypatch.setattr(delimited, "LARGE_BYTES", 1e12)
    assert (plain(large), in_bulk) == (plain(read(path)), [True])


def test_text_that_is_nearly_all_outside_ascii(tmp_path):
    for name in ("市", "市a", "市ab"):
        (tmp_path / "site.csv").write_text(f"{name}\n" + f"{'東京' * 99}\n" * 1000, encoding="utf-8")
        assert read(tmp_path / "site.csv", named=[name]).columns[name].values == ["東京" * 99]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems' names are Unicode")
def test_a_name_that_is_not_utf8(tmp_path):
    path = tmp_path / os.fsdecode(b"Z\xfcrich")
    with path.open("wb") as file:
        parquet.write_table(pa.table({"x": [1]}), file)
    assert plain(read(path)) == {"x": [1]}


def test_parquet_types(tmp_path):
    moment = datetime.datetime(2024, 1, 31, 10, 30, 0, 500_000)
    given = {
        "small": pa.array([None, -3, 4], pa.int8()),
        "unsigned": pa.array([2**64 - 1, None, 0], pa.uint64()),
        "half": pa.array(np.float16([0.5, 1, 2])),
        "money": pa.array([Decimal("0.1"), None, Decimal("1234567.891")], pa.decimal128(38, 20)),
        "nothing": pa.nulls(3),
        "unused": pa.DictionaryArray.from_arrays(pa.array([2, None, 0], pa.int8()), ["a", "b", "c"]),
        "no text": pa.array([None] * 3, pa.string()),
        "nested": pa.array([{"a": 1, "b": 2}, None, {"a": 1, "b": 2}]),
        "after": ["z", "", None],
        "at": pa.array([moment, None, moment.replace(microsecond=0)], pa.timestamp("us", "Europe/Oslo")),
    }
    parquet.write_table(pa.table(given), tmp_path / "site", row_group_size=2)
    assert plain(read(tmp_path / "site", labels=["at"])) == {
        "small": [None, -3, 4],
        "unsigned": [2.0**64, None, 0],
        "half": [0.5, 1, 2],
        "money": [0.1, None, 1234567.891],
        "nothing": [None] * 3,
        "unused": ["c", None, "a"],
        "no text": [None] * 3,
        "nested": ["{'a': 1, 'b': 2}", None, "{'a': 1, 'b': 2}"],
        "after": ["z", None, None],
        "at": ["2024-01-31 10:30:00.5+00", None, "2024-01-31 10:30:00+00"],
    }


@pytest.mark.parametrize("version", ["V1", "V2"])
def test_parquet_text_in_each_encoding_keeps_its_order(tmp_path, version):
    rows = "SELECT 'p' || (9999 - i) AS id, 'w' || (9999 - i) // 1000 AS ward FROM range(9999) AS numbers(i)"
    duckdb.execute(
        f"COPY ({rows}) TO '{tmp_path}/s.parquet' (PARQUET_VERSION {version}, ROW_GROUP_SIZE 2048)"
    )
    table = read(tmp_path / "s.parquet")
    assert plain(table)["id"] == [f"p{9999 - i}" for i in range(9999)]
    assert plain(table)["ward"] == [f"w{(9999 - i) // 1000}" for i in range(9999)]
    assert table.columns["ward"].values == [f"w{9 - i}" for i in range(10)]
