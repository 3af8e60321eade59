"""The PyTorch adapter against NumPy, against PyTorch's own optimiser, and over real agents."""

import copy
import os
import signal
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import support

support.package("torch")

import torch
from torch import nn
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, Subset, TensorDataset

import gradmesh
from gradmesh.torch import TorchObjective, trained
from gradmesh_core import simulator
from gradmesh_core.graphs import build
from gradmesh_core.jobs import kinds
from gradmesh_core.jobs.spec import Spec
from gradmesh_core.methods.gossip.sampling import Sampler
from gradmesh_core.objectives.custom import Custom
from gradmesh_core.protocol.requests import Mix, intercept

METHODS = ["dsgd", "gt-dsgd", "gt-hsgd", "gt-svrg", "gt-sarah"]
DEVICES = ["cpu", *["cuda"] * torch.cuda.is_available()]
RUN = {"step": 0.05, "batch": 8, "tol": 0, "iterations": 30}


@pytest.fixture(autouse=True)
def one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def shards(sizes=(40, 17, 30), dtype=torch.float32):
    generator = torch.Generator().manual_seed(0)
    X = torch.randn(sum(sizes), 5, generator=generator, dtype=dtype) + 1
    y = (X[:, 0] - X[:, 1] + 0.3 * torch.randn(len(X), generator=generator) > 0).long()
    return list(zip(X.split(sizes), y.split(sizes), strict=True))


def network(*middle):
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        return nn.Sequential(nn.Linear(5, 8), *middle, nn.Tanh(), nn.Linear(8, 2))


def objectives(module, data=None, **options):
    return [TorchObjective(module, cross_entropy, own, **options) for own in data or shards()]


def assert_same_state(ours, theirs, **tolerance):
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), check_device=False, **tolerance)


@pytest.mark.parametrize("momentum", [None, 0.9])
@pytest.mark.parametrize("algorithm", METHODS)
def test_a_linear_module_follows_the_numpy_model(algorithm, momentum):
    data, linear = shards(dtype=torch.float64), nn.Linear(5, 1, dtype=torch.float64)
    nn.init.zeros_(linear.weight), nn.init.zeros_(linear.bias)
    run = RUN | {"algorithm": algorithm, "momentum": momentum, "topology": "path", "l2": 0}
    sites = [
        TorchObjective(linear, nn.BCEWithLogitsLoss(), (X, y[:, None].double()), chunk=7) for X, y in data
    ]
    ours = gradmesh.simulate(sites, **run)
    theirs = gradmesh.simulate([(X.numpy(), y.numpy()) for X, y in data], standardize=False, **run)
    assert_allclose(np.roll(ours.parameters, 1), theirs.parameters, atol=1e-13)
    assert_allclose(ours.trace["objective"], theirs.trace["objective"], atol=1e-13)


def test_one_site_is_pytorchs_sgd_with_momentum_and_batch_norm():
    module, ((X, y),) = network(nn.BatchNorm1d(8)).double(), shards([40], torch.float64)
    (site,) = objectives(module, [(X, y)])
    result = gradmesh.simulate(site, algorithm="dsgd", momentum=0.9, check_every=4, **RUN)
    optimiser, draw = torch.optim.SGD(module.parameters(), 0.05, momentum=0.9), sampler(site)[1]
    for k in range(30):
        rows = torch.tensor(draw(k).rows[0])
        optimiser.zero_grad()
        cross_entropy(module(X[rows]), y[rows]).backward()
        optimiser.step()
    assert_same_state(result.module, module, rtol=0, atol=1e-12)


@pytest.mark.parametrize(("algorithm", "passes"), [("gt-dsgd", 30), ("gt-sarah", 30), ("gt-svrg", 30)])
def test_neither_checks_nor_second_points_move_the_statistics(algorithm, passes):
    run = RUN | {"algorithm": algorithm, "step": "auto"}
    result = gradmesh.simulate(objectives(network(nn.BatchNorm1d(8))), check_every=3, **run)
    assert result.module[1].num_batches_tracked == passes


@pytest.mark.parametrize(
    "options", [{}, {"step": "auto"}, {"momentum": 0.9, "mixing": "chebyshev:2", "l2": 0.1}]
)
@pytest.mark.parametrize("algorithm", METHODS)
def test_float32_is_never_widened(algorithm, options):
    sites, sent = dict(zip("abc", objectives(network()), strict=True)), set()

    def note(request):
        sent.update(array.dtype.name for array in request.arrays)
        return (yield request)

    spec = Spec.of(RUN | {"algorithm": algorithm, "objective": "own", "iterations": 12} | options)
    graph = build(list(sites), "path")
    result = simulator.drive(intercept(kinds.run(spec, graph.mesh, sites), Mix, note), graph.operator())
    assert sent == {"float32"}
    assert result.parameters.dtype == np.float32


