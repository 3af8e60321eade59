"""Which method a job runs."""

from collections.abc import Collection
from typing import NamedTuple

from gradmesh_core import limits
from gradmesh_core.errors import InputError
from gradmesh_core.graphs.turns import CHANGING
from gradmesh_core.jobs.spec import Spec
from gradmesh_core.methods.gossip.compression import share_of
from gradmesh_core.methods.recipes import GOSSIP, SOLVERS
from gradmesh_core.objectives.functions import FUNCTIONS
from gradmesh_core.wording import option

GOSSIP_OPTIONS = (
    "form", "step", "schedule", "batch", "inner", "inner_end", "beta", "momentum",
    "local_steps", "noise", "mixing", "link_loss",
)  # fmt: skip
OPTIMIZER_OPTIONS = ("optimizer", "compress", "warmup", "weight_decay", "clip")
# Each of these means something else with an optimizer, or nothing, so `auto` then keeps the talk's recursion.
RECURSION_OPTIONS = {*GOSSIP_OPTIONS, "l1", "weights"} - {"batch"}
NEWTON_SIZE = 1_000  # parameters, past which `auto` finds a Hessian too large to send
NEWTON_WORK = 1e11  # rows × parameters², past which it finds one too slow to form


class Choice(NamedTuple):
    algorithm: str
    reason: str
    optimizer: str | None = None  # set where the run is one of `methods.networks`
    compress: str = "none"


def check_algorithm(spec: Spec, plugins: Collection[str]) -> None:
    if spec.algorithm not in ("auto", *SOLVERS, *GOSSIP, *plugins):
        known = ", ".join([*SOLVERS, *GOSSIP, *plugins])
        raise InputError(f"there is no algorithm {spec.algorithm!r:.60}; choose from {known}")


def may_gossip(algorithm: str) -> bool:
    """Whether it averages with neighbours. A plug-in may, and so may what `auto` chooses."""
    return GOSSIP[algorithm].rule.mixes if algorithm in GOSSIP else algorithm not in SOLVERS


def asks_for_optimizer(spec: Spec) -> bool:
    """`sgd` with no compression is the talk's recursion itself."""
    given = {name: value for name, value in spec.changes().items() if name in OPTIMIZER_OPTIONS}
    if compresses_gossip(spec):
        del given["compress"]
    return bool(given.items() - {("optimizer", "sgd"), ("compress", "none")})


def compresses_gossip(spec: Spec) -> bool:
    return share_of(spec.compress) is not None


def topology_changes(spec: Spec) -> bool:
    topology = spec.topology
    return topology in CHANGING if isinstance(topology, str) else "sequence" in topology


def _asking_for_gossip(spec: Spec) -> list[str]:
    """The options whose values only gossip has a use for."""
    by_value = {"compress": compresses_gossip(spec), "topology": topology_changes(spec)}
    return [name for name, asks in by_value.items() if asks]


def may_train_network(spec: Spec) -> bool:
    """Whether the options allow `methods.networks`. An objective's size is not known until set-up."""
    if asks_for_optimizer(spec):
        return spec.algorithm in ("auto", "gt-dsgd")
    plain = spec.algorithm == spec.optimizer == "auto" and not RECURSION_OPTIONS & spec.changes().keys()
    return plain and not (spec.tol or _asking_for_gossip(spec)) and has_own_start(spec)


def has_own_start(spec: Spec) -> bool:
    """Whether it is a network or a user's objective, where the answer depends on the start."""
    return bool(spec.hidden or spec.objective not in (None, *FUNCTIONS))


def is_hidden_or_large(spec: Spec, size: int) -> bool:
    """Whether it counts as a network, whatever its tensors' shapes."""
    return bool(spec.hidden or (spec.objective and size > NEWTON_SIZE))


def choose(spec: Spec, size: int, rows: list[int], is_network: bool = False) -> Choice:
    """For a model of `size` parameters. An online objective has zeros for rows."""
    is_network = is_network or is_hidden_or_large(spec, size)
    if not (may_train_network(spec) and any(rows) and (is_network or asks_for_optimizer(spec))):
        return _talk_or_solver(spec, size, rows, is_network)
    automatic = spec.algorithm == "auto"
    return Choice(
        "gt-dsgd",
        "a network, or any large objective, is trained on minibatches" if automatic else "it was asked for",
        spec.optimizer if spec.optimizer != "auto" else "muon" if automatic else "sgd",
        spec.compress if spec.compress != "auto" else "lowrank" if automatic else "none",
    )


def choose_as_begun(spec: Spec, size: int, rows: list[int]) -> Choice:
    """For a network whose checkpoint is that of a gossip method, as 0.1.0 had no optimisers."""
    return _talk_or_solver(spec, size, rows, is_hidden_or_large(spec, size))


def _talk_or_solver(spec: Spec, size: int, rows: list[int], is_network: bool) -> Choice:
    convex_linear = not (spec.objective or spec.hidden or spec.nonconvex)
    given = spec.changes()
    asked = [option(name) for name in (*GOSSIP_OPTIONS, *_asking_for_gossip(spec)) if name in given]
    if solver := SOLVERS.get(spec.algorithm):
        name = spec.algorithm
        if solver.needs_hessian and not convex_linear:
            raise InputError(f"{name} needs a convex linear model; use lbfgs or a tracking method")
        if solver.needs_hessian and size > limits.HESSIAN_PARAMETERS:
            raise InputError(
                f"{name} takes {limits.HESSIAN_PARAMETERS:,} parameters, not {size:,}; use lbfgs"
            )
    if spec.algorithm != "auto":
        return Choice(spec.algorithm, "it was asked for")
    if spec.noise is not None or not any(rows):
        return Choice("gt-dsgd", "the objective is online")
    if spec.epochs and not is_network:
        return Choice("gt-dsgd", option("epochs") + " asks for a budget of minibatches")
    if is_network:
        return Choice("gt-dsgd", "a network, or any large objective, is trained on minibatches")
    if spec.batch:
        why = " asks for minibatches, and variance reduction keeps the answer exact"
        return Choice("gt-svrg", f"{option('batch')}{why}")
    if asked:
        return Choice("gt", f"{asked[0]} asks for a gossip method")
    if not convex_linear:
        return Choice("gt", "the objective is not known to be convex")
    if size <= NEWTON_SIZE and max(rows) * size**2 <= NEWTON_WORK:
        return Choice("newton", f"a convex linear model whose Hessian is small ({size:,} parameters)")
    return Choice("lbfgs", f"a convex linear model whose Hessian is too large ({size:,} parameters)")
