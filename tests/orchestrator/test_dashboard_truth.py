"""What the dashboard says of failures, stalls and many jobs, in headless Chromium, on real standing sites."""

import contextlib
import re
import signal
import sqlite3
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from browsers import chromium_page
from federation import Standing, hospitals, until
from gradmesh_core.errors import GradmeshError
from gradmesh_core.jobs.spec import Spec
from gradmesh_orchestrator import view
from gradmesh_orchestrator.history import History
from gradmesh_orchestrator.store import Store
from gradmesh_orchestrator.telemetry.usage import Usage
from scene import Sites

pytestmark = pytest.mark.processes
TOKEN = "a-token-of-enough-length"
HEART = {"target": "num", "positive": "1,2,3,4"}
SHORT = {"algorithm": "gt", "tol": 0, "iterations": 20}
ENDLESS = {"algorithm": "gt", "step": 1e-4, "tol": 0, "iterations": 10**8, "check_every": 20}
HURRY = "{ const later = setTimeout; setTimeout = (call, ms) => later(call, ms <= 3000 ? 200 : ms) }"
CONTRAST = """(pill) => {
  const brush = new OffscreenCanvas(1, 1).getContext("2d");
  const luminance = (colour) => {
    brush.fillStyle = colour;
    brush.fillRect(0, 0, 1, 1);
    const [r, g, b] = [...brush.getImageData(0, 0, 1, 1).data].map((v) => ((v / 255 + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const { color, backgroundColor } = getComputedStyle(pill);
  const ratio = luminance(color) / luminance(backgroundColor);
  return Math.max(ratio, 1 / ratio);
}"""
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    folder = tmp_path_factory.mktemp("truth")
    (folder / "token").write_text(TOKEN)
    with Standing(folder, "--token-file", folder / "token") as federation, chromium_page() as page:
        federation.add_all({name: hospitals()[name] for name in ("cleveland", "hungarian", "va")})
        page.add_init_script(HURRY)
        page.goto(f"http://{federation.http}/?token={TOKEN}")
        yield federation, page


@pytest.fixture
def live(opened):
    """The page, following the current job. No job is left running afterwards."""
    federation, page = opened
    connection = federation.connection
    unfinished = []

    def submit(agents=3, **options):
        spec = Spec.of(options if "kind" in options else HEART | options)
        unfinished.append(connection.submit(spec, agents=agents))
        return unfinished[-1]

    def run(**options):
        job = submit(**options)
        with contextlib.suppress(GradmeshError):
            connection.wait(job, None)
        expect(page.locator(f"#jobs input[value='{job}']")).to_be_attached()
        return unfinished.pop()

    def choose(job):
        page.click(f"#jobs a[href='#job={job}']")
        expect(page.locator("#about")).to_contain_text(job)

    page.evaluate("import('./feed.js').then(({ ticks }) => { ticks.clear(); location.hash = '' })")
    yield SimpleNamespace(federation=federation, page=page, submit=submit, run=run, choose=choose)
    for job in unfinished:
        connection.cancel(job)


def chart(page, part, measure="objective"):
    return page.evaluate(f"(({{ data, layout }}) => {part})(document.querySelector('#{measure} div'))")


@pytest.mark.parametrize("kind", [{}, {"kind": "describe"}])
def test_a_job_that_fails_or_waits_before_it_starts_takes_the_heading(live, kind):
    page = live.page
    live.run(**kind)
    expect(page.locator("#download")).to_be_visible()
    live.run(**kind, topology="hypercube")
    expect(page.locator("#state")).to_have_text("failed")
    expect(page.locator("#banner.grave")).to_contain_text("hypercube")
    expect(page.locator("#download")).to_be_hidden()
    live.submit(**kind, agents=4)
    expect(page.locator("#state")).to_have_text("waiting")
    expect(page.locator("#banner")).to_contain_text("waiting for 4 agents")
    expect(page.locator("#download")).to_be_hidden()


def test_dgd_is_not_the_pooled_fit_while_it_runs_and_afterwards(live):
    page = live.page
    live.run(algorithm="dgd", iterations=20)
    expect(page.locator("#model tbody")).to_contain_text("chol")
    expect(page.locator("header #caveat")).to_be_visible()
    expect(page.locator("#state")).to_have_class("pill inexact")
    expect(page.locator("#download")).not_to_have_class("primary")
    expect(page.locator("#warnings li").first).to_contain_text("this is not the pooled fit: dgd")
    live.run(algorithm="gt-dsgd", iterations=20)  # only its result can tell
    expect(page.locator("#warnings li").first).to_contain_text("its gradients are noisy")
    live.run()
    expect(page.locator("#state")).to_have_class("pill converged")
    expect(page.locator("#caveat")).to_be_hidden()
    live.submit(**ENDLESS | {"algorithm": "dgd"})
    expect(page.locator("#state")).to_have_text("running")
    expect(page.locator("#caveat")).to_be_visible()


