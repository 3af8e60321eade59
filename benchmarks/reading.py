"""reading large CSV and Parquet files of several shapes, beside pandas and polars on one thread"""

import gzip
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from benchmarks.harness import REPEATS
from gradmesh_core.data.readers import read

CELLS = 12_000_000  # in each table
TARGET = 1.5


def tables() -> Iterator[tuple[str, pl.DataFrame]]:
    rng = np.random.default_rng(0)
    words = np.array(["north", "south", "east", "west wing", "day care, adults"])

    def table(columns: int, *makers: Callable[[int], Any]) -> pl.DataFrame:
        rows = CELLS // columns
        return pl.DataFrame({f"x{j}": makers[j % len(makers)](rows) for j in range(columns)})

    def decimals(rows: int) -> Any:
        return rng.normal(size=rows).round(6)

    def integers(rows: int) -> Any:
        return rng.integers(rng.choice([2, 100, 100_000]), size=rows)

    def labels(rows: int) -> Any:
        return pl.Series(words).gather(rng.integers(len(words), size=rows))

    def gaps(maker: Callable[[int], Any]) -> Callable[[int], Any]:
        return lambda rows: pl.Series(maker(rows)).scatter(np.flatnonzero(rng.random(rows) < 0.15), None)

    def identifiers(rows: int) -> Any:
        return "P" + pl.Series(rng.permutation(rows)).cast(pl.String)

    def days(rows: int) -> Any:
        return np.datetime64("2015-01-01") + rng.integers(3000, size=rows)

    yield "decimals", table(60, decimals)
    yield "17 digits", table(60, lambda rows: rng.normal(size=rows))
    yield "tall", table(3, decimals, decimals, integers)
    yield "wide", table(2_000, decimals)
    yield "integers", table(40, integers)
    yield "half text", table(40, decimals, labels)
    yield "missing", table(30, gaps(decimals), gaps(integers), gaps(labels))
    yield "registry", table(20, identifiers, days, *[decimals, integers, gaps(labels)] * 6)


def run(folder: Path) -> None:
    assert pl.thread_pool_size() == 1
    csv = folder / "rows.csv"
    for name, frame in tables():
        frame.write_csv(csv)
        compare(f"CSV, {name}", csv, "pandas", pd.read_csv)
        if name == "decimals":
            (folder / "rows.gz").write_bytes(gzip.compress(csv.read_bytes(), 1))
            compare("CSV, gzip", folder / "rows.gz", "pandas", pd.read_csv)
            frame.write_csv(csv, separator=";", decimal_comma=True)
            compare("CSV, decimal commas", csv, "pandas", partial(pd.read_csv, sep=";", decimal=","))
            frame.write_csv(csv, line_terminator="\r\n")
            compare("CSV, Windows line ends", csv, "pandas", pd.read_csv)
        if name == "missing":
            frame.write_csv(csv, quote_style="always", null_value="NA")
            compare("CSV, quoted, with NA", csv, "pandas", pd.read_csv)
        frame.write_parquet(folder / "rows.parquet")
        compare(f"Parquet, {name}", folder / "rows.parquet", "polars", pl.read_parquet)


def compare(what: str, path: Path, peer: str, theirs: Callable[[Path], Any]) -> None:
    """The least CPU time of each, over all threads, which other work on the machine hardly changes."""
    passes = [[cpu_seconds(reader, path) for reader in (read, theirs)] for _ in range(REPEATS)]
    ours, plain = np.min(passes, axis=0)
    missed = "  MISSED" * bool(ours > TARGET * plain)
    print(f"  {what:24} {ours:6.3f} s  {ours / plain:5.2f}× {peer} ({plain:.3f} s){missed}", flush=True)


def cpu_seconds(reader: Callable[[Path], Any], path: Path) -> float:
    began = time.process_time()
    reader(path)
    return time.process_time() - began
