"""Users' own objectives and methods: in the simulator, over gRPC, and at standing agents."""

import runpy
import sys
from functools import partial
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize

import gradmesh
from federation import Standing
from gradmesh import Mix, Sum
from gradmesh.inputs.plugins import load_plugins
from support import ROOT

HUBER, DIFFUSION = ROOT / "examples/custom_objective.py", ROOT / "examples/exact_diffusion.py"
Huber, exact_diffusion = runpy.run_path(HUBER)["Huber"], runpy.run_path(DIFFUSION)["exact_diffusion"]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("huber"), np.random.default_rng(0)
    for name, rows in {"a": 30, "b": 9, "c": 50}.items():
        X = rng.normal(size=(rows, 2))
        table = np.c_[X, X @ [2, -1] + rng.standard_t(2, rows)]
        np.savetxt(folder / f"{name}.csv", table, delimiter=",", header="u,v,y", comments="")
    return {name: folder / f"{name}.csv" for name in "abc"}


@pytest.fixture
def sites(files):
    return {name: Huber(path) for name, path in files.items()}


def pooled(sites):
    def total(x):
        return sum(site.rows * site.value(x) for site in sites.values())

    return minimize(total, np.zeros(3), method="BFGS", jac="3-point", tol=1e-10).x


def dgd(s, node):
    """Centralized descent, under a built-in's name."""
    s.x = s.x - node.step * (yield Sum(node.gradient(s.x))) / node.nodes


@pytest.mark.parametrize(
    "algorithm", ["auto", "lbfgs", "gt-saga", "gt-svrg", "gt-sarah", exact_diffusion, dgd]
)
def test_a_finite_sum_reaches_the_pooled_minimum(sites, algorithm):
    assert_allclose(
        gradmesh.simulate(sites, algorithm=algorithm, topology="path").parameters, pooled(sites), atol=1e-6
    )


class Noisy:
    start = np.zeros(2, np.float32)

    def __init__(self, centre):
        self.centre = centre

    def value(self, x):
        return np.sum((x - self.centre) ** 2) / 2

    def gradient(self, x, sample):
        return x - self.centre + (0 if sample is None else sample.normal(size=2))


@pytest.mark.soak
def test_an_online_objective_and_a_method_run_alike_over_grpc():
    sites, run = [Noisy(centre) for centre in (0, 1, 5)], {"algorithm": dgd, "iterations": 400}
    real, simulated = gradmesh.fit(sites, **run), gradmesh.simulate(sites, **run)
    assert real.parameters.dtype == np.float32
    assert_allclose(real.parameters, simulated.parameters, atol=1e-5)
    assert_allclose(real.parameters, [2, 2], atol=0.4)
    assert not np.array_equal(gradmesh.simulate(sites, seed=1, **run).parameters, simulated.parameters)


def nan_later(x, sample):
    return x + np.nan if x.any() else x + 1


def overwrite(x, sample):
    x += 1


def changed(sites, **parts):
    b = sites["b"]
    parts = {"rows": b.rows, "start": b.start, "value": b.value, "gradient": b.gradient} | parts
    return sites | {"b": SimpleNamespace(**{name: part for name, part in parts.items() if part is not None})}


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        (
            {"gradient": lambda x, _: 1 / 0},
            r"site b: .*gradient raised ZeroDivisionError \(division by zero, in <lambda> at line \d+\)",
        ),
        ({"value": lambda x: sys.exit("enough")}, "site b: .*value raised SystemExit .enough"),
        ({"gradient": lambda x, _: x[:2]}, r"site b: .*shape \(2,\), but x has \(3,\)"),
        ({"value": lambda x: x}, "site b: .*give one number"),
        ({"value": lambda x: np.nan}, "site b: .*NaN"),
        ({"gradient": nan_later}, "NaN or infinity at site b$"),
        ({"gradient": overwrite}, "site b: .*read-only"),
        ({"start": np.zeros(4)}, "site b has 4 float64 parameters, but site a has 3"),
        ({"start": np.zeros((3, 1))}, "site b: start must be a flat array"),
        ({"rows": [1, 2]}, "site b: .*number of terms"),
        ({"rows": None}, "online at b"),
        ({"gradient": None}, "site b: the objective has no gradient"),
    ],
)
def test_a_faulty_objective_names_its_site_and_the_cause(sites, parts, message):
    with pytest.raises(gradmesh.GradmeshError, match=message):
        gradmesh.simulate(changed(sites, **parts), step=0.1)


def yielding(request):
    def mine(s, node):
        s.x = yield request(s.x)

    return mine


