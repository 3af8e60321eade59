"""The dashboard's view of each step of a study, in headless Chromium, on default standing sites."""

import json
from types import SimpleNamespace

import pytest
from lifelines.datasets import load_gbsg2
from playwright.sync_api import expect

from browsers import chromium_page
from federation import Standing, until
from fetching import get
from gradmesh.inputs.options import job_spec, model_option
from gradmesh_core.jobs.fit_charts import fit_charts
from gradmesh_core.jobs.fit_sheets import fit_sheets

pytestmark = pytest.mark.processes
TOKEN = "a-token-of-enough-length"
LEVEL = "<img src=x onerror=window.ran=1>"
TIME = "<b>days</b>"
FORMULA = "cens ~ bs(age, df=4) + tgrade + log(pnodes)"
WHERE = f'age >= 35 and horTh != "{LEVEL}!"'
expect.set_options(timeout=60_000)


def run_study(folder, federation):
    """Each job's id and result."""
    patients = load_gbsg2().rename(columns={"time": TIME}).replace({"horTh": {"yes": LEVEL, "no": "none"}})
    files = {name: folder / f"{name}.csv" for name in ("hull", "leeds", "york")}
    for i, file in enumerate(files.values()):
        patients.iloc[i::3].to_csv(file, index=False)
    federation.add_all(files)
    done = {}

    def run(kind, **options):
        job = federation.connection.submit(job_spec({"kind": kind, "where": WHERE, **options}), agents=3)
        done[kind] = job, federation.connection.wait(job, None)

    run("fit", formula=FORMULA)
    done["fit"][1].save(folder / "model.json")
    run("evaluate", **model_option(folder / "model.json"))
    run("describe", by="horTh", define="decades = age / 10")
    run("survival", time=TIME, event="cens", by="horTh")
    return done


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    (folder / "token").write_text(TOKEN)
    with Standing(folder, "--token-file", folder / "token") as federation, chromium_page() as page:
        done = run_study(folder, federation)
        until(lambda: get(federation.http, "/readyz").status == 200)
        page.goto(f"http://{federation.http}/?token={TOKEN}")

        def choose(kind):
            job, result = done[kind]
            sheets = fit_sheets(result) if kind == "fit" else result.content.sheets()
            page.click(f"#jobs a[href='#job={job}']")
            expect(page.locator("#findings .sheet h2")).to_have_text([sheet.title for sheet in sheets])
            return result, sheets

        yield SimpleNamespace(page=page, choose=choose, federation=federation, done=done)


@pytest.mark.parametrize("kind", ["survival", "describe", "fit", "evaluate"])
def test_each_kind_shows_its_own_tables_flow_and_file(study, kind):
    page = study.page
    result, sheets = study.choose(kind)
    charts = fit_charts(result) if kind == "fit" else result.content.charts()
    cells = [cell for sheet in sheets for row in sheet.rows for cell in row]
    assert page.locator("#findings td").all_text_contents() == cells
    assert page.locator(".cohort dl div > *").all_text_contents() == [
        text for line in result.flow.lines() for text in line
    ]
    assert page.locator("#warnings bdi").all_text_contents() == result.warnings != []
    assert page.locator("#convergence").is_visible() == page.locator("#model").is_visible() == (kind == "fit")
    expect(page.locator("#findings .plot-container")).to_have_count(len(charts))
    assert page.locator("main img, #findings b").count() == 0 and page.evaluate("window.ran") is None
    with page.expect_download() as download:
        page.click("#download")
    assert json.loads(download.value.path().read_bytes()) == json.loads(result.to_file())


def test_a_fit_has_ratios_with_intervals_and_joint_tests(study):
    study.choose("fit")
    expect(study.page.locator("#findings thead").first).to_contain_text("odds ratio95% interval")
    expect(study.page.locator(".sheet", has_text="Joint Wald tests")).to_contain_text("tgrade")
    assert study.page.evaluate("document.querySelector('#findings figure').layout.yaxis.type") == "log"


def test_a_chart_has_the_curves_numbers_and_its_words_stay_text(study):
    page = study.page
    (chart,) = study.choose("survival")[0].content.charts()
    drawn = page.evaluate("document.querySelector('#findings figure').data.map(trace => trace.y)")
    assert drawn == [values for series in chart.series for values in (series.lower, series.upper, series.y)]
    expect(page.locator(".chart .legend bdi")).to_have_text([LEVEL, "none"])
    expect(page.locator(".chart .x-label")).to_have_text(TIME)


def test_the_lists_name_each_kind_and_spell_expressions(study):
    page = study.page
    expect(page.locator("#jobs b")).to_contain_text(["Survival", "Describe", "Evaluate"])
    expect(page.locator("#jobs li").last).to_contain_text(FORMULA)
    study.choose("describe")
    assert {WHERE, "decades = age / 10"} <= set(page.locator(".cohort .options bdi").all_text_contents())
    listed = {kind: json.loads(study.federation.job(job).spec) for kind, (job, _) in study.done.items()}
    assert listed["fit"] == {"formula": FORMULA, "where": WHERE}
    assert listed["evaluate"] == {"kind": "evaluate", "where": WHERE}
    assert listed["describe"]["define"] == ["decades = age / 10"]
