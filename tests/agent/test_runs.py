"""When a job that has ended, but is still in one of its steps, costs the agent a restart."""

import asyncio
import contextlib
import threading
from types import SimpleNamespace
from unittest import mock

import pytest

from gradmesh_agent import runs
from gradmesh_proto.v1.control_pb2 import Prepare


def idle_run(context, worker, prepare, after):
    return mock.Mock(worker=worker, has_plug_in=prepare.job == "plug-in", after=after)


@pytest.mark.parametrize(
    ("ended", "beside", "following", "restarts"),
    [
        ("built-in", None, None, True),
        ("built-in", None, "next", True),
        ("built-in", "night", None, False),
        ("built-in", "night", "next", False),
        ("built-in", "night", "built-in", True),
        ("plug-in", "night", None, False),
        ("plug-in", "night", "next", True),
    ],
)
def test_a_restart_sets_another_job_back_only_if_a_new_one_needs_it(
    tmp_path, monkeypatch, ended, beside, following, restarts
):
    monkeypatch.setattr(runs, "Run", idle_run)
    monkeypatch.setattr(runs, "PATIENCE", 0.001)
    step_ends = threading.Event()

    async def check():
        stuck = asyncio.Event()
        in_hand = runs.Runs(SimpleNamespace(state=tmp_path, notify=lambda: None), stuck.set)
        for job in filter(None, [beside, ended]):
            in_hand.prepare(Prepare(job=job))
        in_hand.by_job[ended].worker.run_blocking(step_ends.wait, 60)
        cleared = threading.Event()
        in_hand.end(ended, cleared.set)
        if following:
            in_hand.prepare(Prepare(job=following))
            assert bool(in_hand.by_job[following].after) == restarts
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(stuck.wait(), 30 if restarts else 0.05)
        assert stuck.is_set() == restarts and not cleared.is_set()
        step_ends.set()
        assert await asyncio.to_thread(cleared.wait, 30)

    try:
        asyncio.run(check())
    finally:
        step_ends.set()
