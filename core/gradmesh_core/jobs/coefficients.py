"""Which of a result's coefficients to show, and what to call them."""

from typing import NamedTuple

import numpy as np

from gradmesh_core.jobs.result import Result


class Coefficient(NamedTuple):
    position: int  # in `parameters`, `std_errors` and each column of `tests()`
    label: str | None  # its class, if the model has coefficients for each class
    name: str


def largest_coefficients(result: Result, count: int) -> list[Coefficient]:
    """At most `count`, in the model's order. A network's weights mean nothing alone, so it has none."""
    model = result.model
    values = result.parameters
    if model and model.hidden:
        return []
    names = model.encoding.names() if model else range(1, len(values) + 1)
    labels = model.encoding.labels if model and model.encoding.outputs > 1 else [None]
    positions = np.arange(len(values))
    if len(values) > count:
        positions = np.sort(np.argpartition(-np.abs(values), count)[:count])
    return [Coefficient(j, labels[j // len(names)], str(names[j % len(names)])) for j in positions.tolist()]
