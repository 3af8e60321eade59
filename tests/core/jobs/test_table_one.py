"""`describe` against pandas, and on files that a fit would refuse."""

import json

import numpy as np
import pandas as pd
import pytest

from gradmesh.inputs.options import job_spec
from gradmesh_core.errors import InputError
from gradmesh_core.jobs.findings import Findings
from heart import hospitals, together
from parties import Parties
from pooled import run


def describe(frames, **options):
    return run(frames, kind="describe", **options)


def records(findings, name):
    return pd.DataFrame(findings.to_json()[name])


def kinds(findings):
    return {column.name: column.kind for column in findings.content.columns}


def rows_of(everyone, record, by):
    if record.scope == "all":
        return everyone
    if record.scope == "site":
        return everyone[everyone.site == record.part]
    return everyone[everyone[by].isna() if record.part == "(missing)" else everyone[by] == float(record.part)]


def ward(rng, rows):
    frame = pd.DataFrame(
        {
            "age": rng.integers(20, 90, rows),
            "crp": rng.lognormal(size=rows),
            "stamp": 1e9 + rng.normal(size=rows).round(3),
            "stage": rng.choice([1.0, 2, 3], rows),
            "arm": rng.choice([0.0, 1], rows),
        }
    )
    return frame.mask(rng.random(frame.shape) < 0.1)


def wards(seed, sizes):
    rng = np.random.default_rng(seed)
    return {f"ward{i}": ward(rng, rows) for i, rows in enumerate(sizes)}


def assert_is_pandas(findings, frames, by, ranks=0):
    """Whatever is shown as exact is so, and each range holds its count."""
    everyone = together(frames)
    content = findings.content
    for each in content.summaries:
        values = rows_of(everyone, each, by)[each.column]
        assert each.count in (None, values.count())
        assert each.missing_low is None or each.missing_low <= values.isna().sum() <= each.missing_high
        if each.mean is None or each.approximate:
            continue
        assert each.mean == pytest.approx(values.mean(), rel=1e-12, abs=1e-9)
        assert (each.sd or 0) == pytest.approx(np.nan_to_num(values.std()), rel=1e-7, abs=1e-9)
        slack = 0 if each.scope == "site" else (ranks and ranks + 1) / max(values.count() - 1, 1)
        for share, found in zip((0.25, 0.5, 0.75), (each.q1, each.median, each.q3), strict=True):
            low, high = values.quantile(np.clip([share - slack, share + slack], 0, 1))
            assert found is None or low - 1e-12 * abs(low) - 1e-9 <= found <= high + 1e-12 * abs(high) + 1e-9
    for each in content.levels:
        values = rows_of(everyone, each, by)[each.column]
        if each.level != "(rare)":
            count = (values == float(each.level)).sum()
            assert each.low is None or each.low <= count <= each.high
            assert each.percent is None or each.percent == pytest.approx(100 * count / values.count())


@pytest.mark.parametrize("frames", [hospitals, lambda: wards(0, [3, 40, 200]), lambda: wards(1, [1, 7, 9])])
def test_with_no_rule_every_figure_is_that_of_pandas(frames):
    frames = frames()
    by = "cp" if "va" in frames else "arm"
    findings = describe(frames, by=by, min_count=1)
    assert_is_pandas(findings, frames, by)
    summaries = records(findings, "summaries")
    assert summaries["count"].notna().all()
    assert not summaries.approximate.any()
    is_numeric = summaries.column.map(kinds(findings)) == "numbers"
    assert (
        summaries[is_numeric & (summaries["count"] > 0)][["mean", "q1", "median", "q3"]].notna().all().all()
    )
    assert records(findings, "levels")["count"].notna().all()


def test_where_no_rule_binds_the_default_hides_nothing():
    frames = wards(2, [2000, 3000, 2500])
    findings = describe(frames, by="arm")
    assert_is_pandas(findings, frames, "arm", ranks=5)
    summaries = records(findings, "summaries")
    assert summaries[summaries.column != "stage"].notna().all().all()
    assert not summaries.approximate.any()
    assert records(findings, "levels").notna().all().all()


@pytest.mark.parametrize("seed", range(6))
def test_under_the_rules_what_is_shown_is_true(seed):
    frames = wards(seed, np.random.default_rng(seed).integers(8, 120, 3 + 4 * seed))
    for frame in frames.values():
        frame["arm"] = frame.arm.fillna(0)
    assert_is_pandas(describe(frames, by="arm"), frames, "arm", ranks=5)


def test_many_small_sites_still_give_exact_pooled_counts():
    rng = np.random.default_rng(0)
    frames = {f"gp{i}": pd.DataFrame({"sex": rng.choice([0, 1], 11, p=[0.3, 0.7])}) for i in range(30)}
    findings = describe(frames)
    levels = records(findings, "levels")
    assert levels[levels.scope == "site"]["count"].isna().mean() > 0.5
    assert list(levels[levels.scope == "all"]["count"]) == list(
        together(frames).sex.value_counts().sort_index()
    )
    assert findings.content.sheets()[1].title == "Table 1, across 30 sites"


