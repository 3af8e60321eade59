"""Errors as a Python caller sees them."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from typing import TYPE_CHECKING

from gradmesh_core import errors
from gradmesh_core.errors import GradmeshError, InputError, NetworkError
from gradmesh_core.jobs.spec import Spec, dashed

if TYPE_CHECKING:
    from gradmesh.results import Result

__all__ = ["ConvergenceError", "GradmeshError", "InputError", "NetworkError"]


class ConvergenceError(errors.ConvergenceError):
    """Training diverged, or stopped short of the optimum. `result` has its trace, but no model."""

    result: "Result"


@contextmanager
def in_python() -> Iterator[None]:
    """Spell options as keywords, and show the private detail: it is here only if the site is the user's."""
    try:
        yield
    except GradmeshError as error:
        keywords = {dashed(item.name): f"`{item.name}`" for item in fields(Spec)}
        cause = re.sub(r"--\w[\w-]*", lambda flag: keywords.get(flag[0], flag[0]), str(error))
        error.args, error.private = (f"{cause} ({error.private})" if error.private else cause,), ""
        raise
