"""The families of model. Each is one file here that defines `FAMILY`, and one name in `FAMILIES`."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gradmesh_core.families.base import Family

# A family is loaded when it is used, so that reading a command's options does not import NumPy.
FAMILIES = ("logistic", "linear", "poisson", "negative-binomial", "softmax", "cox")


def family_named(name: str) -> "Family":
    if name not in FAMILIES:
        raise ValueError(f"there is no family {name!r:.60}")
    return import_module(f"{__name__}.{name.replace('-', '_')}").FAMILY
