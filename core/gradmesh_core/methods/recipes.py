"""The papers' names for the methods, as compositions of the parts."""

from typing import Any, NamedTuple

from gradmesh_core.methods.exact.lbfgs import LBFGS
from gradmesh_core.methods.exact.newton import Newton
from gradmesh_core.methods.exact.solver import Solver
from gradmesh_core.methods.gossip import rules
from gradmesh_core.methods.gossip.estimators import (
    Estimator,
    Full,
    Hybrid,
    Saga,
    Sarah,
    Stochastic,
    Svrg,
    Unweighted,
)


class Recipe(NamedTuple):
    estimator: Estimator[Any]
    rule: rules.Rule[Any]  # for tracking, its default form
    centralized: str  # its name on one node, where it is the centralized baseline
    has_theorem: bool = False  # whether the talk gives its step, with constants
    local_steps: int = 1  # unless the job says


GOSSIP = {
    "local": Recipe(Full(), rules.LOCAL, "GD"),
    "dgd": Recipe(Full(), rules.DGD, "GD"),
    "dsgd": Recipe(Stochastic(), rules.DGD, "minibatch SGD"),
    "gt": Recipe(Full(), rules.SEMI_ATC, "GD", has_theorem=True),
    "gt-dsgd": Recipe(Stochastic(), rules.ATC, "minibatch SGD", has_theorem=True),
    "gt-saga": Recipe(Saga(), rules.CTA, "SAGA"),
    "gt-svrg": Recipe(Svrg(), rules.CTA, "SVRG"),
    "gt-sarah": Recipe(Sarah(), rules.CTA, "SARAH", has_theorem=True),
    "gt-hsgd": Recipe(Hybrid(), rules.ATC, "hybrid SGD"),
    "push-pull": Recipe(Full(), rules.PUSH_PULL, "GD"),
    "exact-diffusion": Recipe(Full(), rules.EXACT_DIFFUSION, "GD"),
    "fedavg": Recipe(Unweighted(), rules.FEDAVG, "minibatch SGD", local_steps=10),
}
SOLVERS: dict[str, Solver[Any]] = {"newton": Newton(), "lbfgs": LBFGS()}