def test_an_ended_job_has_plain_words_and_its_sites_are_not_training(live):
    page = live.page
    ended = live.run(algorithm="gt", iterations=5)
    running = live.submit(**ENDLESS)
    expect(page.locator("#states")).to_contain_text("3 training")
    live.choose(ended)
    expect(page.locator("#states")).to_contain_text("3 in another job")
    expect(page.locator("#others")).to_contain_text(running)
    expect(page.locator("#events")).to_contain_text("Gradient tracking not converged")
    assert not re.search("training|not_converged", page.inner_text("body"))


def test_a_frozen_orchestrator_is_told_of_and_the_buttons_still_work(live):
    page = live.page
    earlier = live.run(**SHORT)
    live.submit(**ENDLESS)
    expect(page.locator("#state")).to_have_text("running")
    hub = live.federation.processes["hub"]
    hub.send_signal(signal.SIGSTOP)
    try:
        expect(page.locator("#offline")).to_contain_text("does not answer", timeout=30_000)
        expect(page.locator("#state")).to_have_text("was running")
        expect(page.locator("#states")).to_contain_text("3 unknown")
        page.click("#axis [value=rounds]")
        assert page.get_attribute("#axis [value=rounds]", "aria-pressed") == "true"
        page.click("#axis [value=iteration]")
        live.choose(earlier)
    finally:
        hub.send_signal(signal.SIGCONT)
    expect(page.locator("#offline")).to_be_hidden()


def test_a_restart_in_mid_job_keeps_the_whole_curve_and_the_totals(live):
    page = live.page
    federation = live.federation
    job = live.submit(**ENDLESS)
    expect(page.locator("#about")).to_contain_text(job)

    def detail():
        return page.request.get(f"http://{federation.http}/data/jobs/{job}").json()

    def is_saved():
        with contextlib.closing(Store(federation.state("hub"), read_only=True)) as store:
            return (packed := store.usage(job)) and Usage.unpack(packed).checks

    until(is_saved)
    before = detail()
    federation.kill("hub")
    federation.start("hub")
    until(lambda: list(federation.states().values()) == ["training"] * 3)
    after = until(
        lambda: (now := detail())["measures"]["iteration"] > before["measures"]["iteration"] and now
    )
    assert after["curve"]["iteration"][0] == 0 and after["events"] == before["events"]
    traffic = sum(site["sent"] for site in after["sites"])
    assert traffic > sum(site["sent"] for site in before["sites"]) > 0
    assert after["rounds"] >= after["curve"]["rounds"][-1]


def test_other_models_are_not_overlaid(live):
    page = live.page
    common = {"drop": "fbs"}
    ids = [live.run(**common, **own) for own in ({}, {"categorical": "cp,thal"}, {"holdout": 0.2}, SHORT)]
    expect(page.locator("#about")).to_contain_text(ids[3])
    ticked = page.locator("#jobs input:checked")
    assert ticked.evaluate_all("boxes => boxes.map((box) => box.value)") == [ids[3], ids[0]]


def test_many_jobs_are_told_apart_and_each_has_an_address(live):
    page = live.page
    ids = [live.run(**SHORT, drop="sex", step=step) for step in (0.1, 0.1, *(k / 100 for k in range(1, 8)))]
    live.choose(ids[0])
    page.reload()
    expect(page.locator("#about")).to_contain_text(ids[0])
    expect(page.locator("#jobs .chosen")).to_contain_text(re.compile(rf"step 0\.1.*\d+ \w+ 20\d\d.*{ids[0]}"))
    for job in ids[1:4]:
        page.check(f"#jobs input[value='{job}']")
    legend = page.locator("#shown li")
    expect(legend).to_have_count(8)
    assert len(set(legend.all_inner_texts())) == 8
    ninth = page.locator(f"#jobs input[value='{ids[4]}']")
    expect(ninth).to_be_disabled()
    expect(page.locator("#jobs-about")).to_contain_text("the charts hold 8 jobs")
    page.uncheck(f"#jobs input[value='{ids[1]}']")
    expect(ninth).to_be_enabled()

    page.evaluate("location.hash = 'job=absent'")
    expect(page.locator("#title")).to_have_text("No such job")


def test_a_new_job_leaves_the_focus_where_it_was(live):
    job = live.run(**SHORT)
    link = live.page.locator(f"#jobs a[href='#job={job}']")
    link.focus()
    live.run(topology="hypercube")
    expect(link).to_be_focused()


