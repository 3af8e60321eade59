"""Small simulated jobs, and a logistic problem whose gradients the tests work out for themselves."""

import numpy as np

import support
from gradmesh_core.data.readers import read
from gradmesh_core.graphs import build
from gradmesh_core.jobs.context import Checkpoint, Job
from gradmesh_core.jobs.policy import Policy
from gradmesh_core.jobs.problem import build_problem
from gradmesh_core.jobs.spec import Spec
from gradmesh_core.jobs.split import cut, numbered_sites
from gradmesh_core.simulator import drive, simulate

HEART = {"target": "num", "positive": "1,2,3,4"}


def heart():
    return {path.name: read(path) for path in sorted(support.data("heart-disease").glob("*.data"))}


def sites_of(X, y, sizes):
    """Consecutive shards of these sizes."""
    ends = np.cumsum(sizes)
    shards = (read((X[end - size : end], y[end - size : end])) for size, end in zip(sizes, ends, strict=True))
    return dict(zip(numbered_sites(len(sizes)), shards, strict=True))


def fit(data, watch=None, **options):
    """`data` is the sites by name, or one table to cut."""
    spec = Spec.of(options)
    return simulate(spec, dict(data) if isinstance(data, dict) else cut(data, spec), watch=watch)


def final_state(data, **options):
    seen = []
    fit(data, lambda check: seen.append(check.state), **options)
    return seen[-1]


def objective(sites, **options):
    """The Objective that a job would minimise."""
    names = list(sites)
    job = Job(Spec.of(options), build(names).mesh, names, Policy(), {}, {}, Checkpoint())
    return drive(build_problem(job, dict(sites)), np.eye(len(names))).f


def weights(n, topology):
    return build(numbered_sites(n), topology).operator()


class Logistic:
    """Unequal shards, on their own scales. Node i's function is its mean loss times n·mᵢ/N, plus a ridge."""

    L2 = 0.05

    def __init__(self, sizes=(30, 7, 12, 3, 20)):
        rng, self.sizes = np.random.default_rng(1), sizes
        X = rng.normal(size=(sum(sizes), 3))
        y = (X[:, 0] + rng.logistic(size=len(X)) > 0).astype(float)
        self.sites, self.n, self.start = sites_of(X, y, sizes), len(sizes), np.zeros(4)
        ends = np.cumsum(sizes)[:-1]
        self.X, self.y = np.split(np.c_[np.ones(len(X)), X], ends), np.split(y, ends)
        self.options = {"l2": self.L2, "standardize": False, "min_count": 1}

    def row_gradients(self, i, x):
        """(mᵢ, p): their mean is the gradient of node i's loss."""
        slopes = 1 / (1 + np.exp(-self.X[i] @ x)) - self.y[i]
        return self.X[i] * slopes[:, None] * self.n * self.sizes[i] / sum(self.sizes)

    def ridge(self, x):
        return self.L2 * x * [0, 1, 1, 1]

    def gradients(self, x):
        return np.array([self.row_gradients(i, x[i]).mean(axis=0) for i in range(self.n)]) + self.ridge(x)

    def state(self, iterations, **options):
        """The nodes' state after exactly so many iterations."""
        return final_state(self.sites, tol=0, iterations=iterations, **self.options | options).rule
