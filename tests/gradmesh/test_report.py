"""The page for co-authors."""

import json
import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from bs4 import BeautifulSoup
from playwright.sync_api import sync_playwright

import gradmesh
import pooled
from gradmesh.cli import main
from gradmesh.present.report.forest import forest_of
from gradmesh.results import finish
from gradmesh_core.jobs.fit_charts import fit_charts
from support import ROOT, program

HOSTILE = "</text></svg><img src=x>$\\frac$"
RNG = np.random.default_rng(8)
ROWS = 600
FRAME = pd.DataFrame(
    {
        "age": RNG.normal(60, 10, ROWS),
        "dose": np.where(np.arange(ROWS) % 20, RNG.normal(size=ROWS), np.nan),
        "ward": RNG.choice(["a", "b", HOSTILE], ROWS),
        "died": RNG.integers(0, 2, ROWS),
        "stay": RNG.exponential(10, ROWS),
    }
)


def run(**options):
    return finish(pooled.run([FRAME], nodes=3, **options))


def page_of(folder, *results, **options):
    path = gradmesh.report(*results, out=folder / "page.html", **options)
    return BeautifulSoup(path.read_text(encoding="utf-8"), "html.parser")


def words(element):
    return " ".join(element.get_text(" ").split())


@pytest.fixture(scope="module")
def study():
    """Out of order, and with markup in a name, a level and a warning."""
    options = {"where": "age > 40 and not missing(dose)", "define": f"`{HOSTILE}` = age"}
    model = run(formula=f"died ~ ns(`{HOSTILE}`, df=3) + dose + ward", **options)
    scores = run(kind="evaluate", model=json.loads(model.to_file())["record"]["model"])
    comparison = gradmesh.compare(model, run(formula="died ~ dose", **options))
    return [scores, comparison, replace(model, warnings=[HOSTILE]), run(kind="describe", by="ward")]


def test_the_page_has_a_papers_order_with_warnings_first(study, tmp_path):
    page = page_of(tmp_path, *study)
    assert ", ".join(map(words, page.select("h2"))) == (
        "Warnings, Cohort, Characteristics, Model, Comparison, Evaluation, Methods, Appendix: Model"
    )
    young = (FRAME.age <= 40).sum()
    assert f"Model 600 rows read {young} left out: fails age > 40" in words(page.select_one("#cohort"))
    assert words(page.select_one("#result-4 dl")) == "scores of Model"
    assert "a model that is not in this report" in words(page_of(tmp_path, study[0]))


@pytest.mark.processes
def test_in_a_browser_it_fetches_nothing_keeps_text_as_text_and_fits_a_phone(study, tmp_path):
    path = gradmesh.report(*study, out=tmp_path / "page.html", title=HOSTILE)
    requests = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"))
        page = browser.new_page(viewport={"width": 390, "height": 800})
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        assert page.locator("img, script, link").count() == 0
        assert page.title() == HOSTILE
        assert HOSTILE in page.locator("figure svg text").all_text_contents()
        assert f"Model: {HOSTILE}" in page.inner_text("#warnings")
        assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert requests == [path.as_uri()]


def test_the_forest_plot_is_on_a_log_axis():
    result = run(formula="died ~ ward + dose")
    forest = forest_of(result, 60)
    ticks = {float(text): place for place, text in forest.ticks}
    unit = (ticks[max(ticks)] - ticks[1]) / math.log(max(ticks))
    assert [row.name for row in forest.rows] == list(result.ratios)
    for row in forest.rows:
        ratios = np.exp((np.array(row.places) - forest.null) / unit)
        assert ratios == pytest.approx(list(result.ratios[row.name].values()), rel=1e-3)


@pytest.mark.parametrize("unit", [1e-7, 1e-2, 1, 1e7])
@pytest.mark.parametrize("target", ["died", "stay"])
def test_every_mark_of_the_forest_plot_is_within_its_axis(unit, target):
    forest = forest_of(run(formula=f"{target} ~ x", define=f"x = dose * {unit}"), 60)
    (row,) = forest.rows
    assert all(0 < place < 100 for place in [*row.places, *dict(forest.ticks)])
    assert forest.null in dict(forest.ticks)
    assert any(row.is_cut) == (target == "died" and unit <= 1e-2)