def spoils(s, node):
    s.x = (yield Mix(s.x)) * np.nan


@pytest.mark.parametrize(
    ("method", "message"),
    [
        (yielding(lambda x: x), "mine yielded ndarray"),
        (yielding(lambda x: Mix(x[0, :2])), "mine must send float arrays"),
        (yielding(Sum), r"mine left s.x with shape \(3,\)"),
        (yielding(lambda x: {}["psi"]), "mine raised KeyError .'psi'"),
        (yielding(lambda x: Sum(x, then=lambda total: total[7])), "mine raised IndexError"),
        (lambda s, node: None, "<lambda> must be a generator"),
        (spoils, "spoils left NaN"),
    ],
)
def test_a_faulty_method_names_its_site_and_the_cause(sites, method, message):
    with pytest.raises(gradmesh.InputError, match=f"site a, b, c: the method {message}"):
        gradmesh.simulate(sites, algorithm=method)


@pytest.mark.parametrize(
    ("gradient", "message"),
    [
        (
            lambda x, _: {}["mine"] if x.any() else x + 1,
            r"site b: .*raised KeyError \('mine', in <lambda>",
        ),
        (nan_later, "NaN or infinity at site b$"),
        (lambda x, _, held=(row for row in ()): x, "objective of site b cannot be handed"),
    ],
)
def test_a_fault_over_grpc_reads_the_same_and_leaves_no_process(sites, gradient, message):
    children = psutil.Process().children(recursive=True)
    with pytest.raises(gradmesh.GradmeshError, match=message):
        gradmesh.fit(changed(sites, gradient=gradient), step=0.1)
    assert set(psutil.Process().children(recursive=True)) <= set(children)


def test_standing_agents_run_only_their_own_plugins_for_a_client(files, sites, tmp_path):
    with Standing(tmp_path) as hub, gradmesh.Client(hub.pki / "alice.pem", hub.address) as client:
        hub.add_all(files, "--plugin", f"huber={HUBER}:Huber", "--plugin", f"ed={DIFFUSION}:exact_diffusion")
        job = client.submit(agents=3, objective="huber", algorithm="ed")
        local = gradmesh.fit(sites, algorithm=exact_diffusion)
        assert_array_equal(client.result(job).parameters, local.parameters)
        assert_allclose(local.parameters, pooled(sites), atol=1e-6)
        assert client.status(job)["state"] == "converged"
        assert [site["name"] for site in client.status()["sites"]] == ["a", "b", "c"]

        for option in ("objective", "algorithm"):
            with pytest.raises(gradmesh.InputError, match=f"no {option} 'os:getcwd'"):
                client.result(client.submit(agents=3, **{option: "os:getcwd"}))
        with pytest.raises(gradmesh.InputError, match="takes a name"):
            client.submit(agents=3, algorithm=exact_diffusion)

        files["b"].rename(hidden := tmp_path / "hidden")
        with pytest.raises(gradmesh.InputError, match=r"site b: the objective huber raised \w+$"):
            client.result(
                client.submit(sites=["b", "a", "c"], objective="huber")
            )  # its own words stay at the site
        hidden.rename(files["b"])

        client.cancel(waiting := client.submit(agents=4, target="y"))
        assert client.status(waiting)["state"] == "cancelled"


@pytest.mark.parametrize(
    ("named", "message"),
    [
        (["huber"], "takes NAME=MODULE:OBJECT"),
        ([f"gt={DIFFUSION}:exact_diffusion"], "built in"),
        ([f"a={HUBER}:Missing"], "cannot load"),
        (["a=math:pi"], "neither a function nor a class"),
        ([f"a={HUBER}:Huber"] * 2, "twice"),
    ],
)
def test_a_bad_plugin_is_refused_at_the_start(named, message):
    with pytest.raises(gradmesh.InputError, match=message):
        load_plugins(named)


@pytest.mark.parametrize(
    "name", ["velocity", "calls", "spent", "first_draw", "survived", "table", "variables"]
)
def test_a_method_may_use_any_name(name):
    def method(s, node, name):
        setattr(s, name, 0.5 * getattr(s, name, 0) + node.gradient(s.x))
        s.x = yield gradmesh.Mix(s.x - node.step * getattr(s, name))

    job = {"objective": "pl", "nodes": 3, "step": 0.01, "momentum": 0.5, "tol": 0, "iterations": 30}
    found, wanted = (gradmesh.simulate(algorithm=partial(method, name=n), **job) for n in (name, "mine"))
    assert found.history.tobytes() == wanted.history.tobytes()