def test_a_short_job_can_be_read_beside_a_long_one(live):
    page = live.page
    live.run(drop="age")
    live.run(**SHORT | {"iterations": 400}, drop="age")
    until(lambda: chart(page, "data.length === 2 && data[1].x.at(-1) === 400"))
    page.click("#log button")
    assert chart(page, "layout.xaxis.type") == "log"
    page.click("#log button")
    area = page.locator("#objective .nsewdrag")
    area.scroll_into_view_if_needed()
    box = area.bounding_box()
    page.mouse.move(box["x"] + 2, box["y"] + 20)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] / 5, box["y"] + 20, steps=5)
    page.mouse.up()
    until(lambda: chart(page, "layout.xaxis.range[1]", "stationary_gap") < 100)
    page.click("#unzoom button")
    assert chart(page, "layout.xaxis.range[1]") >= 400


@pytest.mark.parametrize(
    "ends", [(2.1e-5, 2.4e-5), (0.4500001, 0.4500004), (1234567.0, 1234590.0), (3e-31, 9e-31), (0.9, 1.1)]
)
def test_a_narrow_log_axis_has_true_and_distinct_labels(live, ends):
    axis = live.page.evaluate("async (ends) => (await import('./scales.js')).logarithmic(ends)", list(ends))
    read = [float(text.replace("−", "-").replace(",", "")) for text in axis["ticktext"]]
    assert read == pytest.approx(axis["tickvals"], rel=1e-12, abs=0)
    assert len({value for value in read if ends[0] <= value <= ends[1]}) >= 2
    assert not any(text.startswith("0.000") for text in axis["ticktext"])


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_every_pill_has_a_contrast_of_four_and_a_half(live, theme):
    live.page.emulate_media(color_scheme=theme)
    expect(live.page.locator("html")).to_have_attribute("data-theme", theme)
    pill = live.page.evaluate_handle("document.body.appendChild(document.createElement('span'))")
    states = (
        "running queued paused converged completed inexact not_converged failed damaged cancelled unknown"
    )
    for state in states.split():
        pill.evaluate(f"(pill) => {{ pill.className = 'pill {state}' }}")
        assert pill.evaluate(CONTRAST) >= 4.5, state
    pill.evaluate("(pill) => pill.remove()")


def test_a_paused_job_says_so_and_keeps_its_figures(live, tmp_path):
    """A real pause comes after a minute, so the page is answered by an orchestrator on a faster clock."""
    page = live.page
    with contextlib.closing(Store(tmp_path)) as store:
        sites = Sites(store, "ab")
        for job in ("first", "second"):
            sites.submit(job, HEART | ENDLESS)
            sites.wait(5)
            sites.train(job, iteration=1234)
        sites.wait(120)
        assert sites.job("second").state == "paused"
        now = view.overview(sites.federation, History(sites.federation))
        details = {job: view.detail(sites.federation, sites.job(job)) for job in ("first", "second")}
    page.route("**/data/now", lambda route: route.fulfill(json=now))
    page.route(
        re.compile("/(first|second)$"), lambda r: r.fulfill(json=details[r.request.url.split("/")[-1]])
    )
    try:
        expect(page.locator("#others")).to_contain_text("pausedGradient tracking, job second")
        live.choose("second")
        expect(page.locator("#state")).to_have_text("paused")
        expect(page.locator("#banner")).to_have_text("goes on after job first")
        expect(page.locator("#events")).to_contain_text("paused, as it takes long")
        expect(page.locator("#states")).to_contain_text("2 in another job")
        expect(page.locator("#tiles")).to_contain_text("1,234")
        expect(page.locator("#no-model")).to_contain_text("when a job ends")
    finally:
        page.unroute_all(behavior="ignoreErrors")


def test_a_damaged_result_or_record_is_called_damaged(live):
    page = live.page
    federation = live.federation
    spoilt_result = live.run(drop="cp")
    spoilt_record = live.run(kind="describe")
    federation.kill("hub")
    with contextlib.closing(sqlite3.connect(federation.state("hub") / "orchestrator.sqlite")) as db, db:
        db.execute("UPDATE results SET piece = substr(piece, 2) WHERE id = ?", [spoilt_result])
        db.execute("UPDATE jobs SET record = substr(record, 2) WHERE id = ?", [spoilt_record])
    federation.start("hub")
    until(lambda: list(federation.states().values()) == ["idle"] * 3)
    page.reload()
    for job in (spoilt_result, spoilt_record):
        live.choose(job)
        expect(page.locator("#state")).to_have_text("damaged")
        expect(page.locator("#banner.grave")).to_contain_text(f"job {job} was damaged")
        expect(page.locator("#download")).to_be_hidden()
