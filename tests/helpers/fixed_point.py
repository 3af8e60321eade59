"""The simulator with the agents' arithmetic: every Sum and Mix goes through their fixed-point words."""

from types import SimpleNamespace

import numpy as np

from gradmesh_agent import shares
from gradmesh_agent.words import Words
from gradmesh_core import simulator
from gradmesh_core.protocol import wire
from gradmesh_core.protocol.requests import Mix, Sum, intercept

NO_MASKS = SimpleNamespace(mask=lambda words: None)  # they cancel exactly


def use_fixed_point(monkeypatch):
    drive = simulator.drive

    def answer(request, network):
        yield from ()
        return summed(request) if isinstance(request, Sum) else mixed(request, network)

    def drive_in_fixed_point(routine, network, watch=None):
        return drive(intercept(routine, Sum | Mix, lambda request: answer(request, network)), network, watch)

    monkeypatch.setattr(simulator, "drive", drive_in_fixed_point)


def summed(request):
    """An array with one row is the total of all the nodes, and the first node sends it."""
    sites = max(map(len, request.arrays))
    total = None
    for i in range(sites):
        arrays = [a[i : i + 1] if i < len(a) else np.zeros_like(a[:1]) for a in request.arrays]
        words = Words(Sum(*arrays, wide=request.wide), NO_MASKS)
        if total is None:
            total = words
        else:
            total.flag |= words.flag
            total.add(0, words.tobytes())
    return request.answer(total.totals(sites), 0.0 if request.peak is None else float(request.peak.max()))


def mixed(request, network):
    limbs = wire.mix_word(max(array.itemsize for array in request.arrays)) // shares.LIMB.itemsize
    answers = []
    for array, matrix in zip(request.arrays, request.matrices, strict=True):
        W = network.operator(request.turn, matrix) @ np.eye(len(array))
        values = array.reshape(len(array), -1)
        total = np.diag(W)[:, None] * values
        for i, weights in enumerate(W):
            senders = [j for j in np.flatnonzero(weights) if j != i]
            sent = [shares.Encoder([weights[j]], [[]], ahead=0).encode(values[j], limbs) for j in senders]
            overflow = any(flag for _, flag in sent)
            total[i] += np.nan if overflow else shares.decode([share for (share,), _ in sent], limbs)
        answers.append(total.reshape(array.shape).astype(array.dtype))
    return answers[0] if len(answers) == 1 else tuple(answers)
