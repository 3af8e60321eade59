"""A standing federation that a test can break: every connection has a relay, and every service has taps."""

import contextlib
import json
import pickle
import queue
import random
import signal
import socket
import sqlite3
import sys
import threading
import time
from pathlib import Path

import psutil
import pytest

from federation import GRADMESH, Standing, free_port, until
from gradmesh_agent.masks import Masker
from gradmesh_core.errors import GradmeshError
from gradmesh_core.jobs.spec import Spec
from gradmesh_proto import channels, codec, service
from gradmesh_proto.security.identity import Identity
from gradmesh_proto.v1.control_pb2 import Hello, JoinRequest
from gradmesh_proto.v1.control_pb2_grpc import ControlServiceStub
from gradmesh_proto.v1.operator_pb2 import WatchRequest

HEART = {"target": "num", "positive": "1,2,3,4"}
FOR_EVER = {"algorithm": "gt", "tol": 0, "iterations": 10**9}
SHORT = {"algorithm": "gt", "tol": 0, "iterations": 100, "check_every": 10, "checkpoint_every": 0}


class Relay:
    """Passes TCP from a loopback port of its own to another. It can cut, refuse and delay."""

    def __init__(self, port):
        self.port, self.open, self.most_delay = port, True, 0.0
        self._sockets, self._random = set(), random.Random(port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        for end in list(self._sockets):
            _hang_up(end)

    def close(self):
        _hang_up(self._listener)
        self._listener.close()
        self.cut()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._join, args=[self._listener.accept()[0]], daemon=True).start()

    def _join(self, near):
        with near, contextlib.suppress(OSError), socket.socket() as far:
            if self.open:
                far.connect(("127.0.0.1", self.port))
                self._sockets.add(near)
                back = threading.Thread(target=self._pump, args=[far, near], daemon=True)
                back.start()
                self._pump(near, far)
                back.join()
                self._sockets.discard(near)

    def _pump(self, source, sink):
        with contextlib.suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(1 << 18):
                if self.most_delay:
                    time.sleep(self._random.uniform(0, self.most_delay))
                sink.sendall(data)
        _hang_up(source)
        _hang_up(sink)


def _hang_up(end):
    with contextlib.suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)