def test_standing_heart_hospitals_show_the_swiss_cholesterol_of_zero():
    frames = hospitals()
    kept = Parties().run(frames, **job_spec({"kind": "describe", "by": "disease"}).changes())
    findings = kept.result
    assert_is_pandas(findings, frames, "disease", ranks=5)
    assert "chol is 0 in all rows, or nearly all, at switzerland" in findings.warnings[0]
    by_site = findings.content.sheets()[1]
    line = next(row for row in by_site.rows if row[0].startswith("chol"))
    assert line[by_site.headings.index("switzerland")] == "0.0 (0.0)"
    assert [name for name, kind in kinds(findings).items() if kind == "numbers"] == [
        *("age", "trestbps", "chol", "thalach", "oldpeak")
    ]
    assert findings.rounds <= 2 * 20  # a Sum goes up the tree and down
    assert Findings.from_record(json.loads(findings.to_file())["record"]).content == findings.content


def test_it_shows_what_would_stop_a_fit(tmp_path):
    rng = np.random.default_rng(0)
    files = []
    for name in ("a", "b", "c"):
        frame = pd.DataFrame(
            {
                "patient_id": rng.permutation(60) + 1000,
                "seen": pd.date_range("2020-01-01", periods=60).strftime("%Y-%m-%d"),
                "remark": [f"{name} said {i}" for i in range(60)],
                "sex": rng.choice(["M", "F"] if name == "a" else [1, 2], 60),
                "smokes": rng.choice(["yes", "no"] if name == "a" else [0, 1], 60),
                "weight": rng.normal(70, 9, 60).round(1),
                "height": rng.normal(1.7, 0.1, 60).round(2) * (100 if name == "c" else 1),
                "dose": rng.choice(["low", "high"], 60) if name == "b" else rng.random(60),
                "sodium": rng.normal(140, 3, 60).round().astype(object),
                "extra": rng.random(60),
            }
        )
        if name == "b":
            frame.loc[:9, "weight"] = -999
            frame.loc[7, "sodium"] = "haemolysed"
            del frame["extra"]
        files.append(tmp_path / f"{name}.csv")
        frame.to_csv(files[-1], index=False)
    findings = describe(files)
    assert kinds(findings) == {
        "patient_id": "identifier",
        "seen": "dates",
        "remark": "free text",
        **dict.fromkeys(["sex", "smokes"], "levels"),
        **dict.fromkeys(["weight", "height", "dose", "sodium", "extra"], "numbers"),
    }
    warnings = "\n".join(findings.warnings)
    for finding in (
        "column sex is coded",
        "column weight holds -999 at b",
        "column height may be on another scale",
        "column dose is text at b",
        "b: column sodium holds numbers, but its cell on line 9",
        "column extra is not at b",
    ):
        assert finding in warnings
    assert "haemolysed" not in json.dumps(findings.to_json())
    levels = records(findings, "levels").query("scope == 'all'").groupby("column")["level"].agg(list)
    assert levels.to_dict() == {"sex": ["1", "2", "F", "M"], "smokes": ["no", "yes"]}
    summaries = records(findings, "summaries").set_index(["column", "part"])
    assert summaries.missing["extra", "b"] == summaries.missing["dose", "b"] == 60
    assert summaries["mean"]["sodium", "b"] == pytest.approx(140, abs=2)


def test_options_choose_the_columns_and_how_they_read():
    frames = wards(3, [300, 300, 300])
    findings = describe(
        frames,
        columns=["STAGE", "old", "age", "crp"],
        drop="crp",
        define="old = age >= 65",
        categorical="age",
        levels={"stage": ["3", "4"]},
        where="arm == 1",
        min_count=1,
    )
    assert kinds(findings) == {"stage": "levels", "old": "levels", "age": "levels"}
    stages = records(findings, "levels").query("scope == 'all' and column == 'stage'")
    truth = together(frames).query("arm == 1").stage.value_counts()
    assert list(zip(stages.level, stages["count"], strict=True)) == [
        *(("3", truth[3]), ("4", 0), ("1", truth[1]), ("2", truth[2]))
    ]


def test_by_site_is_the_table_that_is_always_given():
    frames = wards(4, [50, 50, 50])
    assert describe(frames, by="site").content == describe(frames).content


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": "agee"}, "no site has a column agee"),
        ({"by": "amr"}, "no site has a column amr; is it arm?"),
        ({"by": "crp"}, "--by takes a column of up to 50 groups, but crp has no value that is common"),
        ({"by": "age", "min_count": 1}, "--by takes a column of up to 50 groups, but age has more"),
    ],
)
def test_refusals_name_the_cause(options, message):
    with pytest.raises(InputError, match=message):
        describe(wards(0, [200, 200]), **options)


def test_too_many_columns_are_refused():
    frame = pd.DataFrame(np.zeros((6, 2001))).add_prefix("x")
    with pytest.raises(InputError, match="2,000 columns at most; name some in --columns"):
        describe([frame, frame])
