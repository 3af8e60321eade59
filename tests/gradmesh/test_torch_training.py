"""Training a module with no options: validation, batches that are dicts, frozen layers and batch norm."""

from collections import UserDict
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import support

support.package("torch")

import torch
from torch import nn
from torch.nn.functional import cross_entropy
from torch.utils.data import default_collate

import gradmesh
from gradmesh.torch import TorchObjective


@pytest.fixture(autouse=True)
def seeded_on_one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        yield
    torch.set_num_threads(threads)


def blobs(rows):
    y = torch.randint(3, (rows,))
    return torch.randn(rows, 6) + 2 * torch.eye(3, 6)[y], y


def by_class(X, y):
    return [(X[y == k], y[y == k]) for k in range(3)]


def network(*middle):
    return nn.Sequential(nn.Linear(6, 8), *middle, nn.ReLU(), nn.Linear(8, 3))


def accuracy(output, target):
    return (output.argmax(dim=1) == target).float().mean()


def score(result):
    X, y = blobs(2000)
    return accuracy(result.module(X), y)  # no model can get more than 0.87


def objectives(module, data, **options):
    return [TorchObjective(module, cross_entropy, own, **options) for own in data]


@pytest.mark.parametrize("bias", [True, False])
def test_the_smallest_module_needs_no_options(bias):
    module = nn.Sequential(nn.Dropout(0.1), nn.Linear(6, 3, bias=bias))
    result = gradmesh.simulate(objectives(module, by_class(*blobs(300))))
    assert result.status == "completed"
    assert score(result) > 0.83


@pytest.mark.parametrize("run", [gradmesh.simulate, gradmesh.fit])
def test_validation_scores_the_model_that_is_kept_on_the_pooled_rows(run):
    module = network(nn.BatchNorm1d(8), nn.Dropout(0.3))
    X, y = blobs(70)
    metrics = {"accuracy": accuracy, "first": lambda output, _: output[:, 0].mean().item()}
    reordered = dict(reversed(metrics.items()))
    sites = [
        TorchObjective(module, cross_entropy, blobs(40)),
        TorchObjective(module, cross_entropy, blobs(60), validation=(X[:11], y[:11]), metrics=metrics),
        TorchObjective(
            module, cross_entropy, blobs(30), validation=(X[11:], y[11:]), metrics=reordered, chunk=9
        ),
    ]
    result = run(sites, iterations=60, check_every=5, optimizer="adamw", step=0.1)
    trace = result.trace
    best = trace["validation_loss"].argmin()
    output = result.module(X).detach()
    assert trace["iteration"][best] < 60
    assert trace["validation_loss"][best] == pytest.approx(cross_entropy(output, y).item(), abs=1e-5)
    assert trace["validation_accuracy"][best] == pytest.approx(accuracy(output, y).item())
    assert trace["validation_first"][best] == pytest.approx(output[:, 0].mean().item(), abs=1e-5)


def test_validation_leaves_the_training_as_it_was():
    module = network(nn.BatchNorm1d(8), nn.Dropout(0.3), nn.Dropout(0.5).eval())
    data = [blobs(40), blobs(40)]
    run = {"iterations": 20, "check_every": 4}
    plain = gradmesh.simulate(objectives(module, data), **run)
    validated = gradmesh.simulate(objectives(module, data, validation=blobs(20)), **run)
    assert_array_equal(validated.trace["objective"], plain.trace["objective"])


