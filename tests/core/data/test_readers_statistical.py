"""SAS, SPSS and Stata files. Those in sas/ hold four made-up rows, and were written with ReadStat."""

import datetime
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import gradmesh
from gradmesh_core.data.readers import read, value_labels
from gradmesh_core.errors import InputError
from tables import plain

SAS = Path(__file__).with_name("sas")
WRITERS = {
    "sav": pyreadstat.write_sav,
    "zsav": partial(pyreadstat.write_sav, compress=True),
    "por": pyreadstat.write_por,
    "dta": pyreadstat.write_dta,
    "old dta": lambda frame, path: pyreadstat.write_dta(frame, path, version=10),
    "xpt": pyreadstat.write_xport,
    "old xpt": partial(pyreadstat.write_xport, file_format_version=5),
}
ROWS = pd.DataFrame(
    {
        "AGE": [61.5, np.nan, -47.25, 30],
        "WARD": ["east", "far north", "", "east"],
        "SEEN": [datetime.date(2024, 1, 31), None, datetime.date(1950, 6, 1), datetime.date(2024, 2, 29)],
        "AT": pd.to_datetime(["2024-01-31 10:30:05", None, "2024-01-31 23:00:00", "1999-12-31 01:02:03"]),
    }
)


@pytest.fixture
def labelled(tmp_path):
    def load(cells, labels, **keywords):
        path = tmp_path / "rows"
        pyreadstat.write_sav(pd.DataFrame({"x": cells}), path, variable_value_labels={"x": labels})
        return read(path, **keywords)

    return load


@pytest.mark.parametrize("kind", WRITERS)
@pytest.mark.parametrize("labels", [(), ("SEEN", "AT")])
def test_each_format_gives_the_table_of_a_clean_csv(tmp_path, kind, labels):
    WRITERS[kind](ROWS, tmp_path / "rows.txt")
    ROWS.to_csv(tmp_path / "rows.csv", index=False)
    assert plain(read(tmp_path / "rows.txt", labels=labels)) == plain(
        read(tmp_path / "rows.csv", labels=labels)
    )


@pytest.mark.parametrize("kind", [*WRITERS, "sas7bdat"])
def test_a_file_cut_short_is_refused(tmp_path, kind):
    path = tmp_path / "rows"
    if kind == "sas7bdat":
        shutil.copy(SAS / "ward.sas7bdat", path)
    else:
        WRITERS[kind](pd.concat([ROWS] * 100), path)
    whole = path.read_bytes()
    for size in np.random.default_rng(0).integers(520, 0.8 * len(whole), 20):
        path.write_bytes(whole[: size | 1])
        with pytest.raises(InputError, match="cut short"):
            read(path)


def test_sas_takes_labels_from_the_catalog_beside_it(tmp_path):
    assert plain(read(SAS / "ward.sas7bdat", labels=["seen"])) == {
        "age": [61.5, None, 47, None],  # the first gap is .A
        "sex": ["male", "female", "female", "male"],
        "unit": ["cardiology", "neurology", "cardiology", None],
        "seen": ["2020-01-01", "2020-02-01", None, "1960-01-01"],
    }
    assert plain(read(shutil.copy(SAS / "ward.sas7bdat", tmp_path)))["sex"] == [1, 2, 2, 1]
    with pytest.raises(InputError, match="catalog of formats"):
        read(SAS / "formats.sas7bcat")


def test_declared_missing_codes_are_missing(tmp_path):
    frame = pd.DataFrame({"x": [1.0, 2, 8, 95], "t": ["a", "b", "zz", "a"]})
    ranges = {"x": [8, {"lo": 90, "hi": 99}], "t": ["zz"]}
    labels = {"x": {1: "low", 2: "high", 8: "skipped"}}
    pyreadstat.write_sav(frame, tmp_path / "sav", missing_ranges=ranges, variable_value_labels=labels)
    assert plain(read(tmp_path / "sav")) == {"x": ["low", "high", None, None], "t": ["a", "b", None, "a"]}
    special = {"missing_user_values": {"x": ["a"]}, "variable_value_labels": {"x": {"a": "skipped"}}}
    pyreadstat.write_dta(pd.DataFrame({"x": [1.5, "a", 3.0]}), tmp_path / "dta", **special)
    assert plain(read(tmp_path / "dta")) == {"x": [1.5, None, 3]}


