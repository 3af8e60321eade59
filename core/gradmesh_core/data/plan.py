"""The part of a job's plan that says what a site does with its table."""

from collections.abc import Mapping
from dataclasses import dataclass

from gradmesh_core.families import family_named


@dataclass(frozen=True)
class DataPlan:
    target: str | None
    family: str | None  # None leaves it to the target's values
    positive: tuple[str, ...]
    drop: tuple[str, ...]
    categorical: tuple[str, ...]
    baseline: Mapping[str, str]
    mentioned: tuple[str, ...]  # every column that the job names
    complete_rows: bool  # whether a row with a missing cell is left out
    holdout: float
    intercept: bool
    seed: int
    min_count: int  # rows that a value needs here before it may leave: the job's or the site's, if larger
    site_min_count: int  # the site's own, which also binds the rows fitted and each class

    @property
    def numeric_target(self) -> bool:
        """Whether the job asks for a family that models numbers."""
        return self.family is not None and not family_named(self.family).classifies
