"""Headless Chromium and Firefox behind one interface, and nginx as a TLS proxy. All keep to loopback."""

import contextlib
import itertools
import json
import os
import re
import subprocess

from playwright.sync_api import sync_playwright

from federation import free_port, until
from fetching import self_signed
from support import ROOT, package, program

HEIGHT = 800
FIREFOX_PREFERENCES = {
    "network.dns.disabled": True,  # so that its own background requests can go nowhere
    "network.trr.mode": 5,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
}


@contextlib.contextmanager
def chromium_page():
    """A Playwright page. It must log no error, a breach of the page's policy among them."""
    errors = []

    def on_message(message):
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            errors.append(message.text)

    with sync_playwright() as playwright:
        offline = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=offline)
        page = browser.new_page(viewport={"width": 1280, "height": HEIGHT}, ignore_https_errors=True)
        page.set_default_timeout(120_000)
        page.on("pageerror", errors.append)
        page.on("console", on_message)
        yield page
    assert not errors


class Chromium:
    def __init__(self, page):
        self.page = page
        self.goto = page.goto
        self.evaluate = page.evaluate

    def resize(self, width):
        self.page.set_viewport_size({"width": width, "height": HEIGHT})


class Firefox:
    """Driven by WebDriver BiDi, as Playwright drives only its own build."""

    def __init__(self, socket):
        self.socket = socket
        self.numbers = itertools.count()
        self.errors = []
        self.call("session.new", capabilities={"alwaysMatch": {"acceptInsecureCerts": True}})
        self.tab = self.call("browsingContext.create", type="tab")["context"]
        self.call("session.subscribe", events=["log.entryAdded"], contexts=[self.tab])

    def call(self, method, **params):
        number = next(self.numbers)
        self.socket.send(json.dumps({"id": number, "method": method, "params": params}))
        while (message := json.loads(self.socket.recv(120))).get("id") != number:
            if message["params"]["level"] == "error":
                self.errors.append(message["params"]["text"])
        assert message["type"] == "success", message
        return message["result"]

    def goto(self, url):
        self.call("browsingContext.navigate", context=self.tab, url=url, wait="complete")

    def resize(self, width):
        self.call(
            "browsingContext.setViewport", context=self.tab, viewport={"width": width, "height": HEIGHT}
        )

    def evaluate(self, expression):
        expression = f"JSON.stringify(({expression}) ?? null)"
        reply = self.call(
            "script.evaluate", expression=expression, target={"context": self.tab}, awaitPromise=False
        )
        assert reply["type"] == "success", reply
        return json.loads(reply["result"]["value"])


@contextlib.contextmanager
def chromium(folder):
    with chromium_page() as page:
        yield Chromium(page)


@contextlib.contextmanager
def firefox(folder):
    package("websockets")
    from websockets.sync.client import connect

    lines = (f'user_pref("{name}", {json.dumps(value)});\n' for name, value in FIREFOX_PREFERENCES.items())
    (folder / "user.js").write_text("".join(lines))
    log = folder / "firefox.log"
    command = [program("firefox-esr"), "--headless", "--profile", folder, "--remote-debugging-port", "0"]
    with _running(command, log, env=os.environ | {"HOME": str(folder)}):
        address = until(lambda: re.search(r"ws://\S+", log.read_text()), 120, "Firefox to listen")[0]
        with connect(
            f"{address}/session", proxy=None, max_size=None, open_timeout=120, ping_interval=None
        ) as socket:
            window = Firefox(socket)
            yield window
    assert not window.errors


@contextlib.contextmanager
def nginx(folder, upstream, prefix):
    """Yields the dashboard's address behind the very `location` block that the manual gives."""
    location = re.search(r"```nginx\n(.*?)```", (ROOT / "docs/monitoring.md").read_text(), re.DOTALL)[1]
    location = location.replace("127.0.0.1:7480", upstream).replace("/gradmesh/", prefix)
    certificate, key = self_signed(folder)
    address = f"127.0.0.1:{free_port()}"
    temporary = (
        f"{kind}_temp_path {folder};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    (folder / "nginx.conf").write_text(f"""
        daemon off; master_process off; pid {folder}/nginx.pid; events {{}}
        http {{
            access_log off; {" ".join(temporary)}
            server {{
                listen {address} ssl; ssl_certificate {certificate}; ssl_certificate_key {key};
                {location}
            }}
        }}""")
    with _running([program("nginx"), "-e", "stderr", "-c", folder / "nginx.conf"], folder / "nginx.log"):
        until((folder / "nginx.pid").exists, what="nginx to start")
        yield f"https://{address}{prefix}"


@contextlib.contextmanager
def _running(command, log, **options):
    with log.open("wb") as file, subprocess.Popen(command, stdout=file, stderr=file, **options) as process:
        try:
            yield
        finally:
            process.terminate()
