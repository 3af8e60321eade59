"""Real gradmesh processes for tests: one command, or a standing federation on loopback."""

import contextlib
import json
import socket
import subprocess
import sys
import time

import psutil

from gradmesh.remote.connection import Connection
from gradmesh_proto.security.authority import Authority
from gradmesh_proto.security.identity import Identity
from gradmesh_proto.v1.operator_pb2 import GetStatusRequest
from support import data

GRADMESH = [sys.executable, "-m", "gradmesh"]
HEART_JOB = ["--target", "num", "--positive", "1,2,3,4"]
TWO_SITES = ["--min-sites", "2", "--no-masked-only"]  # lets an agent gossip with just one other
HEART_ANSWER = {  # scikit-learn on the 920 pooled rows
    "(intercept)": -5.8353891, "age": 0.0188864, "sex": 0.9737254, "cp": 0.7341266, "trestbps": 0.0037542,
    "chol": -0.0039143, "fbs": 0.5006509, "restecg": 0.1212193, "thalach": -0.0095217, "exang": 1.0747267,
    "oldpeak": 0.5398681, "slope": 0.2936221, "ca": 0.9888220, "thal": 0.2767763,
}  # fmt: skip


def hospitals():
    """The four heart files, by site."""
    return {path.suffixes[0][1:]: path for path in sorted(data("heart-disease").glob("*.data"))}


def gradmesh(*arguments, timeout=120, **options):
    """Run a command to its end."""
    command = [*GRADMESH, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=timeout, **options)


def result_of(*arguments, **options):
    """The JSON result of a command that must succeed."""
    done = gradmesh(*arguments, "--json", **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def until(condition, seconds=60, what=""):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what or condition}"
        time.sleep(0.02)
    return value


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
    except psutil.NoSuchProcess:
        return False


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Standing(contextlib.AbstractContextManager):
    """An orchestrator called `hub`, an operator called `alice`, and any agents. Each logs to NAME.log."""

    def __init__(self, folder, *hub_options):
        self.folder, self.pki, self.processes, self.commands = folder, folder / "pki", {}, {}
        self.authority = Authority.create()
        self.authority.save(self.pki)
        self.address, self.http = f"127.0.0.1:{free_port()}", f"127.0.0.1:{free_port()}"
        self.operator = ["--identity", self.issue("alice", "operator"), "--orchestrator", self.address]
        self.connection = Connection(Identity.load(self.pki / "alice.pem", "operator"), self.address)
        listen = ["--listen", self.address, "--http", self.http]
        self._launch("hub", "orchestrator", *listen, *hub_options)

    def __exit__(self, *exception):
        self.connection.close()
        for name in self.processes:
            self.kill(name)

    def issue(self, name, role):
        path = self.pki / f"{name}.pem"
        path.write_bytes(self.authority.issue(name, role, 365))
        self.authority.save(self.pki)
        return path

    def add(self, name, file, *options):
        listen = [] if {"--listen", "--dial-only"} & set(options) else ["--listen", "127.0.0.1:0"]
        self._launch(name, "agent", "--data", file, "--orchestrator", self.address, *listen, *options)

    def add_all(self, files, *options):
        """Start an agent for each name and file, and wait until all have joined."""
        for name, file in files.items():
            self.add(name, file, *options)
        until(lambda: all(self.states().get(name) == "idle" for name in files), what="the agents to join")

    def states(self):
        return {site.name: site.state for site in self.status().sites}

    def status(self):
        return self.connection.ask(self.connection.stub.GetStatus, GetStatusRequest(), patience=60)

    def job(self, job):
        return next(status for status in self.status().jobs if status.job == job)

    def state(self, name):
        return self.folder / f"{name}-state"

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()

    def start(self, name):
        """Start a service, or start it again."""
        with (self.folder / f"{name}.log").open("ab") as log:
            self.processes[name] = subprocess.Popen(self.commands[name], stdout=log, stderr=log)

    def kill(self, name):
        """As with kill -9 of the process that was started. Whatever that started must follow by itself."""
        family = self.family(name)
        self.processes[name].kill()
        self.processes[name].wait()
        until(lambda: not any(map(is_alive, family)), what=f"all of {name}'s processes to end")

    def family(self, name):
        """The process that was started, and its children."""
        if self.processes[name].poll() is not None:
            return []
        first = psutil.Process(self.processes[name].pid)
        return [first, *first.children()]

    def process(self, name):
        """The one that does the service's work. An agent's is a child, with its supervisor's command line."""
        first, *children = self.family(name)
        for child in children:
            with contextlib.suppress(psutil.NoSuchProcess):
                if child.cmdline() == first.cmdline():
                    return child
        return first

    def _launch(self, name, role, *options):
        options = role, "--identity", self.issue(name, role), "--state", self.state(name), *options
        self.commands[name] = [*GRADMESH, *map(str, options)]
        self.start(name)
