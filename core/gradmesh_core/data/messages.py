"""The messages of set-up. A `Description` is all that a site says of its table without a mask."""

from typing import Annotated, Literal, TypeAlias

from msgspec import Meta, Struct

from gradmesh_core.data.encoding import Encoding
from gradmesh_core.data.labels import Matching

Count: TypeAlias = Annotated[int, Meta(ge=0)]
Kind: TypeAlias = Literal["numbers", "text", "dates", "empty"]
# What a column's negative numbers look like. A "code" is such as −9 among positive numbers; a "far code" is
# one whatever other sites hold; a "near code" is −1 just below whole numbers from 0.
Negatives: TypeAlias = Literal["none", "ordinary", "near code", "code", "far code"]
# "sure": its name and its many values tell. "likely": so do its few rows. Whatever its name, a
# "counter" mostly counts up by one, and a "rising" column by small steps.
Identifier: TypeAlias = Literal["no", "rising", "counter", "likely", "sure"]
MANY = 3  # values, where only one, two or more matter
FEW = 8  # the most values of a column that sites are expected to code alike


class ColumnDescription(Struct, frozen=True):
    name: str
    kind: Kind
    levels: list[str] = []  # those with `min_count` rows at this site; of numbers, only if two at most
    twinned: list[str] = []  # the levels that the file holds beside another spelling
    distinct: Count = MANY  # how many values it has, counted up to `MANY`
    zero_one: bool = False  # whether it holds no other number than these
    mostly_missing: bool = False
    identifier: Identifier = "no"
    negatives: Negatives = "none"
    codes: list[str] = []  # the negative codes that have `min_count` rows
    ambiguous_point: bool = False  # whether its point may mark thousands
    thousands: bool = False  # whether it holds whole numbers that reach 1,000
    few: list[str] = []  # of a column of a few whole numbers, those that have `min_count` rows
    high_code: bool = False  # whether its largest number is such as 999, and far above the others
    doubtful_na: bool = False  # as in `Text`


AtSites: TypeAlias = dict[str, ColumnDescription]  # one column, by the name of each site that has it


class TargetDescription(Struct, frozen=True):
    column: ColumnDescription  # its levels also have 0, 1, −1 or a `positive` label with any rows
    whole: bool  # whether all its numbers are whole
    small: bool  # and from 0 to under `MAX_CODES`
    distinct: Count  # how many values it has, counted up to one past `MAX_CODES`
    uncut_distinct: Count  # likewise in the table that the sites were cut from; else 0


class MatrixDescription(Struct, frozen=True):
    width: Count = 0
    sparse: bool = False
    has_gaps: bool = False
    columns: list[ColumnDescription] = []  # only those with two values, or with a negative code
    signed: list[Count] = []  # the numbers of the other columns that have a negative value


class Description(Struct, frozen=True):
    """From each site, up the tree to the root."""

    rows: Count  # that it may train on
    unlabelled: Count  # rows left out for having no target
    held_out: Count
    min_count: Count
    site_min_count: Count
    target: TargetDescription
    columns: list[ColumnDescription]
    matrix: MatrixDescription
    absent: list[str]  # of the columns that the job mentions
    cells: Count  # in a row of its file, if that has no header; else 0
    dealt: bool  # as in `Table`
    notes: list[str]  # the reader's


class AgreedColumn(Struct, frozen=True):
    name: str
    levels: list[str] | None  # None for numbers
    matching: Matching
    constant: bool  # in its filled cells, but perhaps for a few zeros


class Layout(Struct, frozen=True):
    """From the root to every site: what each is to count."""

    target: str
    family: str
    labels: list[str]
    matching: Matching  # of the labels
    columns: list[AgreedColumn]
    width: Count
    matrix_has_gaps: bool
    cells: Count
    dealt: bool  # whether every site's table is
    rows: list[Count]  # at each site
    unlabelled: Count  # at all sites
    held_out: Count  # likewise
    min_count: Count  # the largest of any site
    site_min_count: Count  # likewise
    notes: list[str]
    warnings: list[str]


class Selection(Struct, frozen=True):
    """From the root to every site, once it has the masked counts: the columns and levels that stay."""

    encoding: Encoding  # with no means yet
    shares: dict[str, list[float]]  # by column, the share of all rows that each of its indicators has
    gaps: dict[str, int]  # the missing cells of each column that stays, if it has any
    rows: list[Count]  # at each site
    notes: list[str]
    class_rows: list[Count] = []  # in each of the family's classes; for a binary one, those that are 0 and 1
    left_out: list[str] = []  # those of the notes that are about columns and labels, not rows