def sampler(site, seed=0):
    f = Custom({"site": site}, [0], [site.rows], seed)
    f.start = site.start
    return f, Sampler(f, [0], seed, 8, None)


@pytest.mark.parametrize("device", DEVICES)
def test_dropout_is_a_function_of_the_sample(device):
    (site,) = objectives(network(nn.Dropout(0.5)).to(device), shards([40]))
    (f, draw), x, before = sampler(site), site.start[None], torch.get_rng_state()
    first = f.gradient(x, draw(0))
    same_rows_later = copy.copy(draw(0))
    same_rows_later.number = 1
    assert not np.array_equal(f.gradient(x, same_rows_later), first)
    assert_array_equal(f.gradient(x, draw(0)), first)
    assert torch.equal(torch.get_rng_state(), before)


def test_a_full_gradient_takes_bounded_chunks():
    module, sizes, ((X, y),) = network(), [], shards([41])
    cross_entropy(module(X), y).backward()
    module.register_forward_hook(lambda _, inputs, output: sizes.append(len(output)))
    (site,) = objectives(module, [(X, y)], chunk=10)
    assert_allclose(
        site.gradient(site.start), torch.cat([p.grad.ravel() for p in module.parameters()]), atol=1e-6
    )
    assert sorted(sizes) == [8, 8, 8, 8, 9]


def test_every_kind_of_dataset_gives_the_same_gradient():
    ((X, y),), rows = shards([20]), np.array([3, 0, 11])
    whole = TensorDataset(X.flip(0), y.flip(0))
    kinds = [
        (X, y),
        (X.double().numpy(), y.numpy()),
        Subset(whole, range(19, -1, -1)),
        list(zip(X, y.tolist(), strict=True)),
    ]
    first, *others = (site.gradient(site.start, rows) for site in objectives(network(), kinds))
    for other in others:
        assert_array_equal(other, first)


def test_class_weights_hold_across_sites_of_one_class():
    module, ((X, y),), loss = network(), shards([40]), nn.CrossEntropyLoss(torch.tensor([1.0, 9.0]))
    sites = [TorchObjective(module, loss, (X[y == k], y[y == k])) for k in (0, 1)]
    result = gradmesh.simulate(sites, algorithm="gt-svrg", step=0.01, iterations=2, check_every=1)
    pooled = loss(module(X), y) * loss.weight[y].mean()
    assert result.trace["objective"][0] == pytest.approx(pooled.item())


class Odd(nn.Module):
    """Two inputs, a recurrent layer, sparse gradients, tied, unused and frozen layers, and a mask."""

    def __init__(self):
        super().__init__()
        self.words, self.lstm = nn.Embedding(2, 5, sparse=True), nn.LSTM(5, 5)
        self.frozen, self.unused = nn.Linear(5, 5).requires_grad_(False), nn.Linear(2, 2)
        self.first, self.second = nn.Linear(5, 2), nn.Linear(5, 2)
        self.second.weight = self.first.weight
        self.register_buffer("mask", torch.tensor([0, -torch.inf]))

    def forward(self, X, word):
        hidden = self.lstm((self.frozen(X) + self.words(word)).expand(2, -1, -1))[0][-1]
        return self.first(hidden) + self.second(hidden)


@pytest.mark.parametrize("device", DEVICES)
def test_only_the_trainable_parameters_move_and_only_in_the_copy(device):
    module = Odd().to(device)
    before = copy.deepcopy(module)
    result = gradmesh.simulate(
        objectives(module, [(X, y, y) for X, y in shards()]), algorithm="gt-dsgd", **RUN
    )
    assert_same_state(module, before, rtol=0, atol=0)
    same = {
        name
        for name, new in result.module.state_dict().items()
        if torch.equal(new, module.state_dict()[name])
    }
    assert same == {"mask", "frozen.weight", "frozen.bias", "unused.weight", "unused.bias"}
    assert result.module.first.weight is result.module.second.weight
    assert result.objective < result.trace["objective"][0]


