"""Fit one model across sites that cannot pool their data.

    result = gradmesh.fit(["leeds.csv", "york.csv"], target="outcome")
    print(result.summary())

Each name is loaded when it is first used. PyTorch modules are in `gradmesh.torch`.
"""

from importlib import import_module

from gradmesh_core import VERSION as __version__

TYPE_CHECKING = False  # `typing` takes longer to import than this package
if TYPE_CHECKING:
    from gradmesh.api import approvals, compare, describe, evaluate, fit, load, report, simulate, survival
    from gradmesh.client import Client
    from gradmesh.estimators import FederatedClassifier, FederatedRegressor
    from gradmesh.results import Comparison, ConvergenceError, Findings, Result
    from gradmesh.sweeps.grid import sweep
    from gradmesh.sweeps.table import Sweep
    from gradmesh_core.errors import GradmeshError, InputError, NetworkError
    from gradmesh_core.methods.gossip.node import Node
    from gradmesh_core.objectives.user_code import LocalObjective
    from gradmesh_core.protocol.records import State
    from gradmesh_core.protocol.requests import Mix, SparseMix, Sum
else:  # hidden from type checkers, so that they still catch a misspelt name

    def __getattr__(name):
        for module, names in _NAMES_BY_MODULE.items():
            if name in names:
                return getattr(import_module(module), name)
        raise AttributeError(f"module 'gradmesh' has no attribute {name!r}")

    def __dir__():
        return __all__


__all__ = [
    "Client", "Comparison", "ConvergenceError", "FederatedClassifier", "FederatedRegressor", "Findings",
    "GradmeshError", "InputError", "LocalObjective", "Mix", "NetworkError", "Node", "Result", "SparseMix",
    "State", "Sum", "Sweep", "__version__", "approvals", "compare", "describe", "evaluate", "fit", "load",
    "report", "simulate", "survival", "sweep",
]  # fmt: skip
_NAMES_BY_MODULE = {
    "gradmesh.api": [
        "approvals", "compare", "describe", "evaluate", "fit", "load", "report", "simulate", "survival",
    ],
    "gradmesh.client": ["Client"],
    "gradmesh.estimators": ["FederatedClassifier", "FederatedRegressor"],
    "gradmesh.results": ["Comparison", "ConvergenceError", "Findings", "Result"],
    "gradmesh.sweeps.grid": ["sweep"],
    "gradmesh.sweeps.table": ["Sweep"],
    "gradmesh_core.errors": ["GradmeshError", "InputError", "NetworkError"],
    "gradmesh_core.methods.gossip.node": ["Node"],
    "gradmesh_core.objectives.user_code": ["LocalObjective"],
    "gradmesh_core.protocol.records": ["State"],
    "gradmesh_core.protocol.requests": ["Mix", "SparseMix", "Sum"],
}  # fmt: skip
