"""Every experiment with its controls, and the talk's statements that none of them tests."""

from collections.abc import Callable

from gradmesh.reproduce import finite, nonconvex, online, recursive, regression, speedups
from gradmesh.reproduce.claims import Outcome
from gradmesh.reproduce.controls import (
    Control,
    ignores_shard_sizes,
    never_decays,
    never_mixes,
    never_steps,
    never_tracks,
    one_nodes_step,
    other_method,
)
from gradmesh.reproduce.runs import Runner


class Experiment:
    """It cannot be made without a control."""

    def __init__(self, run: Callable[[Runner], Outcome], control: Control, *more: Control) -> None:
        self.run = run
        self.controls = (control, *more)


EXPERIMENTS = {
    "local": Experiment(
        regression.local,
        Control("gt", other_method("dgd", step=0.1), "from the pooled line"),
        Control("local", other_method("gt", step=0.1), "local GD"),
    ),
    "dgd": Experiment(regression.dgd, Control("dgd", other_method("gt"), "stays off the optimum")),
    "tracking": Experiment(regression.tracking, Control("gt", never_tracks, "tracking ")),
    "line": Experiment(regression.line, Control("gt", never_tracks, "from the pooled line")),
    "floor": Experiment(online.floor, Control("gt-dsgd", never_tracks, "ignores dissimilarity")),
    "linear": Experiment(online.linear, Control("gt-dsgd", never_tracks, "ν = 0: gap")),
    "decay": Experiment(
        online.decay,
        Control("gt-dsgd", never_decays, "to this power"),
        Control("gt-dsgd", never_mixes, "centralized minibatch SGD"),
    ),
    "pl-step": Experiment(online.pl_step, Control("gt-dsgd", never_decays, "to this power")),
    "agreement": Experiment(
        online.agreement,
        Control("gt-dsgd", never_mixes, "to this power"),
        Control("gt-dsgd", never_decays, "to this power"),
    ),
    "bound": Experiment(nonconvex.bound, Control("gt-dsgd", never_steps, "gap over bound")),
    "rate": Experiment(
        nonconvex.rate,
        Control("gt-dsgd", never_steps, "to this power"),
        Control("gt-dsgd", one_nodes_step, "the theorem's step"),
    ),
    "variance": Experiment(finite.variance, Control("gt-saga", other_method("gt-dsgd"), "GT-SAGA")),
    "speedup": Experiment(
        speedups.speedup,
        Control("gt-saga", one_nodes_step, "over SAGA with a step"),
        Control("gt-svrg", one_nodes_step, "over SVRG with a step"),
    ),
    "unequal": Experiment(finite.unequal, Control("gt-svrg", ignores_shard_sizes, "GT-SVRG's cost grows")),
    "sarah": Experiment(recursive.sarah, Control("gt-sarah", one_nodes_step, "over SARAH with a step")),
    "sarah-cost": Experiment(
        recursive.sarah_cost, Control("gt-sarah", other_method("gt", batch=None), "to this power")
    ),
    "dissimilar": Experiment(
        recursive.dissimilar, Control("gt-sarah", never_tracks, "ignores dissimilarity")
    ),
}

UNTESTED = (
    "Almost-sure limits themselves: a finite run shows only a curve above the runs that were drawn.",
    "The almost-sure linear rates of GT-SAGA and GT-SVRG, and the constant 0.8.",
    "How costs grow with κ: κ^(5/4) under the PL condition, and κ² for GT-SAGA and GT-SVRG.",
    "How the network's terms grow with 1/(1 − λ), and the times after which they no longer matter.",
    "DSGD's bounds term by term; only the growth of its floor with dissimilarity is measured.",
    "GT-SARAH's 1/ε, its independence of the sampling variance, and that it matches the lower bound.",
    "Inner loops of other lengths, or that end at their average.",
    "The lemmas of GT-SARAH's proof, and the comparisons with other papers' rates and methods.",
)
