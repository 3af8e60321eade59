"""How the sites' rows came down to those that a job used, as a paper's flow chart has it."""

from typing import Self

from msgspec import Struct

from gradmesh_core.wording import count_of


class Exclusion(Struct, frozen=True):
    reason: str
    rows: int | None  # None if there were some, but too few to report


class Flow(Struct, frozen=True):
    """Over all sites."""

    read: int
    exclusions: list[Exclusion]  # in the order in which they were made
    used: int
    min_count: int  # the smallest count that may be reported

    @classmethod
    def of(cls, excluded: list[tuple[str, int]], used: int, min_count: int) -> Self:
        exclusions = [Exclusion(reason, None if 0 < rows < min_count else rows) for reason, rows in excluded]
        return cls(used + sum(rows for _, rows in excluded), exclusions, used, min_count)

    def lines(self) -> list[tuple[str, str]]:
        """Each step in words, with its count of rows."""
        steps = [
            (f"left out: {step.reason}", count_of(1 if step.rows is None else step.rows, self.min_count))
            for step in self.exclusions
        ]
        return [("rows read", f"{self.read:,}"), *steps, ("rows used", f"{self.used:,}")]
