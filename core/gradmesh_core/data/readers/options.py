"""What a job tells the readers."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from gradmesh_core.data.table import key

SAMPLE_ROWS = 200
MOST_TARGET_CODES = 50  # a target with more different cells in its first rows is a quantity


@dataclass(frozen=True)
class ReadOptions:
    """The keywords of `read`, which describes them."""

    named: Collection[str] = ()
    labels: Collection[str] = ()
    target: str | None = None
    na: Mapping[str | None, Collection[str]] = field(default_factory=dict)
    keep_totals: bool = False
    keep_dates: bool = False
    sought: Mapping[str, Collection[str]] = field(default_factory=dict)
    quantities: Collection[str] = ()

    def is_categorical(self, name: str) -> bool:
        return any(key(name) == key(label) for label in self.labels)

    def is_target(self, name: str) -> bool:
        return self.target is not None and key(name) == key(self.target)

    def needs_dates(self, name: str) -> bool:
        """Whether a column of dates must be spelled out."""
        return self.keep_dates or self.is_categorical(name)

    def needs_spelling(self, name: str, cells: Sequence[object]) -> bool:
        """Whether the job may use this column as labels."""
        if self.is_categorical(name):
            return True
        return self.is_target(name) and len(set(cells[:SAMPLE_ROWS])) <= MOST_TARGET_CODES

    def missing_codes(self, name: str | None) -> set[str]:
        """The job's codes for a missing cell in this column, in lower case. None asks for the common ones."""
        return {
            code.strip().lower()
            for column, codes in self.na.items()
            if column is None or (name is not None and key(column) == key(name))
            for code in codes
        }
