"""Jobs that train a network with an optimiser."""

import tracemalloc
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.metrics import log_loss
from sklearn.neural_network import MLPClassifier
from threadpoolctl import threadpool_limits

import gradmesh
from small_jobs import weights

X, Y = load_digits(return_X_y=True)
TRAIN, TEST = np.split(np.random.default_rng(0).permutation(len(Y)), [1400])
DIGITS = {"shards": (X[TRAIN], Y[TRAIN]), "nodes": 4, "split": "label", "hidden": 64, "family": "softmax"}
DIGITS |= {"min_count": 1}
SHORT = DIGITS | {"epochs": 1}
CENTRES = np.random.default_rng(1).normal(size=(4, 6))


class Bowl:
    """Every row has the same loss, so a minibatch's gradient is the whole one."""

    rows = 20
    start = np.ones(6)

    def __init__(self, centre):
        self.centre = centre

    def value(self, x):
        return np.cosh(x - self.centre).sum()

    def gradient(self, x, sample):
        return np.sinh(x - self.centre)


BOWLS = list(map(Bowl, CENTRES))
STEPS = [0.1 / 3, 0.2 / 3, *(0.1 * (10 - k) / 8 for k in range(2, 10))]
SCHEDULE = {"step": 0.1, "iterations": 10, "warmup": 0.2}


@cache
@threadpool_limits.wrap(1)
def pooled_accuracy():
    pooled = MLPClassifier((64,), "tanh", learning_rate_init=0.01, tol=1e-3, random_state=0)
    return pooled.fit(X[TRAIN] / 16, Y[TRAIN]).score(X[TEST] / 16, Y[TEST])


def accuracy(result):
    return np.mean(result.predict(X[TEST]) == Y[TEST])


@pytest.mark.parametrize("compress", ["none", "lowrank"])
@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
def test_on_a_complete_graph_it_is_pytorchs_optimizer_on_the_pooled_gradient(optimizer, compress):
    torch = pytest.importorskip("torch")
    x = torch.ones(6, dtype=torch.float64, requires_grad=True)
    kind = {"sgd": lambda: torch.optim.SGD([x], momentum=0.9)}
    kind["adamw"] = lambda: torch.optim.AdamW([x], betas=(0.9, 0.99), weight_decay=0.3)
    theirs = kind[optimizer]()
    for step in STEPS:
        theirs.param_groups[0]["lr"] = step
        theirs.zero_grad()
        torch.cosh(x - torch.tensor(CENTRES)).sum(1).mean().backward()
        torch.nn.utils.clip_grad_norm_([x], 5.0)
        theirs.step()
    options = {"optimizer": optimizer, "compress": compress, "weight_decay": 0.3 * (optimizer == "adamw")}
    result = gradmesh.simulate(BOWLS, clip=5, **SCHEDULE | options)
    assert_allclose(result.parameters, x.detach(), atol=1e-5)


def test_with_no_compression_the_optimizer_takes_the_tracked_gradient():
    W = weights(4, "path")
    x = np.ones((4, 6))
    y = old = m = np.zeros((4, 6))
    for step in STEPS:
        v = np.sinh(x - CENTRES)
        y = W @ (y + v - old)
        old = v
        m = 0.5 * m + y
        x = W @ (x - step * (m + 0.2 * x))
    options = {"optimizer": "sgd", "momentum": 0.5, "weight_decay": 0.2, "clip": 0, "compress": "none"}
    result = gradmesh.simulate(BOWLS, topology="path", **SCHEDULE | options)
    assert_allclose(result.parameters, x.mean(axis=0), rtol=1e-12)


@pytest.mark.parametrize("options", [{}, {"compress": "int8"}, {"optimizer": "adamw"}], ids=str)
def test_sites_with_other_digits_each_do_as_well_as_scikit_learn_on_the_pooled_rows(options):
    result = gradmesh.simulate(**DIGITS | options)
    assert result.status == "completed"
    assert accuracy(result) > pooled_accuracy() - 0.02


def test_epochs_are_passes_and_checks_add_under_a_tenth():
    for options in {}, {"holdout": 0.2}:
        result = gradmesh.simulate(**DIGITS | options, epochs=6)
        assert 0.99 < result.trace["gradients"][-1] * 4 / result.rows / 6 < 1.1


def test_compression_leaves_the_answer_the_same_on_any_graph():
    ring, auto = (gradmesh.simulate(**SHORT, topology=name) for name in ("ring", "auto"))
    assert_array_equal(ring.parameters, auto.parameters)
    assert auto.network["topology"] == "complete"


def test_naming_gt_dsgd_alone_gives_the_talks_recursion():
    result = gradmesh.simulate(**SHORT, algorithm="gt-dsgd")
    assert "optimizer" not in result.settings and "tracking_error" in result.trace