def test_a_splines_curve_is_that_of_statsmodels():
    (chart,) = fit_charts(run(formula="died ~ bs(age, knots=[60]) + stay"))
    (curve,) = chart.series
    truth = smf.logit("died ~ bs(age, knots=[60]) + stay", FRAME).fit(disp=0)
    rows = truth.get_prediction(pd.DataFrame({"age": curve.x, "stay": 0}), which="linear")
    assert np.log(curve.y) == pytest.approx(rows.predicted - rows.predicted[30], abs=1e-6)
    a, b = (truth._transform_predict_exog(pd.DataFrame({"age": [curve.x[i]], "stay": 0}))[0] for i in (0, 30))
    assert np.log([curve.lower[0], curve.upper[0]]) == pytest.approx(truth.t_test(a - b).conf_int()[0])
    assert fit_charts(run(formula="died ~ bs(age, df=3)*stay")) == []


@pytest.mark.parametrize(
    ("options", "said", "unsaid"),
    [
        (
            {"formula": "stay ~ ward", "se": "robust"},
            ["linear regression", "HC0", "joint Wald F"],
            "model-based",
        ),
        ({"target": "died"}, ["ridge (L2) penalty of 0.001667", "pooled mean"], "Wald"),
        ({"formula": "died ~ age", "where": "age > 50"}, ["eligible if age > 50", "model-based"], "penalty"),
        (
            {"formula": "died ~ ns(age, knots=[50, 60], lower_bound=40, upper_bound=70)"},
            ["40, 50, 60, 70"],
            "B-",
        ),
        (
            {"formula": "~ age", "family": "cox", "time": "stay", "event": "died"},
            ["Efron", "by site"],
            "joint",
        ),
        ({"formula": "ward ~ age"}, ["multinomial logistic"], "The event"),
        (
            {"target": "stay", "hidden": "4", "iterations": 5},
            ["neural network", "for 5 iterations"],
            "convergence",
        ),
    ],
)
def test_the_methods_say_what_ran(options, said, unsaid, tmp_path):
    methods = words(page_of(tmp_path, run(**options)).select_one("#methods"))
    assert [phrase for phrase in said if phrase not in methods] == []
    assert unsaid not in methods


def test_stored_files_of_every_kind_and_version_make_a_report(tmp_path, capsys):
    stored = [
        str(ROOT / "tests/stored" / f"{name}.json")
        for name in ("model-1", "model-2", "findings-1", "comparison-1")
    ]
    with pytest.raises(SystemExit, match="0"):
        main(["report", *stored, "--out", str(tmp_path / "page.html"), "--json"])
    assert json.loads(capsys.readouterr().out)["sections"] == [
        "Characteristics",
        "Model 1",
        "Model 2",
        "Comparison",
    ]
    page = words(BeautifulSoup((tmp_path / "page.html").read_text(encoding="utf-8"), "html.parser"))
    # All but the first are of 5 deaths in the 20 rows of ward a, and 15 in the 20 of ward b.
    assert "ward=b 9.00" in page
    assert "15 (75.0)" in page
    assert f"{40 * (0.25 * math.log(0.5) + 0.75 * math.log(1.5)) * 2:.6g}" in page


def test_what_cannot_be_reported_is_refused(study, tmp_path):
    for results, name, cause in [
        ([], "page.html", "a result at least"),
        (study, "model.json", "end its name with .html"),
        ([study], "page.html", "not a list"),
        ([ROOT / "README.md"], "page.html", "is not a gradmesh model or gradmesh findings"),
        ([replace(study[2], model=None)], "page.html", "no model to report"),
    ]:
        with pytest.raises(gradmesh.InputError, match=cause):
            gradmesh.report(*results, out=tmp_path / name)
    assert list(tmp_path.iterdir()) == []
