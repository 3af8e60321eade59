"""The `gradmesh` command with taps on it, so that the product needs no hooks. Files in --state work them.

trap    "PHASE N": let N events of that phase pass, then remove the file and freeze until SIGCONT
heard   if it exists, every message that this service receives is appended to it, as it came off the wire
skew    at start: seconds by which this service's clock is ahead
"""

import os
import pickle
import signal
import sys
import time
from pathlib import Path

from gradmesh.cli import main
from gradmesh_agent.supervision.lifeline import ROLE
from gradmesh_proto.v1 import control_pb2, link_pb2

STATE = Path(sys.argv[sys.argv.index("--state") + 1])
TRAP, HEARD, SKEW = STATE / "trap", STATE / "heard", STATE / "skew"
setting_up = False


def passing(phase):
    if TRAP.exists():
        wanted, count = TRAP.read_text().split()
        if wanted == phase and int(count):
            (STATE / "trap.next").write_text(f"{phase} {int(count) - 1}")
            (STATE / "trap.next").replace(TRAP)
        elif wanted == phase:
            TRAP.unlink()
            os.kill(os.getppid(), signal.SIGSTOP)  # or the supervisor would replace us once the job has ended
            signal.raise_signal(signal.SIGSTOP)


def before(owner, name, tap):
    original = getattr(owner, name)

    def tapped(*arguments):
        tap(*arguments)
        return original(*arguments)

    setattr(owner, name, tapped)


def as_set_up(routine):
    """How many exchanges set-up takes depends on the site's rules, its rows and its earlier jobs."""

    def tapped(*arguments):
        global setting_up
        setting_up = True
        problem = yield from routine(*arguments)
        setting_up = False
        return problem

    return tapped


def frame_passes(kind):
    passing("set-up" if setting_up else "round" if kind == link_pb2.Frame.KIND_MIX else "sum")


def syncing(descriptor):
    """A checkpoint's draft is written, and has yet to take its name."""
    if ".checkpoint." in os.readlink(f"/proc/self/fd/{descriptor}"):
        passing("checkpoint")


def record(kind):
    def tap(data):
        if HEARD.exists():
            with HEARD.open("ab") as file:
                pickle.dump((kind.__name__, bytes(data)), file)

    before(kind, "FromString", tap)


if ROLE in os.environ:  # an agent, and not its supervisor
    from gradmesh_agent.checkpoints import Checkpoints
    from gradmesh_agent.ledger import Ledger
    from gradmesh_core.jobs import fit

    fit.build_problem = as_set_up(fit.build_problem)
    before(Checkpoints, "sound", lambda _: passing("prepare"))
    before(Ledger, "post", lambda _, fields: frame_passes(fields["kind"]))
    before(Ledger, "take", lambda _, kind, round, layout: frame_passes(kind))
    before(os, "fsync", syncing)
for message in (
    control_pb2.JoinRequest,
    control_pb2.JoinResponse,
    link_pb2.ExchangeRequest,
    link_pb2.ExchangeResponse,
):
    record(message)
if SKEW.exists():
    now, skew = time.time, float(SKEW.read_text())
    time.time = lambda: now() + skew
main()
