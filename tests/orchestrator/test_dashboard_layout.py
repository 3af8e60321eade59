"""Names and banners can be read on a phone and on a laptop: in Chromium, in Firefox, and behind nginx."""

import contextlib
import ssl
import time
from types import SimpleNamespace

import pytest
from lifelines.datasets import load_gbsg2

import browsers
from federation import Standing, until
from fetching import get
from gradmesh.inputs.options import job_spec, model_option
from gradmesh_core.errors import GradmeshError
from support import ROOT

pytestmark = pytest.mark.processes
TOKEN = "q83v+EjRWeJq/8A+0123456=="
SITES = ["st-bartholomews-hospital-north", "st-bartholomews-hospital-south", "york"]
COLUMN = "progesterone_receptor_concentration_fmol"
FIT = {"formula": f"cens ~ age + tgrade + log(pnodes) + {COLUMN}"}
ENDLESS = {"algorithm": "gt", "step": 1e-4, "tol": 0, "iterations": 10**8, "check_every": 20}
LEGIBILITY = (ROOT / "tests/helpers/legibility.js").read_text()
# For each job: its options, and what the page must hold once it is drawn.
JOBS = {
    "fit": (FIT, "#model tbody", COLUMN),
    "dgd": (FIT | {"algorithm": "dgd", "iterations": 30}, "#model tbody", COLUMN),
    "unfinished": (FIT | {"algorithm": "gt", "iterations": 5}, "#model", "This job gave no model."),
    "describe": ({"kind": "describe", "by": "horTh"}, "#findings .sheet", COLUMN),
    "survival": (
        {"kind": "survival", "time": "time", "event": "cens", "by": "horTh"},
        ".chart .legend",
        "yes",
    ),
    "evaluate": ({"kind": "evaluate"}, "#findings .sheet", SITES[0]),
    "failed": (FIT | {"topology": "hypercube"}, "#banner", "hypercube"),
    "waiting": (FIT, "#banner", "waiting for 4 agents"),
}


def run_jobs(folder, federation):
    """The id of each job."""
    patients = load_gbsg2().rename(columns={"progrec": COLUMN})
    for i, name in enumerate(SITES):
        patients.iloc[i::3].to_csv(folder / f"{name}.csv", index=False)
    federation.add_all({name: folder / f"{name}.csv" for name in SITES})
    ids = {}
    for name, (options, *_) in JOBS.items():
        model = model_option(folder / "model.json") if name == "evaluate" else {}
        ids[name] = federation.connection.submit(job_spec(options | model), agents=3 + (name == "waiting"))
        if name == "fit":
            federation.connection.wait(ids[name], None).save(folder / "model.json")
        elif name != "waiting":
            with contextlib.suppress(GradmeshError):
                federation.connection.wait(ids[name], None)
    return ids


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    folder = tmp_path_factory.mktemp("layout")
    (folder / "token").write_text(TOKEN)
    with Standing(folder, "--token-file", folder / "token") as federation:
        yield SimpleNamespace(federation=federation, ids=run_jobs(folder, federation))


@pytest.fixture(scope="module", params=["chromium", "chromium behind /a/prefix/", "firefox behind /"])
def window(request, hub, tmp_path_factory):
    """A browser in which the token has been pasted, with the dashboard's `url`."""
    browser, _, prefix = request.param.partition(" behind ")
    with contextlib.ExitStack() as stack:
        url = f"http://{hub.federation.http}/"
        if prefix:
            url = stack.enter_context(
                browsers.nginx(tmp_path_factory.mktemp("nginx"), hub.federation.http, prefix)
            )
        window = stack.enter_context(getattr(browsers, browser)(tmp_path_factory.mktemp(browser)))
        window.url = url
        window.goto(f"{url}?token={TOKEN}")
        assert window.evaluate("location.href") == url
        yield window


def wait_for(window, selector, text):
    nodes = f"[...document.querySelectorAll('{selector}')].filter((node) => node.checkVisibility())"
    texts = f"{nodes}.map((node) => node.textContent).join()"
    until(lambda: text in window.evaluate(texts), what=f"{text} in {selector}")


def assert_legible(window):
    for width in (390, 800, 1280):
        window.resize(width)
        deadline = time.monotonic() + 20  # the charts follow a moment later
        while (faults := window.evaluate(LEGIBILITY)) and time.monotonic() < deadline:
            time.sleep(0.1)
        assert not faults, f"at {width} px"


@pytest.mark.parametrize("name", JOBS)
def test_every_name_and_banner_can_be_read(hub, window, name):
    window.goto(f"{window.url}#job={hub.ids[name]}")
    wait_for(window, "#about", hub.ids[name])
    wait_for(window, *JOBS[name][1:])
    for site in SITES:
        wait_for(window, "#sites tbody", site)
    assert_legible(window)


def test_news_comes_as_it_happens_and_a_lost_site_can_be_read(hub, window):
    federation = hub.federation
    job = federation.connection.submit(job_spec(FIT | ENDLESS), agents=3)
    try:
        window.goto(f"{window.url}#job={job}")
        wait_for(window, "#state", "running")
        reached = "document.querySelector('#objective div').data?.at(-1)?.x.at(-1) ?? 0"
        wait_for(window, "#sites mark", "slowest")
        first = until(lambda: window.evaluate(reached))
        until(lambda: window.evaluate(reached) > first)
        federation.kill(SITES[0])
        wait_for(window, "#banner", f"waiting for site {SITES[0]}")
        assert_legible(window)
    finally:
        federation.connection.cancel(job)
        federation.kill(SITES[0])
        federation.start(SITES[0])
    until(lambda: federation.states()[SITES[0]] == "idle")


def test_the_measuring_finds_a_squeezed_name_and_a_narrow_banner(hub, window):
    window.goto(f"{window.url}#job={hub.ids['failed']}")
    wait_for(window, "#banner", "hypercube")
    squeeze = (
        "document.querySelectorAll('#banner, #sites .name').forEach((node) => node.style.cssText = '{}')"
    )
    window.evaluate(squeeze.format("width: 58px; overflow: hidden; white-space: nowrap"))
    faults = window.evaluate(LEGIBILITY)
    window.evaluate(squeeze.format(""))
    assert {"#banner is 58 px wide", f'"{SITES[0]}" is cut at the side'} <= set(faults)


def test_behind_nginx_the_cookie_is_secure_and_nothing_opens_without_it(hub, tmp_path):
    with browsers.nginx(tmp_path, hub.federation.http, "/mesh/") as url:
        address = url.split("/")[2]
        trust = ssl.create_default_context(cafile=tmp_path / "https.crt")
        for page in ("", "data/now", "metrics"):
            assert get(address, f"/mesh/{page}", tls=trust).status == 401
        cookie, *flags = get(address, f"/mesh/?token={TOKEN}", tls=trust).headers["Set-Cookie"].split("; ")
        assert "Secure" in flags
        assert get(address, "/mesh/data/now", tls=trust, Cookie=cookie).headers["Cache-Control"] == "no-store"
        model = get(address, f"/mesh/data/jobs/{hub.ids['fit']}/model", tls=trust, Cookie=cookie)
        assert COLUMN.encode() in model.body