class Dies:
    """A dataset whose process kills itself once, at its 900th item."""

    def __init__(self, X, y, mark):
        self.X, self.y, self.mark, self.served, self.home = X, y, mark, 0, os.getpid()

    def __len__(self):
        return len(self.y)

    def __getitem__(self, row):
        self.served += 1
        if self.served == 900 and not self.mark.exists() and os.getpid() != self.home:
            self.mark.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        if self.mark.exists():
            with Path(f"{self.mark}.later").open("ab") as later:
                later.write(b".")
        return self.X[row], self.y[row]


@pytest.mark.parametrize("device", DEVICES)
def test_a_killed_agent_resumes_to_the_same_bits(device, tmp_path):
    module, data = network(nn.BatchNorm1d(8), nn.Dropout(0.2)).to(device), shards()
    run = RUN | {
        "algorithm": "gt-sarah",
        "momentum": 0.5,
        "iterations": 40,
        "check_every": 5,
        "topology": "path",
    }
    calm = gradmesh.fit(objectives(module, data), processes=1, **run)
    counted = objectives(module, [Dies(*data[0], tmp_path / "unused"), *data[1:]])
    simulated = gradmesh.simulate(counted, **run)
    dying = objectives(module, [Dies(*data[0], tmp_path / "died"), *data[1:]])
    resumed = gradmesh.fit(dying, processes=2, checkpoint_every=0, **run)

    assert (
        0 < (tmp_path / "died.later").stat().st_size < counted[0].data.dataset.served / 2
    )  # it did not start anew
    assert_same_state(resumed.module, calm.module, rtol=0, atol=0)
    assert_same_state(simulated.module, calm.module, rtol=1e-3, atol=1e-4)
    assert calm.parameters.dtype == np.float32
    assert 1 < calm.trace["bytes"][-1] / simulated.trace["bytes"][-1] < 2  # a masked float32 takes 8 bytes
    assert {tensor.device.type for tensor in calm.module.state_dict().values()} == {device}

    calm.save(tmp_path / "model.json")
    assert_same_state(trained(module, gradmesh.load(tmp_path / "model.json")), calm.module, rtol=0, atol=0)


def test_a_killed_agent_resumes_to_the_same_best_model(tmp_path):
    module = network(nn.BatchNorm1d(8), nn.Dropout(0.2))
    *data, kept = shards((40, 17, 30, 20))
    run = {"iterations": 70, "batch": 16, "check_every": 5}
    calm = gradmesh.fit(objectives(module, data, validation=kept), processes=1, **run)
    dying = objectives(module, [Dies(*data[0], tmp_path / "died"), *data[1:]], validation=kept)
    resumed = gradmesh.fit(dying, processes=2, checkpoint_every=0, **run)

    assert 0 < (tmp_path / "died.later").stat().st_size < 70 * 16 / 2  # it did not start anew
    assert_same_state(resumed.module, calm.module, rtol=0, atol=0)
    assert_array_equal(resumed.trace["validation_loss"], calm.trace["validation_loss"])


def test_errors_name_the_site_and_the_cause():
    def fails(message, sites):
        with pytest.raises(gradmesh.InputError, match=message):
            gradmesh.simulate(dict(zip("ab", sites, strict=True)), **RUN)

    good, (X, y), _ = shards()
    fails(
        "site b: the module.*RuntimeError.*shapes cannot be multiplied",
        objectives(network(), [good, (X[:, :4], y)]),
    )
    fails("site b: .*NaN", objectives(network(), [good, (X * torch.nan, y)]))
    fails("site b: .*must be \\(input, target\\)", objectives(network(), [good, list(X)]))
    fails(
        "site b has 82 float32 parameters",
        objectives(network(), [good]) + objectives(network(nn.LayerNorm(8)), [good]),
    )
    fails("site b's module differs", [TorchObjective(Odd(), cross_entropy, (X, y, y)) for _ in "ab"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"module": network().half()}, "all float32 or all float64"),
        ({"module": network().requires_grad_(False)}, "needs parameters to train"),
        ({"module": nn.LazyLinear(2)}, "lazy"),
        ({"loss": nn.CrossEntropyLoss(reduction="sum")}, "mean over a batch"),
        ({"data": DataLoader([1])}, "DataLoader cannot be sampled"),
        ({"data": (torch.ones(3, 5), torch.ones(2))}, r"\[3, 2\] rows"),
    ],
)
def test_what_cannot_be_trained_is_refused(change, message):
    with pytest.raises(gradmesh.InputError, match=message):
        TorchObjective(**{"module": network(), "loss": cross_entropy, "data": shards()[0]} | change)
