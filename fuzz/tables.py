"""Tables: CSV through both of its parsers, LIBSVM, and the checks round workbooks, Parquet and .npz."""

import csv
import gzip
import io
import random
import tempfile
import zipfile
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import polars as pl

from fuzz.edits import mutate_text
from gradmesh_core.data.readers import bulk, delimited, lines, read
from gradmesh_core.data.table import Dates, Table, Text
from gradmesh_core.errors import InputError

WORKBOOKS = Path(__file__).parent.parent / "tests/core/data/workbooks"
OPTIONS: list[dict[str, Any]] = [
    {},
    {"named": ["y"], "target": "y"},
    {"named": ["x", "y"], "labels": ["x", "day"]},
    {"na": {None: ["-9"], "ward": [""]}, "keep_dates": True},
]
WORDS = [
    *',;\t| "\n\r\0#:.-+e0\ufeff\x85\xa0\x1f',
    *('""', '" ', '"\n"', "\r\n", ",,,,\n", "NA", '"NA"', "nan", "None", "inf", "1e999", "1e308", "007"),
    *("1,234", "1.234", "2,5", "−3", "１２", "²", "true", "Total", "Mean", "<0.5", "12 mg", "2024-01-31"),
    *("1_0", "5%", "é", "ZA", "9" * 30, " 3:1", " qid:1", "<c/>", "<f>1</f>", "XFD", "1048576", 't="s"'),
]


def seeds() -> list[bytes]:
    """The first byte of each chooses the job's options."""
    wards = ["ZA", "BW", "a, b"]
    rows = [[i % 7, round(i / 7 - 2, 3), wards[i % 3], f"2024-01-{i + 1:02}", i % 2] for i in range(24)]
    rows[15][1] = "NA"
    names = ["x", "dose", "ward", "day", "y"]
    texts = []
    for separator in ",;\t":
        text = io.StringIO()
        csv.writer(text, delimiter=separator, lineterminator="\n").writerows([names, *rows])
        texts.append(text.getvalue())
    texts += [
        "Title\n\n" + texts[1].replace(".", ","),
        "x;y\n" + "".join(f"{i * 37};{i % 3}\n" for i in range(30)),
        "Before,,After,\nx,y,x,y\nkg,m,kg,m\n" + "1,2,3,4\n5,7,1,2\n" * 3 + "18,27,12,18\n",
        "1 1:0.5 3:2 # note\n0 qid:3 2:1e3\n-1\n",
    ]
    files = [text.encode() for text in texts]
    files += [texts[0].encode("utf-16"), gzip.compress(files[0], mtime=0)]
    frame = pl.read_csv(files[0], null_values="NA", try_parse_dates=True)
    frame.write_parquet(parquet := io.BytesIO(), compression="uncompressed")
    np.savez(arrays := io.BytesIO(), X=np.eye(3), y=["a", "b", "a"])
    files += [parquet.getvalue(), arrays.getvalue(), *map(Path.read_bytes, sorted(WORKBOOKS.iterdir()))]
    return [bytes([i]) + file for i, file in enumerate(files)]


def mutate(data: bytes, rng: random.Random) -> bytes:
    """A zip archive is changed inside one of its parts, or its checksums would refuse every change."""
    job = bytes([rng.randrange(len(OPTIONS))])
    try:
        with zipfile.ZipFile(io.BytesIO(data[1:])) as archive:
            parts = {name: archive.read(name) for name in archive.namelist()}
        name = rng.choice(list(parts))
    except Exception:  # any other format, or a damaged archive
        return job + _changed(data[1:], rng)
    parts[name] = _changed(parts[name], rng)
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, part in parts.items():
            archive.writestr(name, part)
    return job + packed.getvalue()


def _changed(data: bytes, rng: random.Random) -> bytes:
    if b"\0" not in data:
        return mutate_text(data, rng, WORDS)
    at = rng.randrange(len(data))
    return data[:at] + rng.randbytes(1) + data[at + 1 :]  # a binary format's offsets stay as they were


def check(data: bytes) -> None:
    path = Path(tempfile.gettempdir(), "table")
    path.write_bytes(data[1:])
    options = OPTIONS[sum(data[:1]) % len(OPTIONS)]
    # Small heads and blocks put most of a small file where a large file's oddities would lie.
    with patch.object(lines, "HEAD_LINES", 12):
        small = _outcome(path, options)
        with (
            patch.object(delimited, "LARGE_BYTES", 0),
            patch.multiple(bulk, BLOCK_CHARACTERS=100, COLUMN_CHARACTERS=0),
        ):
            large = _outcome(path, options)
    assert repr(small) == repr(large), "it reads differently as a large file"
    if isinstance(small, InputError):
        raise small


def _outcome(path: Path, options: dict[str, Any]) -> object:
    try:
        table = read(path, **options)
    except InputError as error:
        return error
    columns = {name: _cells(column, table) for name, column in table.columns.items()}
    spellings = {name: _cells(text, table) for name, text in table.spellings.items()}
    return columns, spellings, table.notes, sorted(table.ambiguous_points)


def _cells(column: Any, table: Table) -> object:
    if isinstance(column, Dates):
        return column.cells and _cells(column.cells, table)
    if isinstance(column, Text):
        assert len(column.codes) == table.rows
        return [[*column.values, None][code] for code in column.codes], column.flaw, column.doubtful_na
    assert column.shape == (table.rows,)
    assert not np.isinf(column).any()
    return (column + 0.0).tolist()
