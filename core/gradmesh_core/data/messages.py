"""The messages of set-up. A `Description` is all that a site says of its table without a mask."""

from typing import Literal, TypeAlias

from msgspec import Struct

from gradmesh_core.data.encoding import Encoding

Kind: TypeAlias = Literal["numbers", "text", "dates", "empty"]


class ColumnDescription(Struct, frozen=True):
    name: str
    kind: Kind
    levels: list[str] = []  # those with `min_count` rows at this site


class TargetDescription(Struct, frozen=True):
    name: str
    text: bool  # whether any value is not a number
    whole: bool  # whether all its numbers are whole
    distinct: int  # how many values it has, counted up to one past `MAX_CODES`
    labels: list[str] = []  # those with `min_count` rows; and 0, 1, −1 or a `positive` one with any


class Description(Struct, frozen=True):
    """From each site, up the tree to the root."""

    rows: int  # that it trains on
    unlabelled: int  # rows left out for having no target
    incomplete: int  # and for having a missing cell
    min_count: int
    site_min_count: int
    target: TargetDescription
    columns: list[ColumnDescription]
    absent: list[str]  # of the columns that the job mentions
    cells: int  # in a row of its file, if that has no header; else 0
    width: int  # of its matrix
    sparse: bool
    notes: list[str]  # the reader's


class AgreedColumn(Struct, frozen=True):
    name: str
    levels: list[str] | None  # None for numbers


class Layout(Struct, frozen=True):
    """From the root to every site: what each is to count."""

    target: str
    family: str
    labels: list[str]
    columns: list[AgreedColumn]
    width: int
    cells: int
    rows: list[int]  # at each site
    min_count: int  # the largest of any site
    site_min_count: int  # likewise
    notes: list[str]


class Selection(Struct, frozen=True):
    """From the root to every site, once it has the masked counts: the columns and levels that stay."""

    encoding: Encoding  # with no means yet
    shares: dict[str, list[float]]  # by column, the share of all rows that each of its indicators has
    notes: list[str]
    class_rows: list[int] = []  # in each of the family's classes; for a binary one, those that are 0 and 1