def test_validation_takes_bounded_chunks_with_no_gradient():
    module = network()
    passes = []
    module.register_forward_hook(lambda _, inputs, output: passes.append((len(output), output.requires_grad)))
    (site,) = objectives(module, [blobs(5)], validation=blobs(25), chunk=10)
    site.validate(site.start)
    assert passes == [(9, False), (8, False), (8, False)]


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ({"a": accuracy}, {"b": accuracy}, "sites site-1 and site-2 has the metric a"),
        ({"a": accuracy}, {}, "sites site-1 and site-2 has the metric a"),
        ({"a": accuracy}, {"a": lambda *_: np.nan}, "site site-2: the metric a is NaN"),
        ({"a": accuracy}, {"a": lambda output, _: output}, r"site site-2: validation .*a has shape \(9, 3\)"),
        ({"top 1": accuracy}, {}, "letters, digits and underscores"),
        ({"loss": accuracy}, {}, "other than loss"),
        ({f"m{i}": accuracy for i in range(17)}, {}, "up to 16"),
        ([accuracy], {}, "maps each name"),
        ({"a": nn.L1Loss(reduction="sum")}, {}, "a batch's mean"),
    ],
)
def test_bad_metrics_are_refused(first, second, message):
    module = network()
    with pytest.raises(gradmesh.InputError, match=message):
        gradmesh.simulate(
            [objectives(module, [blobs(20)], validation=blobs(9), metrics=own)[0] for own in (first, second)]
        )


def test_neither_metrics_nor_validation_is_ignored():
    data = [blobs(20), blobs(20)]
    with pytest.raises(gradmesh.InputError, match="no site has any"):
        gradmesh.simulate(objectives(network(), data, metrics={"accuracy": accuracy}))
    for options in ({"algorithm": "gt-svrg"}, {"algorithm": "gt-dsgd"}, {"step": 0.1, "momentum": 0.9}):
        with pytest.raises(gradmesh.InputError, match="validation needs an optimizer"):
            gradmesh.simulate(objectives(network(), data, validation=blobs(9)), iterations=5, **options)


class Centre:
    metrics = ("largest",)

    def __init__(self, points, kept):
        self.points = points
        self.kept = kept
        self.rows = len(points)
        self.validation_rows = len(kept)
        self.start = np.zeros(2)

    def value(self, x):
        return np.square(x - self.points).sum(axis=1).mean() / 2

    def gradient(self, x, sample):
        return x - (self.points if sample is None else self.points[sample]).mean(axis=0)

    def validate(self, x):
        return {"loss": np.square(x - self.kept).mean(), "largest": np.abs(x - self.kept).max(axis=1).mean()}


def test_a_plain_objective_is_validated_too():
    points = np.random.default_rng(0).normal(0.5, size=(130, 2))
    sites = [Centre(points[:50], points[100:105]), Centre(points[50:100], points[105:])]
    result = gradmesh.simulate(sites)
    best = result.trace["validation_loss"].argmin()
    for name, pooled in Centre(points, points[100:]).validate(result.parameters).items():
        assert result.trace[f"validation_{name}"][best] == pytest.approx(pooled)

    sites[1].validate = lambda x: {"loss": 1.0}
    with pytest.raises(gradmesh.InputError, match="site-2: validate must give a dict of just loss, largest"):
        gradmesh.simulate(sites)


class ByKeyword(nn.Module):
    """As the models of Hugging Face's transformers are called."""

    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, features, labels=None):
        logits = self.inner(features)
        return SimpleNamespace(logits=logits, loss=None if labels is None else cross_entropy(logits, labels))


@pytest.mark.parametrize("loss", [None, cross_entropy])
@pytest.mark.parametrize("by_item", [False, True])
def test_dicts_give_what_tuples_do(loss, by_item):
    module = network()
    X, y = blobs(20)
    data = {"labels": y, "features": X}
    if by_item:
        data = [{"features": row, "labels": label} for row, label in zip(X, y, strict=True)]
    options = {"metrics": {"accuracy": accuracy}, "collate": lambda items: UserDict(default_collate(items))}
    site = TorchObjective(ByKeyword(module), loss, data, validation=data, **options)
    truth = TorchObjective(module, cross_entropy, (X, y), validation=(X, y), **options)
    rows = np.array([3, 0, 11])
    assert_array_equal(site.gradient(site.start, rows), truth.gradient(site.start, rows))
    assert site.validate(site.start) == truth.validate(site.start)