class Rig(Standing):
    """`inward[name]` carries the links that a site accepts, and `control[name]` its stream to the hub."""

    def __init__(self, folder, *hub_options):
        self.inward, self.control = {}, {}
        super().__init__(folder, *hub_options)

    def __exit__(self, *exception):
        super().__exit__(*exception)
        for relay in self.relays():
            relay.close()

    def mend(self):
        """Undo whatever a test that failed has left, so that it fails no other."""
        for relay in self.relays():
            relay.open, relay.most_delay = True, 0.0
        for name in self.processes:
            (self.state(name) / "trap").unlink(missing_ok=True)
            self.thaw(name)
        for job in self.status().jobs:
            if job.state in ("queued", "running", "paused"):
                self.connection.cancel(job.job)

    def relays(self):
        return [*self.inward.values(), *self.control.values()]

    def add(self, name, file, *options):
        self.inward[name] = inward = Relay(free_port())
        self.control[name] = control = Relay(int(self.address.rpartition(":")[2]))
        addresses = ["--listen", f"127.0.0.1:{inward.port}", "--advertise", inward.address]
        super().add(name, file, *addresses, "--orchestrator", control.address, *options)

    def start(self, name):
        if self.commands[name][: len(GRADMESH)] == GRADMESH:
            self.commands[name][: len(GRADMESH)] = [
                sys.executable,
                str(Path(__file__).with_name("tapped.py")),
            ]
        super().start(name)

    def restart(self, name):
        self.kill(name)
        self.start(name)

    def identity(self, name, role):
        path = self.pki / f"{name}.pem"
        return Identity.load(path if path.exists() else self.issue(name, role), role)

    def spec(self, *options, **more):
        """Later options win."""
        return Spec.of({name: value for some in (*options, more) for name, value in some.items()})

    def submit(self, sites, *options, **more):
        return self.connection.submit(self.spec(*options, **more), sites=list(sites), patience=60)

    def wait(self, job, seconds=60):
        deadline = time.monotonic() + seconds

        def watch(status):
            assert time.monotonic() < deadline, f"the job has not ended: {status}"

        return self.connection.wait(job, watch)

    def run(self, sites, *options, **more):
        return self.wait(self.submit(sites, *options, **more))

    def failure(self, job):
        with pytest.raises(GradmeshError) as caught:
            self.wait(job)
        return caught.value

    def training(self, job):
        until(lambda: self.job(job).measures.values.get("iteration"), what="the job to train")
        return job

    def events(self, job):
        """All of a job's events so far, as text."""
        stream = self.connection.stub.Watch(WatchRequest(job=job), wait_for_ready=True, timeout=60)
        return [event.text for event in next(stream).status.events]

    def arm(self, name, phase, skip=0):
        draft = self.state(name) / "trap.draft"
        draft.write_text(f"{phase} {skip}")
        draft.replace(self.state(name) / "trap")

    def sprung(self, name, seconds=60):
        until(lambda: not (self.state(name) / "trap").exists(), seconds, f"{name} to reach its trap")
        self.frozen(name)

    def caught(self, name, phase, skip, *job, **options):
        """Submit a job, and return its id once this site is frozen in that phase of it."""
        self.arm(name, phase, skip)
        submitted = self.submit(*job, **options)
        self.sprung(name)
        return submitted

    def frozen(self, name):
        until(lambda: self.process(name).status() == psutil.STATUS_STOPPED, what=f"{name} to freeze")

    def freeze(self, name):
        self._signal(name, signal.SIGSTOP)
        self.frozen(name)

    def thaw(self, name):
        self._signal(name, signal.SIGCONT)

    def _signal(self, name, number):
        for process in self.family(name):
            with contextlib.suppress(psutil.NoSuchProcess):
                process.send_signal(number)

    def checkpoints(self, name, job):
        """Oldest first."""
        return sorted(self.state(name).glob(f"jobs/{job}/*.checkpoint"), key=lambda path: int(path.stem))

    def secret(self, name):
        return site_secret(self.state(name))

    def audit(self, name):
        return [json.loads(line) for line in (self.state(name) / "audit.jsonl").read_text().splitlines()]

    def record(self, *names):
        for name in names:
            (self.state(name) / "heard").write_bytes(b"")

    def heard(self, name):
        """The type and bytes of each message that a service has received since `record`."""
        messages = []
        with (
            (self.state(name) / "heard").open("rb") as file,
            contextlib.suppress(EOFError, pickle.PickleError),
        ):
            while True:
                messages.append(pickle.load(file))
        return messages


class MockSite(contextlib.AbstractContextManager):
    """A test's own end of a control stream. It can take part in a job as far as the Start."""

    def __init__(self, rig, name):
        self.identity, self._outbox = rig.identity(name, "agent"), queue.SimpleQueue()
        self._channel = channels.dial_blocking(self.identity, rig.address, "orchestrator")
        self.stream = ControlServiceStub(self._channel).Join(iter(self._outbox.get, None), timeout=300)
        self.say(hello=Hello(protocol=service.PROTOCOL, instance="mock"))
        self.next("welcome")

    def __exit__(self, *exception):
        self._outbox.put(None)
        self._channel.close()

    def say(self, **message):
        self._outbox.put(JoinRequest(**message))

    def next(self, kind):
        return next(getattr(message, kind) for message in self.stream if message.HasField(kind))

    def get_ready(self):
        """The next Prepare, once its Start has come."""
        prepare = self.next("prepare")
        masker = Masker(self.identity, prepare.job, prepare.epoch, json.loads(prepare.mesh)["names"])
        offer = dict(zip(("key", "certificate", "signature"), masker.offer, strict=True))
        self.say(ready={"job": prepare.job, "epoch": prepare.epoch, "offer": offer})
        self.next("start")
        return prepare


@pytest.fixture
def rig(shared_rig):
    """The module's `shared_rig`, for one test."""
    yield shared_rig
    shared_rig.mend()


def site_secret(state):
    """From which the site draws its rows. It has one once it has run a job."""
    with contextlib.closing(sqlite3.connect(state / "rows.sqlite")) as database:
        return int(database.execute("SELECT value FROM secret").fetchone()[0], 16)


def bits(result):
    """All of a result but its time and job: the model, every check of its trace, and its counts."""
    return codec.pack(result.to_record() | {"seconds": 0, "job": None})
