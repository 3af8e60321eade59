"""The checks of set-up, for the columns that a job reads only through an expression or in a role.

A code such as −999 would otherwise pass unseen into a square, a cohort or a follow-up time.
"""

from functools import partial

from msgspec import Struct

from gradmesh_core.data.codings import mismatch
from gradmesh_core.data.columns import require
from gradmesh_core.data.describe import check_levels, describe_column
from gradmesh_core.data.faults import match_columns, number_fault
from gradmesh_core.data.messages import ColumnDescription
from gradmesh_core.data.missing_codes import code_warning
from gradmesh_core.data.table import Table
from gradmesh_core.errors import InputError
from gradmesh_core.protocol.requests import Gather, Routine


class Sources(Struct, frozen=True):
    """From each site, up the tree to the root, with no mask."""

    in_file: list[ColumnDescription]  # a coding shows only before a condition has picked one of its values
    in_cohort: list[ColumnDescription]  # a condition may be there to leave out a code
    dealt: bool


def describe_sources(file: Table, cohort: Table, names: list[str], min_count: int) -> Sources:
    """`cohort` has the file's own cells, in the rows that stay."""

    def described(table: Table) -> list[ColumnDescription]:
        ambiguous = table.ambiguous_points
        return [describe_column(name, require(table, name), min_count, name in ambiguous) for name in names]

    in_file = described(file)
    for column in in_file:
        check_levels(column.name, column.levels)
    return Sources(in_file, in_file if cohort.rows == file.rows else described(cohort), file.dealt)


def screen_sources(sites: list[str], local: list[Sources]) -> Routine[list[str]]:
    """Raises for a fault, and gives warnings."""
    return (yield Gather(local, partial(_judge, sites), item=Sources, reply=list[str]))


def _judge(names: list[str], sources: list[Sources]) -> list[str]:
    sites = dict(zip(names, sources, strict=True))
    warnings: list[str] = []
    for column in match_columns({name: own.in_cohort for name, own in sites.items()}):
        if fault := number_fault(column):
            raise InputError(fault)
        warnings += filter(None, [code_warning(column)])
    compared = {name: own.in_file for name, own in sites.items() if not own.dealt}
    for found in filter(None, map(mismatch, match_columns(compared))):
        if found.is_fault:
            raise InputError(found.finding)
        warnings.append(found.finding)
    return warnings
