"""No step of a definition may single out a few rows.

With `z = chol * (id != 17)`, the total of z and that of chol, in another job, subtract to one row's cell.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.data.computing import compute, with_definitions
from gradmesh_core.data.table import Table, Text
from gradmesh_core.disclosure import few
from gradmesh_core.disclosure.groups import unusual
from gradmesh_core.errors import InputError
from gradmesh_core.expressions.tree import Call, Definition, spelled, walk
from gradmesh_core.wording import option


def steps_of(definition: Definition) -> Iterator[Call]:
    return (part for part in walk(definition.value) if isinstance(part, Call))


def tally_steps(table: Table, definitions: Sequence[Definition], k: int) -> Array:
    """A site's `few.tally` of the rows that each step sets apart. Missing values do not count."""
    counts = []
    for definition in definitions:
        for step in steps_of(definition):
            values = compute(step, table)
            known = (
                values.codes[values.codes >= 0] if isinstance(values, Text) else values[np.isfinite(values)]
            )
            counts.append(len(unusual(known, k)) if len(known) else 0)
        table = with_definitions(table, [definition])
    return few.tally(np.array(counts), k)


def refuse_singling_out(definitions: Sequence[Definition], total: Array, k: int) -> None:
    """With the sum of the sites' tallies."""
    steps = [step for definition in definitions for step in steps_of(definition)]
    for position in np.flatnonzero(few.too_few(total, k))[-1:]:
        raise InputError(
            f"{spelled(steps[position])} sets too few rows apart from the rest to hide them, which a site's "
            + option("min_count") + " does not allow; make it hold for more rows, or for none"
        )  # fmt: skip
