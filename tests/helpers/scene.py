"""An orchestrator's decisions with no process, socket or sleep: the test plays the sites, and the clock."""

from gradmesh_orchestrator.clock import Clock
from gradmesh_orchestrator.federation import Federation
from gradmesh_orchestrator.members import Member
from gradmesh_orchestrator.status import job_message
from gradmesh_proto.security.identity import Principal
from gradmesh_proto.v1 import control_pb2 as pb

EXPIRES = 10_000


class ManualClock(Clock):
    now = 0.0

    def monotonic(self):
        return self.now

    def time(self):
        return self.now

    def call_soon(self, callback):
        """Left to the test's next tick."""


class Sites:
    """Sites with names of one letter, which run several jobs at once."""

    def __init__(self, store, names):
        self.store = store
        self.names = names
        self.clock = ManualClock()
        self.restart()

    def restart(self, names=None, **hello):
        """A new orchestrator on the same store, which these sites join."""
        self.federation = Federation(self.store, self.clock)
        for name in names or self.names:
            self.join(name, **hello)

    def join(self, name, slots=5, **hello):
        principal = Principal(name, "agent", 1, EXPIRES)
        assert self.federation.join(Member(principal, pb.Hello(slots=slots, **hello), "a:1", self.clock))

    def leave(self, name):
        self.federation.leave(self.federation.members[name])

    def submit(self, job, options, sites="ab"):
        self.federation.submit(job, "alice", options, 0, list(sites))

    def cancel(self, job):
        self.federation.cancel(job, "alice")
        self.federation.tick()

    def send(self, name, kind, job, **fields):
        message = pb.JoinRequest(**{kind: {"job": job, "epoch": self.job(job).epoch} | fields})
        self.federation.receive(self.federation.members[name], message)

    def sent(self, name, kind):
        """The messages of this kind that a site has been sent since it was last asked."""
        outbox = self.federation.members[name].outbox
        messages = [outbox.get_nowait() for _ in range(outbox.qsize())]
        return [getattr(message, kind) for message in messages if message.HasField(kind)]

    def train(self, job, iteration=0, checkpoints=()):
        """All of the job's sites get ready, and report a check."""
        for name in self.job(job).sites:
            self.send(name, "ready", job, checkpoints=checkpoints)
            self.send(name, "report", job, checks=[{"values": {"iteration": iteration}}])

    def wait(self, seconds, step=1):
        for _ in range(int(seconds / step)):
            self.clock.now += step
            for member in self.federation.members.values():
                member.heard = self.clock.now if member.connected else member.heard
            self.federation.tick()

    def job(self, job):
        return self.federation.job(job)

    def running(self):
        return list(self.federation.running)

    def message(self, job):
        return job_message(self.federation, self.job(job))

    def events(self, job):
        return [kind for _, kind, _ in self.store.job(job).events]
