"""A federation in one process, where each site runs its own job and all that it receives is kept.

Sites are as they are on agents, with their rules, secrets and memories. Only the links are left out:
tests/agent/test_mixer.py and tests/system/test_privacy.py show that those carry just what is kept here.
"""

from dataclasses import dataclass, field
from itertools import count
from unittest import mock

import numpy as np

from gradmesh_core.data.readers import read
from gradmesh_core.disclosure.differencing import RowSet
from gradmesh_core.disclosure.setup import GuardedSetUp
from gradmesh_core.jobs import kinds
from gradmesh_core.jobs.data_plan import reading
from gradmesh_core.jobs.network_of import mesh_on_agents, network_of
from gradmesh_core.jobs.policy import STANDING, Policy
from gradmesh_core.jobs.spec import Spec
from gradmesh_core.protocol.records import as_record
from gradmesh_core.protocol.requests import AllReduce, Done, Gather, Mix, Sum, advance
from gradmesh_proto import codec

NO_RULES = Policy()


class Memory:
    predates_rules = False

    def __init__(self, sets, job):
        self.sets = sets
        self.job = job

    def earlier(self):
        return [name for name in self.sets if name.job != self.job]

    def rows(self, name):
        return self.sets[name]

    def remember(self, rows):
        self.sets[RowSet(self.job, len(self.sets))] = rows


@dataclass
class Transcript:
    W: np.ndarray
    root: int
    mixed: list = field(default_factory=list)  # each array that was mixed, with a row for each sender
    totals: list = field(default_factory=list)  # what the root decodes, less its own share
    result: object = None


class Parties:
    def __init__(self, policy=STANDING, seed=0):
        self.policy = policy
        self.secrets = np.random.default_rng(seed).integers(2**62, size=64).tolist()
        self.sets = [{} for _ in self.secrets]
        self.jobs = (f"job-{number}" for number in count(1))

    @np.errstate(all="ignore")
    def run(self, sources, **options):
        """`sources` has each site's file or frame, by name."""
        spec = Spec.of(options)
        self.policy.check_sites(len(sources))
        network = network_of(spec, list(sources))
        mesh = mesh_on_agents(spec, network)
        job = next(self.jobs)
        routines = []
        for i, (name, source) in enumerate(sources.items()):
            own = {"secret": self.secrets[i], "memories": [Memory(self.sets[i], job)]}
            table = read(source, **reading(spec))
            routines.append(
                kinds.run(
                    spec, mesh, {name: table}, policy=self.policy, **own if self.policy.standing else {}
                )
            )
        kept = Transcript(network.operator(), mesh.root)
        answers = [None] * len(routines)
        while not isinstance((requests := list(map(advance, routines, answers)))[0], Done):
            answers = _answers(requests, kept)
        kept.result = requests[mesh.root].value
        return kept


def rows_that_stay(sources, secrets, **options):
    """By site, the positions of the rows that a job keeps. Only the sites' secrets tell which those are."""
    parties = Parties()
    parties.secrets = secrets
    with mock.patch.object(GuardedSetUp, "run", autospec=True, side_effect=GuardedSetUp.run) as run:
        parties.run(sources, **options, iterations=1)
    set_ups = [call.args[0] for call in run.call_args_list]
    return {name: shard.positions for set_up in set_ups for name, shard in set_up.shards.items()}


def _answers(requests, kept):
    root = requests[kept.root]
    assert {type(request) for request in requests} == {type(root)}
    if isinstance(root, AllReduce):
        return [sum(request.integers[0] for request in requests)] * len(requests)
    if isinstance(root, Mix):
        arrays = [
            np.concatenate(parts) for parts in zip(*(request.arrays for request in requests), strict=True)
        ]
        kept.mixed += arrays
        answers = [tuple(row[None] @ array for array in arrays) for row in kept.W]
        return [answer[0] if len(answer) == 1 else answer for answer in answers]
    if isinstance(root, Sum):
        totals = [sum(parts)[0] for parts in zip(*(request.arrays for request in requests), strict=True)]
        kept.totals += [total - own[0] for total, own in zip(totals, root.arrays, strict=True)]
        peak = 0.0 if root.peak is None else max(float(request.peak[0]) for request in requests)
        answer = root.answer([np.asarray(total, dtype=float)[()] for total in totals], peak)
    elif isinstance(root, Gather):
        answer = root.then([request.items[0] for request in requests])
    else:
        return [None] * len(requests)
    return [as_record(codec.unpack(codec.pack(answer)), root.reply) for _ in requests]


def without_rule_on_definitions():
    """It refuses the plainest attacks at once, which would leave the rules behind it untested."""
    return mock.patch("gradmesh_core.jobs.cohort.refuse_singling_out")