def test_the_model_with_the_least_validation_loss_is_kept(tmp_path):
    noise = np.random.default_rng(0).integers(2, size=200)
    heard = []
    result = gradmesh.simulate(
        (X[:200], noise), nodes=2, hidden=64, holdout=0.3, min_count=1, l2=0, callback=heard.append
    )
    losses = result.trace["validation_loss"]
    assert losses[-1] > 1.5 * losses.min()
    assert result.holdout["log_loss"] == pytest.approx(losses.min())
    assert "where the validation loss was least" in result.summary()
    assert [check["validation_accuracy"] for check in heard] == result.trace["validation_accuracy"].tolist()
    result.save(tmp_path / "model.json")
    assert_array_equal(gradmesh.load(tmp_path / "model.json").trace["validation_loss"], losses)


def test_a_gradient_that_is_not_finite_gives_no_model():
    class Steep(Bowl):
        def gradient(self, x, sample):
            return np.where(x > 0.9, np.sinh(x), np.nan)

    with pytest.raises(gradmesh.ConvergenceError, match=r"diverged.*NaN or infinity at site"):
        gradmesh.simulate([*BOWLS, Steep(0)], optimizer="adamw", epochs=100)


@pytest.mark.parametrize("family", ["softmax", "linear"])
def test_init_starts_from_the_earlier_models_very_predictions_on_rows_of_another_scale(family, tmp_path):
    rows = X[TRAIN] + np.random.default_rng(0).normal(size=(1400, 64))
    job = SHORT | {"family": family, "shards": (rows, Y[TRAIN]), "split": "even"}
    first = gradmesh.simulate(**job)
    first.save(tmp_path / "first.json")
    job |= {"shards": (3 * rows[:900] + 1, Y[TRAIN][:900]), "step": 1e-12}
    for given in first, tmp_path / "first.json":
        assert_allclose(gradmesh.simulate(**job, init=given).parameters, first.parameters, atol=1e-8)


def test_init_goes_on_improving():
    first = gradmesh.simulate(**SHORT)
    second = gradmesh.simulate(**SHORT, init=first, seed=1)
    before, after = (log_loss(Y[TRAIN], result.predict_proba(X[TRAIN])) for result in (first, second))
    assert after < 0.7 * before


def test_init_refuses_a_model_of_another_kind():
    first = gradmesh.simulate(**SHORT)
    with pytest.raises(gradmesh.InputError, match="`init` has other columns, levels, classes or widths"):
        gradmesh.simulate(**SHORT | {"shards": (X[TRAIN], Y[TRAIN] + 1)}, init=first)
    with pytest.raises(gradmesh.InputError, match="`init` has another size"):
        gradmesh.simulate(BOWLS, init=replace(gradmesh.simulate(BOWLS), point=np.ones(7)))
    with pytest.raises(gradmesh.InputError, match="`init` is for networks"):
        gradmesh.simulate(**DIGITS | {"hidden": ()}, init=first)


def test_a_warm_start_is_not_called_diverged_for_a_lucky_first_batch():
    job = DIGITS | {"l2": 0, "split": "even"}
    first = gradmesh.simulate(**job, epochs=4)
    short = job | {"init": first, "iterations": 20, "batch": 2, "optimizer": "muon", "step": 1e-9}
    losses = [gradmesh.simulate(**short, seed=seed).trace["objective"] for seed in range(8)]
    assert any(loss[-1] > 2 * loss[0] for loss in losses)
    with pytest.raises(gradmesh.ConvergenceError, match="diverged"):
        gradmesh.simulate(**short | {"step": 50})


@pytest.mark.parametrize("options", [{}, {"algorithm": "gt", "tol": 0, "step": 1e-4}], ids=str)
def test_a_wide_network_never_holds_all_its_rows_activations(options):
    rows = np.random.default_rng(0).normal(size=(12_000, 2))
    tracemalloc.start()
    job = {"hidden": 2000, "nodes": 2, "holdout": 0.5, "iterations": 1}
    gradmesh.simulate((rows, rows[:, 0]), **job | options).predict(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6000 * 2000 * 8  # one array of the training rows' activations


def test_a_wide_network_gives_the_same_from_sparse_rows_in_blocks():
    rows = sparse.random_array((3000, 5), density=0.3, format="csr", rng=0)
    job = {"hidden": 2000, "nodes": 2, "algorithm": "gt", "tol": 0, "step": 1e-4, "iterations": 1}
    thin, full = (gradmesh.simulate((given, rows.sum(axis=1)), **job) for given in (rows, rows.toarray()))
    assert_allclose(thin.predict(rows), full.predict(rows.toarray()), atol=1e-9)