@pytest.mark.parametrize(
    ("loss", "data", "message"),
    [
        (None, {"features": torch.ones(9, 6)}, "has no .loss"),
        (cross_entropy, {"features": torch.ones(9, 6)}, 'needs the item "labels"'),
        (None, (torch.ones(9, 6), torch.ones(9)), "must be dicts"),
        (None, {"features": ["text"]}, "only tensors or arrays"),
    ],
)
def test_bad_dicts_are_refused(loss, data, message):
    with pytest.raises(gradmesh.InputError, match=message):
        gradmesh.simulate([TorchObjective(ByKeyword(network()), loss, data)])


def test_frozen_parameters_are_shared_while_training_but_not_with_the_result():
    module = network()
    frozen = module[0].requires_grad_(False).weight
    addresses = set()
    module[0].register_forward_pre_hook(lambda layer, _: addresses.add(layer.weight.data_ptr()))
    result = gradmesh.simulate(objectives(module, [blobs(20), blobs(20)]), iterations=3)
    assert addresses == {frozen.data_ptr()}
    assert result.module[0].weight.data_ptr() != frozen.data_ptr()


def test_frozen_values_are_compared_in_their_own_type():
    module = network()
    module.register_parameter("table", nn.Parameter(torch.ones(2, 3, dtype=torch.bfloat16).T, False))
    (site,) = objectives(module, [blobs(5)])
    before = site.layout()
    module.table[2, 1] = 2
    assert objectives(module, [blobs(5)])[0].layout() != before


def test_a_frozen_embedding_that_rewrites_itself_is_not_the_callers():
    words = nn.Embedding.from_pretrained(torch.full((4, 6), 9.0), max_norm=1)
    (site,) = objectives(nn.Sequential(words, nn.Linear(6, 3)), [(torch.arange(3), torch.arange(3))])
    site.value(site.start)
    assert_allclose(words.weight, 9)


def convolutional(norm):
    return nn.Sequential(nn.Unflatten(1, (1, 6)), nn.Conv1d(1, 4, 3), norm, nn.Flatten(), nn.Linear(16, 3))


@pytest.mark.parametrize("options", [{}, {"algorithm": "gt-sarah"}])
def test_batch_norm_on_sites_that_differ_is_refused(options):
    X, y = blobs(600)
    noise = torch.randn(600, 6)
    scaled = [(noise[:300], y[:300]), (3 * noise[300:], y[300:])]
    unrecorded = nn.BatchNorm1d(8, track_running_stats=False).eval()
    for module in network(nn.BatchNorm1d(8)), network(unrecorded), convolutional(nn.BatchNorm1d(4)):
        for data in by_class(X, y), scaled:
            with pytest.raises(gradmesh.InputError, match=r"batch norm .* GroupNorm or LayerNorm"):
                gradmesh.simulate(objectives(module, data), iterations=10, **options)


def test_batch_norm_is_refused_if_only_trained_features_tell_the_sites_apart():
    module = network(nn.BatchNorm1d(8))
    nn.init.zeros_(module[0].weight[:, :3])  # blind to the class
    checks = []
    with pytest.raises(gradmesh.InputError, match="batch norm"):
        gradmesh.simulate(objectives(module, by_class(*blobs(600))), callback=checks.append)
    assert checks


@pytest.mark.parametrize("norm", [nn.LayerNorm(8), nn.BatchNorm1d(8).eval()])
def test_the_remedies_for_batch_norm_work(norm):
    assert score(gradmesh.simulate(objectives(network(norm), by_class(*blobs(600))))) > 0.82


def test_batch_norm_on_evenly_mixed_sites_is_never_refused():
    rng = np.random.default_rng(0)
    for _ in range(40):
        data = [blobs(int(rows)) for rows in rng.choice([8, 30, 400], size=rng.integers(2, 7))]
        result = gradmesh.simulate(objectives(network(nn.BatchNorm1d(8)), data), iterations=2)
        assert result.status == "completed"
    assert score(gradmesh.simulate(objectives(network(nn.BatchNorm1d(8)), [blobs(300), blobs(300)]))) > 0.82
