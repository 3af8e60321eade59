"""A process that asks the orchestrator about an agent's jobs while the agent is too busy to listen.

Its arguments are the agent's identity, its orchestrator and its state folder.
"""

import sys
import time
from pathlib import Path

import grpc

from gradmesh_agent import crashes
from gradmesh_agent.supervision.lifeline import BEAT, STUCK, Lifeline
from gradmesh_core.errors import GradmeshError
from gradmesh_proto import channels
from gradmesh_proto.security.identity import Identity
from gradmesh_proto.v1.control_pb2 import GetJobStateRequest
from gradmesh_proto.v1.control_pb2_grpc import ControlServiceStub


def main(identity: str, orchestrator: str, state: str) -> None:
    lifeline = Lifeline()
    channels.quiet()
    with channels.dial_blocking(Identity.load(identity, "agent"), orchestrator, "orchestrator") as channel:
        stub = ControlServiceStub(channel)
        while all(_is_wanted(stub, job) for job in crashes.jobs_in_hand(Path(state))):
            time.sleep(BEAT)
    lifeline.say(STUCK)


def _is_wanted(stub: ControlServiceStub, job: str) -> bool:
    """Training goes on while the orchestrator is down, but not at a site that it has shut out."""
    try:
        return bool(stub.GetJobState(GetJobStateRequest(job=job), timeout=10).running)
    except grpc.RpcError as error:
        return bool(error.code() != grpc.StatusCode.PERMISSION_DENIED)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except GradmeshError as error:
        sys.exit(f"cannot ask whether the agent's job is still wanted: {error}")
