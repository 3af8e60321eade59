"""Optimisers and compressors, against their equations and their guarantees."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from gradmesh_core.methods.networks.compression import Int8, LowRank
from gradmesh_core.methods.networks.optimisers import AdamW, Muon, orthogonalised
from gradmesh_core.methods.networks.tensors import Tensors
from gradmesh_core.protocol.requests import AllReduce, intercept
from gradmesh_core.simulator import drive

SHAPES = Tensors([(40, 6, 5), (40,), (20, 40), (3, 20), ()])
SIZE = 1200 + 40 + 800 + 60 + 1


def mean_of(compressor, state, gradients):
    return drive(compressor.mean(state, gradients), np.eye(len(gradients)))


def compressors(n):
    return [Int8(SHAPES, n), LowRank(SHAPES, n, 3)]


@pytest.mark.parametrize("shape", [(20, 50), (50, 20)])
def test_orthogonalising_keeps_the_singular_vectors_and_evens_out_the_values(shape):
    U, _, Vt = np.linalg.svd(np.random.default_rng(0).normal(size=shape), full_matrices=False)
    inner = U.T @ orthogonalised(U * np.geomspace(1, 0.02, 20) @ Vt) @ Vt.T
    assert_allclose(inner, np.diag(np.diag(inner)), atol=1e-9)
    assert 0.65 < np.diag(inner).min() < np.diag(inner).max() < 1.25


def test_muon_is_adamw_for_all_but_the_hidden_matrices():
    g = np.random.default_rng(0).normal(size=(1, SIZE))
    muon, adam = (SHAPES.split(k(SHAPES, 0.8).update(k(SHAPES, 0.8).init(g), g)) for k in (Muon, AdamW))
    for hidden in (0, 2):
        direction = orthogonalised(SHAPES.split(g)[hidden])
        assert_allclose(muon[hidden], 0.2 * 40**0.5 * direction, atol=1e-9)
    for other in (1, 3, 4):
        assert_array_equal(muon[other], adam[other])


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.integers(1, 300), st.integers(0, 2**32), st.sampled_from([np.float32, np.float64]))
def test_what_was_sent_and_the_residuals_add_up_to_the_gradients_as_their_size_jumps(n, seed, dtype):
    rng = np.random.default_rng(seed)
    shared = rng.normal(size=SIZE)  # nodes that agree bring the total nearest to overflow
    sizes = 10.0 ** rng.integers(-6, 6, 3) * rng.integers(0, 2, 3)
    gradients = [np.tile(shared * size, (n, 1)).astype(dtype) for size in sizes]
    for compressor in compressors(n):
        state = compressor.init(gradients[0])
        sent = sum(mean_of(compressor, state, g) for g in gradients)
        assert sent.dtype == dtype
        assert_allclose(sent + state.residual.mean(axis=0), shared * sizes.sum(), atol=1e-4 * sizes.max())


@pytest.mark.parametrize("compressor", compressors(4), ids=["int8", "lowrank"])
def test_error_feedback_makes_the_long_run_mean_exact(compressor):
    gradients = np.random.default_rng(0).normal(size=(4, SIZE))
    state = compressor.init(gradients)
    long_run = np.mean([mean_of(compressor, state, gradients) for _ in range(300)], axis=0)
    assert np.linalg.norm(long_run - gradients.mean(axis=0)) < 0.05 * np.linalg.norm(gradients.mean(axis=0))


def test_a_mean_of_low_rank_has_arrived_whole_by_the_second_small_message():
    rng = np.random.default_rng(0)
    tensors = Tensors([(60, 80)])
    gradients = (rng.normal(size=(60, 3)) @ rng.normal(size=(4, 3, 80))).reshape(4, -1)
    compressor = LowRank(tensors, 4, 3)
    numbers = []

    def count(request):
        numbers.append(request.integers.shape[1])
        return (yield request)

    state = compressor.init(gradients)
    total = sum(drive(intercept(compressor.mean(state, gradients), AllReduce, count), None) for _ in range(2))
    assert np.linalg.norm(total - 2 * gradients.mean(axis=0)) < 0.05 * np.linalg.norm(total)  # rounding
    assert numbers == [(60 + 80) * 3 + 2] * 2
