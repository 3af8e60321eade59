"""The dashboard in headless Chromium, during real runs."""

import json
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from browsers import chromium_page
from federation import Standing, hospitals, until
from fetching import get
from gradmesh_core.jobs.spec import Spec

TOKEN = "a-token-of-enough-length"
COLUMN = "<script>window.ran=1</script>"
SITE = "<img src=x onerror=window.ran=1>"
OTHER = "<script>window.ran=1"  # a test names the site's files after it, so it has no slash
JOB = {"target": "num", "positive": "1,2,3,4", "algorithm": "gt", "topology": "path"}
HURRY = "{ const later = setTimeout; setTimeout = (call, ms) => later(call, ms <= 3000 ? 300 : ms) }"
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    """Three hospitals and an open page, which must raise no error and ask no other host for anything."""
    folder, faults = tmp_path_factory.mktemp("watched"), []
    (folder / "token").write_text(TOKEN)
    with Standing(folder, "--token-file", folder / "token") as federation, chromium_page() as page:
        for name, hospital in {"cleveland": "cleveland", SITE: "va", OTHER: "hungarian"}.items():
            (folder / f"{hospital}.csv").write_text(hospitals()[hospital].read_text().replace("age", COLUMN))
            federation.add(name, folder / f"{hospital}.csv", "--no-masked-only")  # for the path
        url = f"http://{federation.http}/"
        page.add_init_script(HURRY)  # on a busy machine, the page would wait seconds between its questions
        page.on("request", lambda request: request.url.startswith(url) or faults.append(request.url))
        until(lambda: get(federation.http, "/readyz").status == 200)
        page.goto(f"{url}?token={TOKEN}")

        def submit(**options):
            return federation.connection.submit(Spec.of(JOB | options), agents=3)

        yield SimpleNamespace(federation=federation, page=page, url=url, submit=submit)
    assert not faults


def curves(page, measure="stationary_gap"):
    """The iterations of each curve on a chart; the chosen job's is last."""
    return page.evaluate(f"document.querySelector('#{measure} div').data?.map(trace => trace.x) ?? []")


def reached(page):
    return max((curves(page) or [[]])[-1], default=0)


def test_the_token_leaves_the_address_and_no_script_can_read_it(live):
    expect(live.page.locator("#states")).to_have_text("3 idle")
    assert live.page.url == live.url
    assert live.page.evaluate("document.cookie") == ""
    policy = get(live.federation.http, "/", Authorization=f"Bearer {TOKEN}").headers[
        "Content-Security-Policy"
    ]
    assert "script-src 'self';" in policy and "unsafe" not in policy


def test_curves_grow_and_a_killed_site_is_lost_and_then_recovers(live):
    page, federation = live.page, live.federation
    job = live.submit(step=0.001, tol=0, iterations=10**8, check_every=20, checkpoint_every=0.1)
    first = until(lambda: reached(page))
    until(lambda: reached(page) > first)
    for measure in ("objective", "stationary_gap", "agreement_error"):
        expect(page.locator(f"#{measure} .js-line")).to_have_count(1)
        assert page.evaluate(f"document.querySelector('#{measure} div').layout.yaxis.type") == "log"
    expect(page.locator("#tiles")).to_contain_text("0.6667")  # the mixing rate of a path of three
    expect(page.locator("#traffic text", has_text="B")).to_have_count(2)
    expect(page.locator("#sites mark")).to_have_text("slowest")

    federation.kill("cleveland")
    row = page.locator("#sites tr", has_text="cleveland")
    expect(row).to_contain_text("lost")
    expect(page.locator(".node.lost text")).to_have_text("cleveland")
    expect(page.locator("#links .down")).to_have_count(1)
    expect(page.locator("#banner")).to_have_text("waiting for site cleveland")
    stalled = reached(page)

    federation.start("cleveland")
    expect(row).to_contain_text("training303")
    expect(page.locator("#banner")).to_be_hidden()
    for event in ("site cleveland is lost", "site cleveland is back", "all sites went back to"):
        expect(page.locator("#events")).to_contain_text(event)
    until(lambda: reached(page) > stalled)
    federation.connection.cancel(job)
    expect(page.locator("#state")).to_have_text("cancelled")


def test_a_finished_job_has_its_model_and_names_stay_text(live):
    page, connection = live.page, live.federation.connection
    connection.wait(live.submit(algorithm="dgd", tol=0, iterations=40), None)
    job = live.submit(algorithm="newton", l2=0, drop="slope,ca,thal")
    result = connection.wait(job, None)
    expect(page.locator("#title")).to_have_text("Newton")
    cells = page.locator("#model tbody tr", has_text=COLUMN).locator("td")
    expect(cells).to_have_count(5)
    name, _, value, error, _ = (text.replace("−", "-") for text in cells.all_inner_texts())
    assert name == COLUMN
    assert float(value) == pytest.approx(result.coefficients[COLUMN], rel=1e-4)
    assert float(error) == pytest.approx(result.by_name(result.std_errors)[COLUMN], rel=1e-2)
    assert set(page.locator("#sites bdi").all_inner_texts()) == {"cleveland", SITE, OTHER}
    assert page.locator("body script, main img").count() == 0 and page.evaluate("window.ran") is None
    with page.expect_download() as download:
        page.click("#download")
    assert json.loads(download.value.path().read_bytes()) == json.loads(result.to_file())

    def counted():  # although the job was shorter than a heartbeat
        detail = page.request.get(f"{live.url}data/jobs/{job}").json()
        sent = [site["sent"] for site in detail["sites"]]
        return all(sent) and sum(sent) == sum(link[2] for link in detail["links"])

    until(counted, what="every byte that a site sent to be on some link")


def test_warnings_come_first_and_stay_text(live):
    page = live.page
    warnings = [f"column {COLUMN} is constant at site {SITE}", "another"]

    def with_warnings(route):
        route.fulfill(json=route.fetch().json() | {"warnings": warnings})

    page.route("**/result", with_warnings)
    page.reload()
    expect(page.locator("#warnings bdi")).to_have_text(warnings)
    page.unroute("**/result")
    assert page.locator("#warnings").bounding_box()["y"] < page.locator("#tiles").bounding_box()["y"]
    assert page.locator("#warnings script, #warnings img").count() == 0
    expect(page.locator("#tiles")).not_to_contain_text("mixing rate")  # the job ran newton


def test_past_jobs_compare_and_outlive_the_orchestrator(live):
    page, federation = live.page, live.federation
    federation.kill("hub")
    expect(page.locator("#offline")).to_contain_text("does not answer")
    federation.start("hub")
    until(lambda: get(federation.http, "/readyz").status == 200)
    page.reload()
    page.locator("#jobs li", has_text="DGD").locator("input").click()
    until(lambda: len(curves(page)) == 2 and curves(page)[0][-1] == 40)
    expect(page.locator("#links path")).to_have_count(2)
    page.click("#jobs a:has-text('DGD')")
    expect(page.locator("#title")).to_have_text("DGD")


def test_only_its_own_files_are_served(live):
    paths = "/../web.py", "/..%2fweb.py", "//etc/hostname", "/data/jobs/none", "/data/jobs/'/model", "/data"
    for path in paths:
        assert get(live.federation.http, path, Authorization=f"Bearer {TOKEN}").status == 404, path