def test_old_stata_has_its_encoding_its_short_floats_and_its_months(tmp_path):
    frame = pd.DataFrame({"bmi": np.float32([27.3, 0.1]), "town": ["Zürich", "Genève"]})
    frame["month"] = pd.to_datetime(["2020-03-01", "1959-12-01"])
    frame.to_stata(tmp_path / "dta", version=114, write_index=False, convert_dates={"month": "tm"})
    assert plain(read(tmp_path / "dta", labels=["month"])) == {
        "bmi": [27.3, 0.1],
        "town": ["Zürich", "Genève"],
        "month": ["2020-03-01", "1959-12-01"],
    }


@pytest.mark.parametrize("encoding", ["utf-8", "windows-1252"])
def test_a_transport_file_declares_no_encoding(tmp_path, encoding):
    path = tmp_path / "xpt"
    pyreadstat.write_xport(pd.DataFrame({"n": [1.0, 2], "town": ["Zürich", "Bern"]}), path)
    path.write_bytes(path.read_bytes().replace("Zürich".encode(), "Zürich".encode(encoding).ljust(7)))
    assert plain(read(path))["town"] == ["Zürich", "Bern"]


@pytest.mark.parametrize(
    ("cells", "labels", "expected"),
    [
        ([1, 2, 9], {1: "male", 2: "female", 9: "unknown"}, ["male", "female", "unknown"]),
        ([1, 2] * 20 + [3], {1: "male", 2: "female"}, ["male", "female"] * 20 + ["3"]),
        ([1, 2, 3], {1: "white", 2: "other", 3: "other"}, ["white", "other (2)", "other (3)"]),
        (["m", "f"], {"m": "male", "f": "female"}, ["male", "female"]),
        ([0, 4, 9], {0: "no pain", 9: "worst"}, [0, 4, 9]),
        ([0, 0, 0], {0: "none"}, [0, 0, 0]),
        ([40, 99, 50], {99: "99 or older"}, [40, 99, 50]),
        ([40, 999, -1], {999: "unbekannt", -1: "Not asked"}, [40, None, None]),
    ],
)
def test_labels_make_classes_but_leave_a_scale_numbers(labelled, cells, labels, expected):
    table = labelled(cells, labels)
    assert plain(table)["x"] == expected
    assert (value_labels.NOTE in table.notes) == (None in expected)


@pytest.mark.parametrize("code", ["9", "Unknown"])
def test_a_jobs_missing_code_may_be_the_code_or_the_label(labelled, code):
    table = labelled([1, 2, 9], {1: "male", 2: "female", 9: "unknown"}, na={"x": [code]})
    assert plain(table)["x"] == ["male", "female", None]


@pytest.mark.processes
def test_no_statistical_file_loads_pandas(tmp_path):
    for kind, write in WRITERS.items():
        write(ROWS, tmp_path / kind)
    script = "import sys; from gradmesh_core.data.readers import read; [*map(read, sys.argv[1:])]; "
    script += "print('pandas' in sys.modules)"
    command = [sys.executable, "-c", script, SAS / "ward.sas7bdat", *tmp_path.iterdir()]
    assert subprocess.check_output(command, text=True) == "False\n"


@pytest.mark.parametrize(
    "url",
    ["postgresql://me:s3cret@127.0.0.1/db", "postgresql//me:s3cret@127.0.0.1", "user=me password=s3cret"],
)
def test_a_url_in_place_of_a_file_is_refused_unquoted(url):
    for attempt in (partial(read, Path(url)), partial(gradmesh.simulate, [url, url], target="y")):
        with pytest.raises(InputError, match="gradmesh agent --data URL") as caught:
            attempt()
        assert "s3cret" not in str(caught.value)
